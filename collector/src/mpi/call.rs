//! The call that an MPI record belongs to.
//!
//! One made during a pause has no frame on its thread's stack and adds to no total. It leaves
//! only the events that later messages need to get the right numbers.

use rexec_record::stored::schema::Transfer;
use rexec_record::stored::timeline::Event;

use super::Detail;
use crate::thread::Thread;
use crate::timeline::Timeline;

pub struct Unseen {
    since: u64,
    /// When the call around it began. A record inside any other call is not this one's.
    outer_start: u64,
    pub details: Vec<Detail>,
}

impl Unseen {
    pub fn new(thread: &Thread, since: u64) -> Self {
        let outer_start = if thread.is_in_a_call() { thread.call_start() } else { 0 };
        Self { since, outer_start, details: Vec::new() }
    }

    pub fn is_innermost(&self, thread: &Thread) -> bool {
        !thread.is_in_a_call() || thread.call_start() == self.outer_start
    }
}

pub struct Call<'a> {
    pub thread: &'a mut Thread,
    pub unseen: Option<&'a mut Unseen>,
}

pub fn write_unseen(thread: &mut Thread, timeline: &mut Timeline, event: Event) {
    use Event::*;
    if let Send { .. }
    | Unsend { .. }
    | Post { .. }
    | Unpost { .. }
    | Receive { .. }
    | Collective { .. } = event
    {
        thread.write(timeline, Unseen {});
        thread.write(timeline, event);
    }
}

impl Call<'_> {
    /// A copy for code that is out of line, so that the usual path can keep this in registers.
    #[inline(always)]
    pub fn again(&mut self) -> Call<'_> {
        Call { thread: self.thread, unseen: self.unseen.as_deref_mut() }
    }

    #[inline(always)]
    pub fn start(&self) -> u64 {
        self.unseen.as_ref().map_or_else(|| self.thread.call_start(), |unseen| unseen.since)
    }

    #[inline(always)]
    pub fn write(&mut self, timeline: &mut Timeline, event: Event) {
        match self.unseen {
            None => self.thread.write(timeline, event),
            Some(_) => write_unseen(self.thread, timeline, event),
        }
    }

    #[inline(always)]
    pub fn add_detail(&mut self, detail: Detail) {
        match &mut self.unseen {
            None => self.thread.add_detail(detail),
            Some(unseen) => unseen.details.push(detail),
        }
    }

    #[inline(always)]
    pub fn take_detail(&mut self, wanted: impl FnOnce(&Detail) -> bool) -> Option<Detail> {
        match &mut self.unseen {
            None => self.thread.take_detail(wanted),
            Some(unseen) => unseen.details.pop_if(|detail| wanted(detail)),
        }
    }

    #[inline(always)]
    pub fn count_message(&mut self, transfer: Transfer, peer: i32, bytes: u64) {
        if self.unseen.is_none() {
            self.thread.count_message(transfer, peer, bytes);
        }
    }
}
