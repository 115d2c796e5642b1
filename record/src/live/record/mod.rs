//! The records in a ring.
//!
//! A record is a header word, `time << 8 | kind`, and then one word per field, in the order
//! declared in `table.rs`. Kinds count from 1, so zeroed memory is no record. The time has 56 bits, which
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

mod fields;
mod table;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use self::fields::Word;
pub use self::fields::*;
pub use self::table::*;
use super::ring::{Consumer, MAX_RECORD_WORDS};
use crate::sources::FunctionId;

/// A local call or a poll that takes so long is no sample of the untimed ones.
pub const OUTLIER_NS: u64 = 50_000;
/// And this is longer than a scheduler tick's interrupt, even in a virtual machine.
pub const LONG_CALL_NS: u64 = 250_000;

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

/// A call that has returned without an error, and has no records but its own operations'.
pub struct SealedCall<'a> {
    /// As in [`Record::Enter`].
    pub function: FunctionId,
    /// The return address.
    pub code: u64,
    /// The stack address.
    pub frame: u64,
    /// The tick of its entry.
    pub start: u64,
    /// The tick of its exit.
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

    /// Whether they start with one that was made during a pause.
    #[inline(always)]
    pub fn is_paused_at(words: &[AtomicU64]) -> bool {
        Self::is_at(words) && words[1].load(Relaxed) as u16 == FunctionId::PAUSED.0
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
