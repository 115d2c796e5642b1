//! Local calls and polls that are only counted. See [`crate::pacing`] for which those are.

use rexec_record::live::UntimedCall;
use rexec_record::sources::FunctionId;
use rexec_record::stored::schema::Outcome;

use super::Export;
use super::call::{Call, Room, Unwinding};
use super::intercept::{self, Entry};
use crate::hook::Caller;
use crate::pacing::Start;
use crate::thread;

pub struct Untimed {
    entry: Entry,
    call: UntimedCall,
}

impl Untimed {
    /// `None` if the call has to be timed.
    #[inline(always)]
    pub fn begin(caller: Caller, index: u8) -> Option<(Self, Unwinding)> {
        let entry = intercept::admit_at_once(caller, FunctionId::PAUSED)?;
        let (lane, call) = (entry.lane, UntimedCall::new(index, entry.code));
        if !lane.pacer.has_credit(index) {
            return None;
        }
        // A signal handler that enters the call late needs its frame.
        let unwinding = Unwinding::arm(entry.frame);
        if !lane.try_begin_untimed(call, entry.frame) {
            unwinding.disarm();
            return None;
        }
        lane.pacer.spend(index);
        Some((Self { entry, call }, unwinding))
    }

    /// For the roles, none of which notes anything before a poll has found something.
    #[inline(always)]
    pub fn unwritten<'a>(&self, room: &'a Room) -> Call<'a> {
        Call::new(self.entry, 0, room)
    }

    /// The call may have forked, or a user-level scheduler may have moved it to another thread.
    #[inline(always)]
    fn has_its_lane(&self) -> bool {
        thread::existing_lane().is_some_and(|lane| std::ptr::eq(lane, self.entry.lane))
    }

    /// If this fails, [`Self::end_late`] is due.
    #[inline(always)]
    pub fn try_end(&self) -> bool {
        self.has_its_lane() && self.entry.lane.try_end_untimed(self.entry.frame)
    }

    #[inline(always)]
    pub fn end_late(&self) {
        if self.has_its_lane() {
            self.entry.lane.end_untimed_late(self.call, self.entry.frame);
        }
    }
}

#[inline(always)]
pub fn finish_timed(call: Call, unwinding: Unwinding, export: &Export) {
    let start = Start::Read(call.start);
    finish(call, unwinding, export, start);
}

#[inline(always)]
pub fn finish_late(call: Call, unwinding: Unwinding, export: &Export) {
    finish(call, unwinding, export, Start::Estimated);
}

#[inline(always)]
fn finish(call: Call, unwinding: Unwinding, export: &Export, start: Start) {
    let (end, has_found) = (call.time(), call.outcome().get() == Outcome::Returned);
    call.exit(unwinding);
    // A metric is read at each entry and exit.
    if let Some(lane) = thread::existing_lane().filter(|lane| !lane.has_metrics) {
        lane.forget_late_entry();
        lane.pacer.note(
            export.untimed_index,
            start,
            end,
            has_found,
            lane.clock,
            lane.link.control.progress(),
        );
    }
}
