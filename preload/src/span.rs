//! Recording one call.

use std::cell::Cell;

use rexec_record::live::Record;
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::Outcome;

use crate::hook::Caller;
use crate::lane::Lane;
use crate::{process, thread};

/// A call in progress. Unwinding past it records an exit too.
pub struct Span {
    lane: Cell<Option<&'static Lane>>,
    /// Of the entry, and later of the return.
    time: Cell<u64>,
    frame: u64,
    pub outcome: Cell<Outcome>,
}

impl Span {
    #[inline(always)]
    pub fn enter(source: Source, function: FunctionId, caller: Caller) -> Option<Self> {
        if process::records(source) { Self::enter_always(function, caller) } else { None }
    }

    #[inline(always)]
    pub fn enter_always(function: FunctionId, caller: Caller) -> Option<Self> {
        let Some(lane) = thread::lane() else {
            process::count_unrecorded();
            return None;
        };
        let (time, frame) = (lane.stamp(), caller.frame());
        lane.write(time, frame, Record::Enter { function, code: caller.code(), frame });
        Some(Self {
            lane: Cell::new(Some(lane)),
            time: Cell::new(time),
            frame,
            outcome: Cell::new(Outcome::Unwound),
        })
    }

    #[inline(always)]
    pub fn lane(&self) -> Option<&'static Lane> {
        self.lane.get()
    }

    #[inline(always)]
    pub fn note(&self, record: Record) {
        if let Some(lane) = self.lane() {
            lane.write(self.time.get(), self.frame, record);
        }
    }

    /// Stamps the end. Results may still be noted.
    #[inline(always)]
    pub fn end(&self, outcome: Outcome) {
        // The call may have forked, or a user-level scheduler may have moved it to another thread.
        self.lane.set(thread::existing_lane());
        if let Some(lane) = self.lane() {
            self.time.set(lane.stamp());
        }
        self.outcome.set(outcome);
    }

    #[inline(always)]
    pub fn exit(&self) {
        self.note(Record::Exit { outcome: self.outcome.get(), frame: self.frame });
        self.lane.set(None);
    }

    #[cold]
    #[inline(never)]
    fn unwind(&self) {
        self.end(Outcome::Unwound);
        self.exit();
    }

    #[inline(always)]
    pub fn around<R>(span: Option<Self>, call: impl FnOnce() -> R) -> R {
        let result = call();
        if let Some(span) = &span {
            span.end(Outcome::Returned);
            span.exit();
        }
        result
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if self.lane().is_some() {
            self.unwind();
        }
    }
}
