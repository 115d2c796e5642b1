//! A [`crate::span::Span`] for the frequent calls, which publishes its records together: before
//! the real function, and after it.

use std::cell::Cell;

use rexec_record::clock::Clock;
use rexec_record::functions::FunctionId;
use rexec_record::live::Record;
use rexec_record::live::ring::Draft;
use rexec_record::stored::schema::Outcome;

use crate::hook::Caller;
use crate::lane::Lane;
use crate::thread;

/// It is never moved, and no code that is out of line sees it, so that it can stay in registers.
pub struct QuickSpan {
    lane: Cell<Option<&'static Lane>>,
    draft: Cell<Option<Draft<'static>>>,
    time: Cell<u64>,
    frame: u64,
    pub outcome: Cell<Outcome>,
}

#[inline(always)]
fn reads_requests(function: FunctionId) -> bool {
    matches!(
        function,
        FunctionId::MPI_Wait
            | FunctionId::MPI_Waitall
            | FunctionId::MPI_Waitany
            | FunctionId::MPI_Test
            | FunctionId::MPI_Testany
    )
}

impl QuickSpan {
    /// The lane must be a plain one.
    #[inline(always)]
    pub fn around<R>(
        lane: &'static Lane,
        function: FunctionId,
        caller: Caller,
        call: impl FnOnce(&Self) -> R,
    ) -> R {
        let (time, frame) = (Clock::Counter.now(), caller.frame());
        let span = &Self {
            lane: Cell::new(Some(lane)),
            draft: Cell::new(lane.draft(frame)),
            time: Cell::new(time),
            frame,
            outcome: Cell::new(Outcome::Unwound),
        };
        span.note(Record::Enter { function, code: caller.code(), frame });
        // Reading the program's requests may be what crashes it.
        if reads_requests(function)
            && let Some(draft) = span.draft.get()
        {
            lane.publish_so_far(draft);
        }
        let unwinding = Unwinding { frame };
        let result = call(span);
        std::mem::forget(unwinding);
        span.note(Record::Exit { outcome: span.outcome.get(), frame });
        span.publish();
        result
    }

    #[inline(always)]
    pub fn note(&self, record: Record) {
        let Some(lane) = self.lane.get() else { return };
        let time = self.time.get();
        if let Some(draft) = self.draft.get()
            && let Some(longer) = draft.with(&record.encode(time))
        {
            return self.draft.set(Some(longer));
        }
        self.publish();
        lane.write_slowly(self.frame, &record.encode(time));
    }

    /// Comes before whatever may not return.
    #[inline(always)]
    pub fn publish(&self) {
        if let (Some(lane), Some(draft)) = (self.lane.get(), self.draft.take()) {
            lane.publish(draft);
        }
    }

    /// Stamps the end. Results may still be noted.
    #[inline(always)]
    pub fn end(&self, outcome: Outcome) {
        // The call may have forked, or a user-level scheduler may have moved it to another thread.
        let lane = thread::existing_lane();
        self.lane.set(lane);
        self.time.set(Clock::Counter.now());
        self.draft.set(match lane {
            Some(lane) => lane.draft(self.frame),
            None => None,
        });
        self.outcome.set(outcome);
    }
}

/// Records the exit of a call that does not return.
struct Unwinding {
    frame: u64,
}

impl Drop for Unwinding {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        if let Some(lane) = thread::existing_lane() {
            let exit = Record::Exit { outcome: Outcome::Unwound, frame: self.frame };
            lane.write(lane.stamp(), self.frame, exit);
        }
    }
}
