//! The records in a ring.
//!
//! A record is a header word, `time << 8 | kind`, and then one word per field, in the order
//! declared below. Kinds count from 1, so zeroed memory is no record. The time has 56 bits, which
//! last for 200 days at 4 GHz.
//!
//! A call is `Enter`, the records that describe its arguments, those that describe its results,
//! and `Exit`. The first two groups are published before the real function runs, so a call that
//! never returns is seen with its arguments.
//!
//! Most calls return with nothing between those records. The hook then *seals* the call: it writes
//! their length into the `Enter`, so that the collector can take them in one go.
//!
//! An [`UntimedCall`] is one word, and has no time.

mod mpi;

pub use self::gpu::{NameKey, StreamId};
pub use self::mpi::*;
pub use self::own::{OmpTeam, SCRIPT_BIT};
use super::ring::{Consumer, MAX_RECORD_WORDS};
use crate::sources::{FunctionId, UNTIMED_FUNCTIONS};
use crate::stored::schema::{Cause, Degradation, Movement, Origin, Outcome, Platform, Work};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A field. Any word must decode, since rings are not trusted.
trait Word {
    fn pack(self) -> u64;
    fn unpack(word: u64) -> Self;
}

macro_rules! words {
    ($($type:ty: |$value:ident| $pack:expr, |$word:ident| $unpack:expr;)*) => {$(
        impl Word for $type {
            #[inline(always)]
            fn pack(self) -> u64 {
                let $value = self;
                $pack
            }
            #[inline(always)]
            fn unpack($word: u64) -> Self {
                $unpack
            }
        }
    )*};
}

words! {
    u64: |value| value, |word| word;
    u32: |value| value.into(), |word| word as u32;
    i32: |value| value as u64, |word| word as i32;
    i64: |value| value as u64, |word| word as i64;
    bool: |value| value.into(), |word| word != 0;
    Option<u64>: |value| value.unwrap_or(u64::MAX), |word| (word != u64::MAX).then_some(word);
    FunctionId: |value| value.0.into(), |word| FunctionId(word as u16);
    UntimedCall: |value| value.0, |word| UntimedCall(word);
    Outcome: |value| value as u64, |word| Outcome::try_from(word as i32).unwrap_or_default();
    Origin: |value| value as u64, |word| Origin::try_from(word as i32).unwrap_or_default();
    Movement: |value| value as u64, |word| Movement::try_from(word as i32).unwrap_or_default();
    Degradation: |value| value as u64, |word| Degradation::try_from(word as i32).unwrap_or_default();
}

// They use the macro above.
mod gpu;
mod own;

/// A local call or a poll that takes so long is no sample of the untimed ones.
pub const OUTLIER_NS: u64 = 50_000;
/// And this is longer than a scheduler tick's interrupt, even in a virtual machine.
pub const LONG_CALL_NS: u64 = 250_000;

/// A call that was counted but not timed: its return address, its place among the
/// [`UNTIMED_FUNCTIONS`], and a kind of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UntimedCall(pub u64);

impl UntimedCall {
    pub const KIND: u8 = u8::MAX;

    #[inline(always)]
    pub fn new(index: u8, code: u64) -> Self {
        Self(code << 16 | u64::from(index) << 8 | u64::from(Self::KIND))
    }

    #[inline(always)]
    pub fn of(header: u64) -> Option<Self> {
        (header as u8 == Self::KIND).then_some(Self(header))
    }

    #[inline(always)]
    pub fn index(self) -> u8 {
        (self.0 >> 8) as u8
    }

    #[inline(always)]
    pub fn function(self) -> FunctionId {
        FunctionId(UNTIMED_FUNCTIONS[0].0 + u16::from(self.index()))
    }

    #[inline(always)]
    pub fn code(self) -> u64 {
        self.0 >> 16
    }
}

/// An encoded record.
pub struct Words {
    words: [u64; MAX_RECORD_WORDS],
    length: usize,
}

impl Words {
    #[inline(always)]
    fn new<const N: usize>(record: [u64; N]) -> Self {
        let mut words = [0; _];
        words[..N].copy_from_slice(&record);
        Self { words, length: N }
    }
}

