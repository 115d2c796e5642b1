//! Choosing the calls that stand in for the timeline where it has gaps.
//!
//! A wait is a long call, but what ends it is a short one on another rank, which that rank has not
//! made for at least as long. So a call is also kept if its site has been idle, and so are those
//! that follow it, until one uses a channel for the second time.

use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use super::{CallStack, Frame};
use crate::storage::Timeline;

const MAX_BURST_CALLS: usize = 64;
/// Of one call.
const MAX_EVENTS: usize = 4096;

/// The calls after an idle site's.
pub struct Burst {
    weight: u64,
    calls: usize,
    channels: Vec<u64>,
}

impl CallStack {
    pub(super) fn begin_burst(&mut self, idle: u64) {
        let weight = self.burst.as_ref().map_or(idle, |burst| burst.weight.max(idle));
        self.burst = Some(Burst { weight, calls: 0, channels: Vec::new() });
    }

    /// For a call that begins.
    pub(super) fn weight_in_burst(&mut self) -> u64 {
        let Some(burst) = &mut self.burst else { return 0 };
        burst.calls += 1;
        let weight = burst.weight;
        self.burst.take_if(|burst| burst.calls == MAX_BURST_CALLS);
        weight
    }

    /// Whether the innermost call is to be kept, as far as is known by now.
    #[inline(always)]
    pub fn is_kept(&self, timeline: &Timeline) -> bool {
        let min_ticks = timeline.long_calls.min_ticks();
        self.frames.last().is_some_and(|top| top.weight.max(self.time - top.since) >= min_ticks)
    }

    /// `channel` tells the operation's apart from the thread's others.
    pub fn keep_operation(&mut self, channel: u64, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.keep(event));
        self.burst.take_if(|burst| burst.channels.contains(&channel));
        self.burst.iter_mut().for_each(|burst| burst.channels.push(channel));
        self.burst.take_if(|burst| burst.channels.len() >= MAX_EVENTS / 16);
    }

    /// Remembers an event of the innermost call, in case that is kept.
    pub(super) fn keep(&mut self, event: Event) {
        if let Some(top) = self.frames.last_mut()
            && self.tree.paths.get(top.node.path as usize).is_some_and(|it| it.is_outermost_call)
            && self.kept.len() < MAX_EVENTS
        {
            top.is_simple = false;
            self.kept.push(event);
        }
    }

    /// For an outermost call that has just ended.
    pub(super) fn store_long_calls(
        &mut self,
        frame: &Frame,
        outcome: Outcome,
        timeline: &mut Timeline,
    ) {
        let (ticks, end) = (self.time - frame.since, self.time);
        let is_of_use = ticks >= timeline.long_calls.min_ticks() || !self.kept.is_empty();
        let details = self.kept.drain(..).chain([Event::Exit { outcome }]).map(|it| (end, it));
        let events = [(frame.since, Event::Enter { site: frame.node.site })].into_iter();
        if is_of_use {
            timeline.long_calls.add(self.stored.id, frame.weight.max(ticks), events.chain(details));
        }
    }
}
