//! Calls that were counted without being timed.
//!
//! The preload times a fair sample of a site's calls, and each untimed one is taken to be as long as
//! the recent ones of those. On the timeline, they join a later timed call of their site.
//! So do short timed calls that follow each other closely, as all do for a while after a long one.

use rexec_record::live::{OUTLIER_NS, SealedCall, UntimedCall};
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use super::tree::{Node, Totals, Treatment};
use super::{CallStack, locate_call};
use crate::definitions::Addresses;
use crate::shared::Shared;

/// The weight of the latest sample.
const SMOOTHING: f32 = 0.125;
/// Once so many are waiting, the next timed call goes on the timeline.
const MAX_JOINED: u64 = 256;

impl Totals {
    pub(super) fn add_sample(&mut self, ticks: u64, shared: &Shared) {
        let (typical, sample) =
            (&mut self.untimed.typical, ticks as f32 - shared.clock_cost as f32);
        *typical = Some(typical.map_or(sample, |it| it + SMOOTHING * (sample - it)));
    }

    pub(super) fn untimed_count(&self) -> u64 {
        self.untimed.pending + self.untimed.unplaced.0
    }

    fn add_unplaced(&mut self, count: u64, ticks: u64) {
        let unplaced = &mut self.untimed.unplaced;
        *unplaced = (unplaced.0 + count, unplaced.1.saturating_add(ticks));
        self.stored.ticks = self.stored.ticks.wrapping_add(ticks);
    }

    fn estimate_pending(&mut self) {
        let count = std::mem::take(&mut self.untimed.pending);
        let ticks = (count as f32 * self.untimed.typical.unwrap_or(0.0)) as u64;
        self.untimed.ticks = self.untimed.ticks.wrapping_add(ticks);
        self.add_unplaced(count, ticks);
    }

    /// The number and the time of the calls that are not on the timeline yet.
    pub(super) fn take_untimed(&mut self) -> (u64, u64) {
        self.estimate_pending();
        std::mem::take(&mut self.untimed.unplaced)
    }
}

/// Scales estimates down where calls would otherwise take longer than their caller. `life` is the
/// thread's.
pub fn fit_estimates(paths: &mut [Totals], life: u64) {
    // By the caller's path plus one: all of its calls' time, and the estimated part of that.
    let mut inner = vec![(0u64, 0u64); paths.len() + 1];
    let caller = |path: &Totals| path.stored.parent.map_or(0, |parent| parent as usize + 1);
    for path in paths.iter_mut() {
        path.take_untimed();
        let (all, estimated) = &mut inner[caller(path)];
        *all = all.saturating_add(path.stored.ticks);
        *estimated = estimated.saturating_add(path.untimed.ticks);
    }
    for index in 0..paths.len() {
        let place = caller(&paths[index]);
        let room = place.checked_sub(1).map_or(life, |parent| paths[parent].stored.ticks);
        let (all, estimated) = inner[place];
        let share = all.saturating_sub(room).min(estimated) as f64 / estimated.max(1) as f64;
        let path = &mut paths[index];
        let excess = (path.untimed.ticks as f64 * share).ceil() as u64;
        path.stored.ticks = path.stored.ticks.saturating_sub(excess);
    }
}

impl CallStack {
    /// `None` if the word makes no sense.
    #[inline(always)]
    pub fn node_of(
        &mut self,
        call: UntimedCall,
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) -> Option<Node> {
        let (function, code, frames) = (call.function(), call.code(), &self.frames);
        let site = || locate_call(function, code, frames, addresses, shared);
        self.tree.node(self.innermost_path(), function, code, site)
    }

    #[inline(always)]
    pub fn count_untimed(&mut self, node: Node, count: u64) {
        let totals = &mut self.tree.paths[node.path as usize];
        totals.stored.calls += count;
        totals.untimed.pending += count;
        self.stored.untimed_calls += count;
        if !std::mem::replace(&mut totals.untimed.is_listed, true) {
            self.list_untimed(node);
        }
    }

    /// Counts and times a local call without its events. `None` if it has to be entered.
    #[inline(always)]
    pub fn join_untimed(&mut self, call: &SealedCall, shared: &Shared) -> Option<()> {
        let node = *self.tree.known(self.innermost_path(), call.function, call.code)?;
        let is_plain =
            node.treatment == Treatment::Local && !node.is_moved && call.operations.is_empty();
        let totals = self.tree.paths.get_mut(node.path as usize).filter(|_| is_plain)?;
        let ticks = call.end.checked_sub(call.start).filter(|_| call.start >= self.time)?;
        if !totals.untimed.is_listed
            || totals.untimed_count() >= MAX_JOINED
            || call.end.wrapping_sub(totals.last_entry) as f64
                >= OUTLIER_NS as f64 * shared.ticks_per_ns
        {
            return None;
        }
        (totals.last_entry, self.time) = (call.start, call.end);
        totals.stored.calls += 1;
        totals.add_sample(ticks, shared);
        totals.estimate_pending();
        totals.add_unplaced(1, ticks);
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn list_untimed(&mut self, node: Node) {
        self.untimed.push((self.frames.len(), node));
        if let Some(caller) = self.frames.last_mut() {
            caller.is_simple = false;
        }
    }

    /// Those that the innermost frame has made can join no later call inside it.
    pub(super) fn flush_untimed(&mut self, shared: &mut Shared) {
        let depth = self.frames.len();
        while let Some((_, node)) = self.untimed.pop_if(|(caller, _)| *caller >= depth) {
            if self.tree.paths[node.path as usize].untimed_count() > 0 {
                self.release_polls(shared);
            }
            let totals = &mut self.tree.paths[node.path as usize];
            totals.untimed.is_listed = false;
            if let (count @ 1.., ticks) = totals.take_untimed() {
                let is_poll = node.treatment == Treatment::Poll;
                let outcome = if is_poll { Outcome::Empty } else { Outcome::Returned };
                let site = node.site;
                for event in
                    [Event::Enter { site }, Event::Polls { count, ticks }, Event::Exit { outcome }]
                {
                    shared.timeline.push(self.stored.id, self.time, event);
                }
            }
        }
    }
}