impl std::ops::Deref for Words {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        &self.words[..self.length]
    }
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Record {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        #[repr(u8)]
        enum Kind {
            _Nothing,
            $($name,)*
            _End,
        }

        /// The low byte of each record's header.
        #[allow(non_upper_case_globals)]
        pub mod kinds {
            $(pub const $name: u8 = super::Kind::$name as u8;)*
            pub const ALL: std::ops::Range<u8> = 1..super::Kind::_End as u8;
        }

        impl Record {
            #[inline(always)]
            pub fn encode(self, time: u64) -> Words {
                match self {
                    $(Self::$name { $($field),* } => {
                        Words::new([time << 8 | Kind::$name as u64, $($field.pack()),*])
                    })*
                }
            }

            /// The record at the start of `words`, which is of that `kind`, and the words after it.
            /// With a constant for `kind`, only its own code is left.
            #[inline(always)]
            pub fn decode(kind: u8, words: &[AtomicU64]) -> Option<(Self, &[AtomicU64])> {
                match kind {
                    $(kinds::$name => {
                        let ([_, $($field),*], rest) = words.split_first_chunk()?;
                        Some((Self::$name { $($field: Word::unpack($field.load(Relaxed))),* }, rest))
                    })*
                    _ => None,
                }
            }
        }
    };
}

/// A call that has returned without an error, and has no records but its own operations'.
pub struct SealedCall<'a> {
    pub function: FunctionId,
    pub code: u64,
    pub frame: u64,
    pub start: u64,
    pub end: u64,
    /// Each is of a kind for which [`Record::is_operation`] holds.
    pub operations: &'a [AtomicU64],
}

impl<'a> SealedCall<'a> {
    /// In place of the `function` of an `Enter`, once the call's records are so many `words`.
    #[inline(always)]
    pub fn seal(function: FunctionId, words: u64) -> u64 {
        words << u16::BITS | function.pack()
    }

    /// Whether `words` start with one, though perhaps not with all of it.
    #[inline(always)]
    pub fn is_at(words: &[AtomicU64]) -> bool {
        matches!(words, [header, seal, ..]
            if header.load(Relaxed) as u8 == kinds::Enter && seal.load(Relaxed) >> u16::BITS != 0)
    }

    /// The one at the start of `words`, and the words after it. No record is earlier than `epoch`.
    #[inline(always)]
    pub fn decode(words: &'a [AtomicU64], epoch: u64) -> Option<(Self, &'a [AtomicU64])> {
        let [header, seal] = words.first_chunk()?.each_ref().map(|word| word.load(Relaxed));
        let (call, rest) = words.split_at_checked((seal >> u16::BITS) as usize)?;
        let [_, _, code, frame, operations @ .., exit, _, _] = call else { return None };
        let (code, frame) = (code.load(Relaxed), frame.load(Relaxed));
        let [start, end] = [header, exit.load(Relaxed)].map(|it| Record::time_in(it, epoch));
        let call = Self { function: Word::unpack(seal), code, frame, start, end, operations };
        (header as u8 == kinds::Enter).then_some((call, rest))
    }
}

impl Record {
    /// Takes the next record, or returns `None` if the ring holds something else.
    #[inline(always)]
    pub fn take(ring: &mut Consumer) -> Option<Self> {
        let words = &ring.front()[..ring.available().min(MAX_RECORD_WORDS)];
        let (record, rest) = Self::decode(ring.header() as u8, words)?;
        ring.advance(words.len() - rest.len());
        Some(record)
    }

    /// It may be part of a [`SealedCall`].
    #[inline(always)]
    pub fn is_operation(self) -> bool {
        use Record::*;
        matches!(self, Send { .. } | Receive { .. } | Collective { .. } | Start { .. })
            || matches!(self, Request { .. } | Await { .. } | Arrived { .. } | Completed { .. })
    }

    /// The time in a header, given one that is not later.
    #[inline(always)]
    pub fn time_in(header: u64, earlier: u64) -> u64 {
        earlier + (header.wrapping_sub(earlier << 8) >> 8)
    }

