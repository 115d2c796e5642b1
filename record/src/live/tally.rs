//! A thread's heap counts. They are kept in its slot, where they outlast any death.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::Record;

/// Only the slot's thread writes, so no update needs to be atomic as a whole.
#[derive(Clone, Copy)]
pub struct HeapTally<'a>(pub(super) &'a [AtomicU64; HeapTally::WORDS]);

const ALLOCATIONS: usize = 0;
const BYTES: usize = 1;
/// The halves of a sum. Floating point would raise the program's flags, or its traps.
const SQUARES: [usize; 2] = [2, 7];
const LARGEST: usize = 3;
/// Inverted, so that it too can start from 0.
const SMALLEST: usize = 4;
const FREES: usize = 5;
/// Not yet added to `SQUARES`.
const SMALL_SQUARES: usize = 6;

impl HeapTally<'_> {
    pub(super) const WORDS: usize = 8;

    #[inline(always)]
    fn update(self, word: usize, change: impl FnOnce(u64) -> u64) {
        self.0[word].store(change(self.0[word].load(Relaxed)), Relaxed);
    }

    /// For a size below 2^16 that is within [`Self::range`]. Another kind comes at least once in
    /// 2^31 of these.
    #[inline(always)]
    pub fn count_usual_allocation(self, size: u64) {
        self.update(ALLOCATIONS, |count| count.wrapping_add(1));
        self.update(BYTES, |bytes| bytes.wrapping_add(size));
        self.update(SMALL_SQUARES, |squares| squares.wrapping_add(size.wrapping_mul(size)));
    }

    /// For any size.
    pub fn count_allocation(self, size: u64) {
        self.update(ALLOCATIONS, |count| count.wrapping_add(1));
        self.update(BYTES, |bytes| bytes.wrapping_add(size));
        let squares = self.squares().saturating_add(u128::from(size).pow(2));
        self.update(SMALL_SQUARES, |_| 0);
        self.update(SQUARES[0], |_| squares as u64);
        self.update(SQUARES[1], |_| (squares >> 64) as u64);
        self.update(LARGEST, |largest| largest.max(size));
        self.update(SMALLEST, |inverted| inverted.max(!size));
    }

    /// The smallest and the largest size so far.
    pub fn range(self) -> (u64, u64) {
        (!self.0[SMALLEST].load(Relaxed), self.0[LARGEST].load(Relaxed))
    }

    fn squares(self) -> u128 {
        let word = |index: usize| u128::from(self.0[index].load(Relaxed));
        (word(SQUARES[1]) << 64 | word(SQUARES[0])).saturating_add(word(SMALL_SQUARES))
    }

    /// Counts a free.
    #[inline(always)]
    pub fn count_free(self) {
        self.update(FREES, |count| count.wrapping_add(1));
    }

    /// Returns a [`Record::HeapCounts`].
    pub fn read(self) -> Record {
        let word = |index: usize| self.0[index].load(Relaxed);
        Record::HeapCounts {
            allocations: word(ALLOCATIONS),
            bytes: word(BYTES),
            squares: self.squares() as u64,
            squares_high: (self.squares() >> 64) as u64,
            largest: word(LARGEST),
            smallest: !word(SMALLEST),
            frees: word(FREES),
        }
    }

    /// For the slot's next thread.
    pub fn clear(self) {
        self.0.iter().for_each(|word| word.store(0, Relaxed));
    }
}
