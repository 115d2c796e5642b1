//! The calls whose stacks were taken, and the calls that each of those stands for.

use rexec_record::stored::schema::{CallerTotal, Context};
use rexec_record::stored::timeline::Event;

use super::CallStack;
use super::tree::Treatment;
use crate::shared::Shared;

/// The stack of a call that is about to end.
pub struct Taken {
    context: Context,
    depth: usize,
    /// The call's time, divided by the chance that it had of being taken.
    ticks: u64,
}

impl CallStack {
    /// The innermost call was the first to end after `due`, a random instant before `limit`.
    pub fn note_callers(&mut self, context: Context, due: u64, limit: u64) {
        let (depth, end) = (self.frames.len(), self.time);
        if let Some(top) = self.frames.last_mut().filter(|top| !top.is_paused()) {
            let ticks = if due <= top.since { end } else { end.max(limit) } - top.since;
            top.is_simple = false;
            self.taken = Some(Taken { context, depth, ticks });
        }
    }

    /// For the innermost call, as it ends. A folded one has no events of its own.
    pub(super) fn count_callers(&mut self, is_folded: bool, shared: &mut Shared) {
        let taken = self.taken.take_if(|it| it.depth >= self.frames.len());
        let Some((Taken { context, ticks, .. }, &top)) = taken.zip(self.frames.last()) else {
            return;
        };
        let (own, (since, bytes)) = ((self.time - top.since).max(1), self.latest_bytes);
        let (ticks, bytes) = (ticks.max(own), if since == top.since { bytes } else { 0 });
        let calls = ticks as f64 / own as f64;
        let total = CallerTotal { context, stacks: 1, ticks, calls, bytes: calls * bytes as f64 };
        shared.stacks.callers.entry(context).and_modify(|it| it.add(&total)).or_insert(total);
        if !is_folded && top.node.treatment != Treatment::Local {
            self.write(Event::Callers { frame: context.frame, others: ticks - own }, shared);
        }
    }
}