    /// The `Text` records of a name.
    pub fn spell(text: &[u8], is_async: bool) -> impl Iterator<Item = Self> {
        text.chunks(48).map(move |piece| {
            let mut words = [[0; 8]; 6];
            words.as_flattened_mut()[..piece.len()].copy_from_slice(piece);
            let [a, b, c, d, e, f] = words.map(u64::from_le_bytes);
            Self::Text { is_async, a, b, c, d, e, f }
        })
    }
}

own::and_own_records!(records {
    /// A new thread has the lane, and the one before is gone. `created` is a whole tick.
    ThreadStart { tid: u32, origin: Origin, created: u64 }
    /// The thread is ending. Its destructors may still make calls.
    ThreadEnd {}
    ProcessExit { status: i32 }
    /// The thread is about to exec.
    Exec {}
    ExecFailed {}
    /// The signal came at the `depth` outermost frames of the stack for samples, and is the end.
    Crash { signal: u32, depth: u32 }
    /// A signal that means no crash is about to end the process.
    Killed { signal: u32 }
    /// As `Crash`, for a SIGABRT that goes to a handler. If that returns, `abort` ends the process
    /// by a way that no hook sees.
    Aborting { depth: u32 }
    /// A library may have been unloaded, so addresses may mean something new.
    Unloaded {}

    /// `code` is the return address, or the routine itself for one of the program's.
    /// `frame` is a stack address, lower for inner calls. It pairs `Enter` with `Exit`, and
    /// shows which open calls a `longjmp` has abandoned.
    Enter { function: FunctionId, code: u64, frame: u64 }
    Exit { outcome: Outcome, frame: u64 }
    /// In place of `Enter`, for a call that began untimed and has turned out to matter. `since` is
    /// a whole tick, and an estimate.
    LateEnter { call: UntimedCall, frame: u64, since: u64 }
    /// The lock, condition, barrier or semaphore that the call waits for.
    Object { address: u64 }
    /// The thread that has the mutex as the wait begins.
    Holder { tid: u32 }
    /// The thread that has it now, in a long wait. 0 for none.
    Owner { tid: u32 }
    /// The thread could not be measured as planned.
    Degraded { degradation: Degradation }
    /// The thread has just waited this long for the collector.
    Stalled { ticks: u64 }

    // Stacks. A thread has one for samples and one for the heap, each sent as a change to the last.
    /// Keeps the `keep` outermost frames, and adds those of the four that are not 0, going inwards.
    Frames { for_heap: bool, keep: u32, a: u64, b: u64, c: u64, d: u64 }
    /// The thread was at the `depth` outermost frames for `periods`, which took `ns`.
    Sample { depth: u32, periods: u64, ns: u64 }
    /// The next sample has interrupted this call.
    Within { call: UntimedCall }
    /// A metric's running total.
    Reading { metric: u32, value: u64 }

    // The heap.
    /// The block stands for `weight` bytes: its own, or its share of all, if it is a sample.
    Allocate { address: u64, size: u64, weight: u64, depth: u32 }
    /// Stamped before the block is given back, and so before any new use of its address.
    Free { address: u64 }
    /// The thread's last `Free` was for a `realloc` that failed.
    Restore {}
    /// By how many usable bytes the heap has grown since the lane last told.
    HeapChange { bytes: i64 }
    /// The thread's final counts, before its lane goes to another.
    HeapCounts {
        allocations: u64, bytes: u64, squares: u64, squares_high: u64,
        largest: u64, smallest: u64, frees: u64
    }

    // Files.
    /// The next bytes of a name, padded with zeroes. A sample's is aside from any that it interrupts.
    Text { is_async: bool, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64 }
    /// The text so far names this descriptor, which is -1 for a file that could not be opened.
    Named { descriptor: i32 }
    Duplicated { descriptor: i32, from: i32 }
    /// What the call works on.
    File { descriptor: i32 }
    /// The call has returned.
    Moved { movement: Movement, bytes: u64 }
});
