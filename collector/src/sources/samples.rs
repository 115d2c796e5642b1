//! A thread's stacks, its samples, and its readings of metrics.

use rexec_record::live::MAX_METRICS;
use rexec_record::stored::schema::{Blocker, Context, Tally};
use rexec_record::stored::timeline::Event;

use crate::calls::CallStack;
use crate::definitions::Addresses;
use crate::shared::Shared;

/// More than a process sends.
const MAX_DEPTH: usize = 8192;

/// The frames of a thread's last stack, outermost first.
#[derive(Default)]
pub struct LastStack(Vec<u32>);

impl LastStack {
    pub fn extend(
        &mut self,
        keep: u32,
        added: [u64; 4],
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) {
        let Shared { definitions, stacks, .. } = shared;
        // It is too short only after records were lost.
        self.0.resize_with((keep as usize).min(MAX_DEPTH), || stacks.unknown());
        for address in added.into_iter().take_while(|address| *address != 0) {
            self.0.push(addresses.frame(self.0.last().copied(), address, definitions, stacks));
        }
    }

    /// The thread is at so many of the outermost frames.
    #[inline(always)]
    pub fn context(&self, calls: &CallStack, depth: u32, shared: &mut Shared) -> Context {
        let frame = self.0.get((depth as usize).wrapping_sub(1)).copied();
        let frame = frame.unwrap_or_else(|| shared.stacks.unknown());
        Context { thread: calls.id(), path: calls.path(), frame }
    }
}

pub fn add_sample(context: Context, time: u64, periods: u64, ns: u64, shared: &mut Shared) {
    shared.stacks.samples.entry(context).or_default().add(Tally { count: periods, amount: ns });
    shared.timeline.push(context.thread, time, Event::Sample { frame: context.frame, periods });
}

pub fn add_blocked(context: Context, time: u64, blocker: Blocker, ns: u64, shared: &mut Shared) {
    shared
        .stacks
        .blocked
        .entry((context, blocker))
        .or_default()
        .add(Tally { count: 1, amount: ns });
    shared.timeline.push(
        context.thread,
        time,
        Event::Blocked { frame: context.frame, blocker, ns },
    );
}

/// A thread's last of each metric.
#[derive(Default)]
pub struct Readings([Option<u64>; MAX_METRICS]);

impl Readings {
    /// What a metric has counted since its last reading belongs to the innermost call.
    pub fn add(&mut self, calls: &mut CallStack, metric: usize, value: u64) {
        let Some(last) = self.0.get_mut(metric) else { return };
        let last = last.get_or_insert(value);
        let counted = value.saturating_sub(*last);
        *last += counted;
        let counts = &mut calls.usage().counts;
        counts.resize(counts.len().max(metric + 1), 0);
        counts[metric] = counts[metric].wrapping_add(counted);
    }
}
