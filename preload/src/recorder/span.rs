//! Recording one call.

use std::cell::Cell;

use rexec_record::live::Record;
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::Outcome;

use super::encoded::Encoded;
use super::state::ThreadState;
use super::{process, thread};
use crate::sys::Caller;

/// A call in progress. Unwinding past it records an exit too.
pub struct Span {
    thread: Cell<Option<&'static ThreadState>>,
    /// The time of the entry, and later of the return.
    time: Cell<u64>,
    frame: u64,
    outcome: Cell<Outcome>,
}

impl Span {
    #[inline(always)]
    pub fn enter(source: Source, function: FunctionId, caller: Caller) -> Option<Self> {
        if !process::records(source) {
            return None;
        }
        Self::enter_always(function, caller.code(), caller.frame())
    }

    /// `code` names the call site. `frame` is an address on the stack, above those of inner calls.
    #[inline(always)]
    pub fn enter_always(function: FunctionId, code: u64, frame: u64) -> Option<Self> {
        let Some(thread) = thread::current() else {
            process::count_unrecorded();
            return None;
        };
        let time = thread.stamp();
        thread.write(time, frame, record!(Enter { function, code, frame }));
        let (thread, time) = (Cell::new(Some(thread)), Cell::new(time));
        Some(Self { thread, time, frame, outcome: Cell::new(Outcome::Unwound) })
    }

    pub fn thread(&self) -> Option<&'static ThreadState> {
        self.thread.get()
    }

    #[inline(always)]
    pub fn note<const N: usize>(&self, record: Encoded<N>) {
        if let Some(thread) = self.thread() {
            thread.write(self.time.get(), self.frame, record);
        }
    }

    /// Like [`Self::note`] for any record, but out of line.
    pub fn note_record(&self, record: Record) {
        self.thread().inspect(|thread| thread.write_record(self.time.get(), self.frame, record));
    }

    /// Stamps the end. Results may still be noted.
    #[inline(always)]
    pub fn end(&self, outcome: Outcome) {
        self.end_by(outcome, |thread| thread.stamp_return(self.frame));
    }

    #[inline(always)]
    fn end_by(&self, outcome: Outcome, stamp: impl FnOnce(&ThreadState) -> u64) {
        // The call may have forked, or a user-level scheduler may have moved it to another thread.
        self.thread.set(thread::existing());
        if let Some(thread) = self.thread() {
            self.time.set(stamp(thread));
        }
        self.outcome.set(outcome);
    }

    #[inline(always)]
    pub fn exit(&self) {
        self.note(record!(Exit { outcome: self.outcome.get(), frame: self.frame }));
        self.thread.set(None);
    }

    #[cold]
    #[inline(never)]
    fn unwind(&self) {
        self.end_by(Outcome::Unwound, ThreadState::stamp);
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

    /// For `main` or a thread's routine, whose callers are of no interest.
    #[inline(always)]
    pub fn around_routine<R>(span: Option<Self>, routine: impl FnOnce() -> R) -> R {
        let result = routine();
        if let Some(span) = &span {
            span.end_by(Outcome::Returned, ThreadState::stamp);
            span.exit();
        }
        result
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        if self.thread().is_some() {
            self.unwind();
        }
    }
}
