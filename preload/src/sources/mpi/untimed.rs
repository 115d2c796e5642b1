//! Local calls and polls that are only counted. See [`crate::pacing`] for which those are.

use rexec_record::live::UntimedCall;
use rexec_record::stored::schema::Outcome;

use super::Export;
use super::call::{Call, ExitGuard, StackBuffer};
use super::intercept::{self, Admitted};
use crate::recorder::pacing::Start;
use crate::recorder::thread;
use crate::sys::Caller;

pub struct Untimed {
    admitted: Admitted,
    call: UntimedCall,
}

impl Untimed {
    /// `None` if the call has to be timed.
    #[inline(always)]
    pub fn begin(caller: Caller, index: u8) -> Option<(Self, ExitGuard)> {
        let admitted = intercept::admit_at_once(caller, UntimedCall::new(index, 0).function())?;
        let (thread, call) = (admitted.thread, UntimedCall::new(index, admitted.code));
        if !thread.pacer.has_credit(index) {
            return None;
        }
        // A signal handler that enters the call late needs its frame.
        let guard = ExitGuard::arm(admitted.frame);
        if !thread.try_begin_untimed(call, admitted.frame) {
            guard.disarm();
            return None;
        }
        thread.pacer.spend(index);
        Some((Self { admitted, call }, guard))
    }

    /// For the roles, none of which notes anything before a poll has found something.
    pub fn unwritten<'a>(&self, buffer: &'a StackBuffer) -> Call<'a> {
        Call::new(self.admitted, 0, buffer)
    }

    /// If this fails, [`Self::end_late`] is due. The call may have forked, or a user-level
    /// scheduler may have moved it to another thread.
    #[inline(always)]
    pub fn try_end(&self) -> bool {
        thread::is_current(self.admitted.thread)
            && self.admitted.thread.try_end_untimed(self.admitted.frame)
    }

    #[inline(always)]
    pub fn end_late(&self) {
        if thread::is_current(self.admitted.thread) {
            self.admitted.thread.end_untimed_late(self.call, self.admitted.frame);
        }
    }
}

/// Ends a call of a function that need not be timed, but was.
#[inline(always)]
pub fn finish(call: Call, guard: ExitGuard, export: &Export, start: Start) {
    let (end, has_found) = (call.time.get(), call.outcome.get() == Outcome::Returned);
    call.exit(guard);
    // A metric is read at each entry and exit.
    if let Some(thread) = thread::existing().filter(|thread| !thread.has_metrics) {
        thread.forget_late_entry();
        thread.pacer.note(export.untimed_index, start, end, has_found);
    }
}
