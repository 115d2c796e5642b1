//! The MPI call that a wrapper is in.

use std::cell::Cell;
use std::ffi::c_int;

use rexec_record::live::Record;
use rexec_record::stored::schema::Outcome;

use super::abi::{Abi, STATUS_WORDS};
use super::quick::QuickSpan;
use super::word::Word;
use crate::span::Span;
use crate::thread;

/// A call made during a pause. It is not counted or timed, but what it does to communicators,
/// requests and the order of messages still has to be known afterwards.
pub struct Unseen {
    /// When it began, until that has been written. A poll that finds nothing writes nothing.
    since: Cell<Option<u64>>,
    outcome: Cell<Outcome>,
}

impl Unseen {
    pub fn enter() -> Option<Self> {
        let since = Cell::new(Some(thread::lane()?.clock.now()));
        Some(Self { since, outcome: Cell::new(Outcome::Unwound) })
    }

    #[inline(never)]
    fn note(&self, record: Record) {
        let Some(lane) = thread::existing_lane() else { return };
        if let Some(since) = self.since.take() {
            lane.write_now(Record::UnseenEnter { since });
        }
        lane.write_now(record);
    }
}

impl Drop for Unseen {
    fn drop(&mut self) {
        if self.since.get().is_none() {
            self.note(Record::UnseenExit { outcome: self.outcome.get() });
        }
    }
}

#[derive(Clone, Copy)]
pub enum Recorder<'a> {
    Quick(&'a QuickSpan),
    Seen(&'a Span),
    Unseen(&'a Unseen),
}

impl Recorder<'_> {
    #[inline(always)]
    fn note(self, record: Record) {
        match self {
            Self::Quick(span) => span.note(record),
            Self::Seen(span) => span.note(record),
            Self::Unseen(unseen) => unseen.note(record),
        }
    }

    #[inline(always)]
    fn end(self, abi: &Abi, code: c_int) {
        let worked = code == 0 || abi.is_truncation(code);
        let outcome = if worked { Outcome::Returned } else { Outcome::Failed };
        match self {
            Self::Quick(span) => span.end(outcome),
            Self::Seen(span) => span.end(outcome),
            Self::Unseen(unseen) => unseen.outcome.set(outcome),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub abi: &'static Abi,
    /// Writing a record takes much code, so most wrappers share one copy of it.
    shares_code: bool,
    recorder: Recorder<'a>,
    status: &'a Cell<[u64; STATUS_WORDS]>,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(
        abi: &'static Abi,
        recorder: Recorder<'a>,
        status: &'a Cell<[u64; STATUS_WORDS]>,
    ) -> Self {
        Self { abi, shares_code: false, recorder, status }
    }

    #[inline(always)]
    pub fn sharing_code(&self) -> Self {
        Self { shares_code: true, ..*self }
    }

    #[inline(always)]
    pub fn note(&self, record: Record) {
        #[inline(never)]
        fn shared(recorder: Recorder, record: Record) {
            recorder.note(record);
        }
        shared(self.recorder, record);
    }

    #[inline(always)]
    pub fn inline_span(&self) -> Option<&'a QuickSpan> {
        match self.recorder {
            Recorder::Quick(span) if !self.shares_code => Some(span),
            _ => None,
        }
    }

    /// Makes what has been noted visible, before the library is called.
    #[inline(always)]
    pub fn publish(&self) {
        if let Recorder::Quick(span) = self.recorder {
            span.publish();
        }
    }

    /// [`Abi::bytes`], for a frequent call.
    #[inline(always)]
    pub fn bytes(&self, count: u64, datatype: u64) -> u64 {
        if let Some(size) = self.abi.common_types.size_of(datatype) {
            return count.saturating_mul(size);
        }
        self.publish();
        self.abi.bytes(count, datatype)
    }

    /// Puts a status of rexec's own in place of `MPI_STATUS_IGNORE`.
    #[inline(always)]
    pub fn need_status(&self, status: &mut Word) -> Word {
        if *status == self.abi.status_ignore {
            *status = Word::to(self.status.as_ptr());
        }
        *status
    }

    #[inline(always)]
    pub fn returned(&self, code: c_int) {
        #[inline(never)]
        fn shared(recorder: Recorder, abi: &Abi, code: c_int) {
            recorder.end(abi, code);
        }
        let Self { recorder, abi, .. } = *self;
        if self.shares_code { shared(recorder, abi, code) } else { recorder.end(abi, code) }
    }

    #[inline(always)]
    pub fn outcome(&self) -> &Cell<Outcome> {
        match self.recorder {
            Recorder::Quick(span) => &span.outcome,
            Recorder::Seen(span) => &span.outcome,
            Recorder::Unseen(unseen) => &unseen.outcome,
        }
    }

    /// The results are valid.
    #[inline(always)]
    pub fn worked(&self) -> bool {
        self.outcome().get() == Outcome::Returned
    }

    /// The call worked and, if it is a poll, set its flag.
    #[inline(always)]
    pub fn found(&self, flag: Word) -> bool {
        if self.worked() && !flag.flag_is_set() {
            self.outcome().set(Outcome::Empty);
        }
        self.worked()
    }
}

/// [`Call::note`], for a role of a frequent call. Each branch makes its own record: once one has
/// had its address taken, the compiler keeps the encoding of every kind.
macro_rules! note_inline {
    ($call:ident, $record:expr) => {
        match $call.inline_span() {
            Some(span) => span.note($record),
            None => $call.note($record),
        }
    };
}
pub(super) use note_inline;

/// Room that the thread keeps between calls, so that they need not allocate.
pub struct Scratch(pub Vec<u64>);

impl Scratch {
    /// Empty, and able to hold `words`.
    pub fn with_room(words: usize) -> Option<Self> {
        let mut kept = thread::existing_lane().map(|lane| lane.scratch.take()).unwrap_or_default();
        kept.clear();
        // Memory comes in whole pages anyway.
        kept.try_reserve(words.max(512)).ok()?;
        Some(Self(kept))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(lane) = thread::existing_lane() {
            lane.scratch.set(std::mem::take(&mut self.0));
        }
    }
}

/// What a role has left to do once the real function has returned.
pub trait Afterwards {
    fn run(self, call: &Call);
}

impl Afterwards for () {
    #[inline(always)]
    fn run(self, _: &Call) {}
}

/// Makes the closure one that can only run once. Any other is called through a shim, to which
/// its `#[inline(always)]` does not apply.
#[inline(always)]
pub fn afterwards<F: FnOnce(&Call)>(work: F) -> F {
    work
}

impl<F: FnOnce(&Call)> Afterwards for F {
    #[inline(always)]
    fn run(self, call: &Call) {
        self(call);
    }
}
