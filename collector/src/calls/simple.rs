//! The calls that need nothing but counting, timing and their two events, which are nearly all.
//!
//! Each method does all that [`CallStack::enter`] or [`CallStack::exit`] would, or nothing.

use rexec_record::live::SealedCall;
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::{Outcome, Transfer};
use rexec_record::stored::timeline::Event;

use super::tree::{Node, Totals, Treatment};
use super::{CallStack, Frame, Kind, MAX_DEPTH, STACK_REACH};
use crate::shared::Shared;
use crate::storage::Batch;

/// A call that is known from start to end, and has none inside. It needs no frame.
#[derive(Clone, Copy)]
pub struct Leaf {
    path: u32,
    pub start: u64,
    pub end: u64,
    /// It is in no total, and `path` is its caller's.
    pub is_paused: bool,
}

/// The innermost open call.
#[derive(Clone, Copy)]
pub struct Caller {
    path: u32,
    address: u64,
}

impl CallStack {
    /// `None` if the next call cannot be simple.
    #[inline(always)]
    pub fn caller(&self) -> Option<Caller> {
        let top = self.frames.last().filter(|top| self.is_simple && top.kind != Kind::Popped)?;
        Some(Caller { path: top.node.path, address: top.address })
    }

    #[inline(always)]
    fn simple_callee(
        &mut self,
        caller: Caller,
        function: FunctionId,
        code: u64,
        frame: u64,
    ) -> Option<(Node, &mut Totals)> {
        let node = *self.tree.known(caller.path, function, code)?;
        let totals = self.tree.paths.get_mut(node.path as usize).filter(|_| node.is_simple)?;
        (frame.wrapping_sub(caller.address) >= STACK_REACH).then_some((node, totals))
    }

    /// Counts and times the call, and writes its entry.
    #[inline(always)]
    pub fn begin_leaf(
        &mut self,
        caller: Caller,
        call: &SealedCall,
        batch: &mut Batch,
    ) -> Option<Leaf> {
        let &SealedCall { function, code, frame, start, end, .. } = call;
        let ticks = end.checked_sub(start).filter(|_| start >= self.time)?;
        let (Node { path, site, .. }, totals) =
            self.simple_callee(caller, function, code, frame)?;
        if end.wrapping_sub(totals.last_entry) >= batch.min_long_ticks {
            return None;
        }
        totals.last_entry = start;
        totals.stored.calls += 1;
        totals.stored.ticks = totals.stored.ticks.wrapping_add(ticks);
        self.time = end;
        batch.step_to(start);
        batch.push(Event::Enter { site });
        Some(Leaf { path, start, end, is_paused: false })
    }

    #[inline(always)]
    pub fn begin_paused_leaf(&mut self, caller: Caller, call: &SealedCall) -> Option<Leaf> {
        if call.function != FunctionId::PAUSED
            || call.frame.wrapping_sub(caller.address) < STACK_REACH
        {
            return None;
        }
        let start = call.start.max(self.time);
        self.time = call.end.max(start);
        Some(Leaf { path: caller.path, start, end: self.time, is_paused: true })
    }

    #[inline(always)]
    pub fn count_leaf_message(&mut self, call: Leaf, transfer: Transfer, peer: i32, bytes: u64) {
        if !call.is_paused {
            self.tree.count_message(call.path, transfer, peer, bytes);
        }
    }

    /// Gives the call a frame after all, until [`Self::pop_leaf`]. Its events so far go up to `time`.
    pub fn push_leaf(&mut self, call: Leaf, time: u64) {
        self.time = time;
        let treatment = if call.is_paused { Treatment::Paused } else { Treatment::Plain };
        let node = Node { path: call.path, treatment, ..Node::default() };
        self.frames.push(Frame::new(node, Kind::Call, 0, call.start));
    }

    pub fn pop_leaf(&mut self, call: Leaf, shared: &mut Shared) {
        self.time = call.end;
        if !call.is_paused {
            shared.timeline.push(
                self.stored.id,
                call.end,
                Event::Exit { outcome: Outcome::Returned },
            );
        }
        self.frames.pop();
        self.kept.clear();
    }

    /// Gives the call as the next one's caller.
    #[inline(always)]
    pub fn enter_simple(
        &mut self,
        caller: Caller,
        (function, code, frame): (FunctionId, u64, u64),
        time: u64,
        batch: &mut Batch,
    ) -> Option<Caller> {
        let since = self.time.max(time);
        let has_room = self.frames.len() < self.frames.capacity().min(MAX_DEPTH);
        let (node, totals) = self.simple_callee(caller, function, code, frame)?;
        if !has_room || since.wrapping_sub(totals.last_entry) >= batch.min_long_ticks {
            return None;
        }
        totals.last_entry = since;
        totals.stored.calls += 1;
        self.time = since;
        self.frames.push(Frame::new(node, Kind::Call, frame, since));
        batch.step_to(since);
        batch.push(Event::Enter { site: node.site });
        Some(Caller { path: node.path, address: frame })
    }

    /// Gives the next call's caller. Unless `is_due`, it ends only the program's own functions.
    #[inline(always)]
    pub fn exit_simple(
        &mut self,
        frame: u64,
        time: u64,
        is_due: bool,
        batch: &mut Batch,
    ) -> Option<Caller> {
        let ([.., outer, top], time) = (&self.frames[..], self.time.max(time)) else { return None };
        let ticks = time - top.since;
        if top.address != frame
            || !top.is_simple
            || top.has_operations
            || outer.kind == Kind::Popped
            || ticks >= batch.min_long_ticks
            || !(is_due || top.node.treatment == Treatment::Own)
        {
            return None;
        }
        let caller = Caller { path: outer.node.path, address: outer.address };
        let total = &mut self.tree.paths.get_mut(top.node.path as usize)?.stored.ticks;
        *total = total.wrapping_add(ticks);
        self.time = time;
        self.frames.pop();
        batch.step_to(time);
        batch.push(Event::Exit { outcome: Outcome::Returned });
        Some(caller)
    }
}

impl Leaf {
    #[inline(always)]
    pub fn path(self) -> Option<u32> {
        (!self.is_paused).then_some(self.path)
    }
}
