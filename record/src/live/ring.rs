//! A lock-free queue of 64-bit words, with one producer and one consumer.
//!
//! | Word | Name   | Written by | Meaning                                        |
//! |------|--------|------------|------------------------------------------------|
//! | 0    | `head` | producer   | Words ever written. Always ends a whole record |
//! | 1    | `lost` | producer   | Records ever dropped for lack of room          |
//! | 8    | `tail` | consumer   | Words ever read. On a cache line of its own    |
//! | 16.. | data   | producer   | A power of two of words, and then some slack   |
//!
//! A record is never split. One that starts near the end of the data goes on into the slack, and
//! the words that it would have wrapped around to stay unused.
//!
//! The top bit of `head` tells that the next word is *open*: it is written, and is a record of one
//! word for a call that has yet to return. The consumer may look at it, but does not pass it.
//!
//! Each side releases its own cursor and acquires the other's. That is all the ordering there
//! is, and `tests/loom.rs` checks it. Each side also keeps its cursor privately and never reads
//! it back, so a program that scribbles here can spoil records but cannot derail either end.

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

#[cfg(loom)]
use loom::sync::atomic::AtomicU64;
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;

/// The words before a ring's data.
pub const HEADER_WORDS: usize = 16;
/// No record is longer. The slack is as long.
pub const MAX_RECORD_WORDS: usize = 8;
const OPEN: u64 = 1 << 63;
const HEAD: usize = 0;
const LOST: usize = 1;
const TAIL: usize = 8;

/// A ring's memory, from which each end is made.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    header: &'a [AtomicU64; HEADER_WORDS],
    data: &'a [AtomicU64],
    mask: usize,
}

impl<'a> Ring<'a> {
    /// The size of a ring that holds so many words, which are a power of two.
    pub const fn words_for(capacity: usize) -> usize {
        HEADER_WORDS + capacity + MAX_RECORD_WORDS
    }

    /// `memory` is zeroed at first.
    pub fn new(memory: &'a [AtomicU64]) -> Option<Self> {
        let (header, data) = memory.split_first_chunk()?;
        let capacity = data.len().checked_sub(MAX_RECORD_WORDS)?;
        capacity.is_power_of_two().then(|| Self { header, data, mask: capacity - 1 })
    }

    /// The place of a record that starts at `position`.
    #[inline(always)]
    fn record(&self, position: u64) -> &'a [AtomicU64; MAX_RECORD_WORDS] {
        let index = position as u32 as usize & self.mask;
        self.data[index..index + MAX_RECORD_WORDS].try_into().expect("it is that long")
    }

    /// The words from `start` to `end`, as far as they go without wrapping around.
    #[inline(always)]
    fn straight(&self, start: u64, end: u64) -> &'a [AtomicU64] {
        let rest = &self.data[start as usize & self.mask..=self.mask];
        &rest[..rest.len().min((end - start) as usize)]
    }

    fn can_hold(&self, tail: u64, head: u64) -> bool {
        head.checked_sub(tail).is_some_and(|words| words <= self.capacity())
    }

    fn filling_level(&self) -> u64 {
        self.capacity() - self.capacity() / 4
    }

    fn capacity(&self) -> u64 {
        self.mask as u64 + 1
    }
}

/// What [`Producer::make_room`] has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FillLevel {
    /// At most three quarters are used.
    Plenty,
    /// More than three quarters are used: time to wake the consumer.
    Filling,
    /// The record does not fit.
    Full,
}

/// Records that are to be published together. It holds the room that is left after them.
#[derive(Clone, Copy)]
pub struct Draft<'a>(&'a [AtomicU64]);

impl Draft<'_> {
    /// One in which nothing fits.
    pub const FULL: Self = Self(&[]);

    /// `None` if the record does not fit.
    #[inline(always)]
    pub fn with(self, record: &[u64]) -> Option<Self> {
        let (slots, rest) = self.0.split_at_checked(record.len())?;
        for index in 0..record.len() {
            slots[index].store(record[index], Relaxed);
        }
        Some(Self(rest))
    }
}

/// The writing end of a ring.
pub struct Producer<'a> {
    ring: Ring<'a>,
    /// The words that may be written next without a look at `tail`, up to the end of the data.
    free: Cell<&'a [AtomicU64]>,
    /// Where `head` will be once the window is used up.
    free_end: Cell<u64>,
    /// How far `head` may go before the producer has to look at `tail` again.
    limit: Cell<u64>,
}

impl<'a> Producer<'a> {
    /// For [`Self::try_push_straight`] in assembly.
    pub const FREE_OFFSET: usize = std::mem::offset_of!(Self, free);
    /// As [`Self::FREE_OFFSET`].
    pub const FREE_END_OFFSET: usize = std::mem::offset_of!(Self, free_end);
    /// Of the pointer to `head`.
    pub const HEADER_OFFSET: usize = std::mem::offset_of!(Self, ring.header);

    /// For a ring that has never been written.
    pub fn new(ring: Ring<'a>) -> Self {
        let (free, free_end) = Default::default();
        Self { ring, free, free_end, limit: Cell::new(ring.filling_level()) }
    }

    /// How many words have ever been published.
    #[inline(always)]
    pub fn head(&self) -> u64 {
        self.free_end.get() - self.free.get().len() as u64
    }

    /// [`Self::try_push`] for the usual case. It also fails where the record would wrap around.
    #[inline(always)]
    pub fn try_push_straight(&self, record: &[u64]) -> bool {
        self.draft().with(record).map(|draft| self.publish(draft)).is_some()
    }

    /// Nothing else may be pushed until it is published or given up.
    #[inline(always)]
    pub fn draft(&self) -> Draft<'a> {
        Draft(self.free.get())
    }

    /// Where the draft's next record will be.
    #[inline(always)]
    pub fn position(&self, Draft(rest): Draft<'a>) -> u64 {
        self.free_end.get() - rest.len() as u64
    }

    /// Changes the second word of the record at `position`, which must still be in the ring. The
    /// consumer may have read it already.
    #[inline(always)]
    pub fn amend(&self, position: u64, word: u64) {
        self.ring.record(position)[1].store(word, Relaxed);
    }

    /// Lets the consumer see the draft's records.
    #[inline(always)]
    pub fn publish(&self, Draft(rest): Draft<'a>) {
        let (head, shared_head) =
            (self.free_end.get() - rest.len() as u64, &self.ring.header[HEAD]);
        self.free.set(rest);
        shared_head.store(head, Release);
    }

    /// Shows an open word, until the next record is published in its place. False without room.
    #[inline(always)]
    pub fn try_open(&self, word: u64) -> bool {
        let Some(slot) = self.free.get().first() else { return false };
        slot.store(word, Relaxed);
        self.ring.header[HEAD].store(self.head() | OPEN, Release);
        true
    }

    /// Means something only after [`Self::try_open`].
    pub fn open_word(&self) -> u64 {
        self.ring.record(self.head())[0].load(Relaxed)
    }

    /// Publishes the open word as a record.
    #[inline(always)]
    pub fn publish_open(&self) {
        if let [_, rest @ ..] = self.free.get() {
            self.publish(Draft(rest));
        }
    }

    /// Publishes one record, or returns false when [`Self::make_room`] is due.
    pub fn try_push(&self, record: &[u64]) -> bool {
        let (head, end) = (self.head(), self.head() + record.len() as u64);
        if end > self.limit.get() {
            return false;
        }
        for (slot, &word) in self.ring.record(head).iter().zip(record) {
            slot.store(word, Relaxed);
        }
        let free = self.ring.straight(end, self.limit.get());
        self.free.set(free);
        self.free_end.set(end + free.len() as u64);
        self.ring.header[HEAD].store(end, Release);
        true
    }

    /// Takes back what the consumer has read. Unless the ring is full, `words` then fit.
    pub fn make_room(&self, words: usize) -> FillLevel {
        let (head, capacity, filling) =
            (self.head(), self.ring.capacity(), self.ring.filling_level());
        let tail = self.ring.header[TAIL].load(Acquire).min(head);
        let (room, usable) = match head - tail + words as u64 {
            needed if needed <= filling => (FillLevel::Plenty, filling),
            needed if needed <= capacity => (FillLevel::Filling, capacity),
            _ => return FillLevel::Full,
        };
        self.limit.set(tail + usable);
        room
    }

    /// Publishes its cursor again. Were that scribbled on in a full ring, no record would mend it.
    pub fn republish(&self) {
        self.ring.header[HEAD].store(self.head(), Release);
    }

    /// Safe to call from a signal handler that interrupted any other method.
    pub fn count_lost(&self) {
        self.ring.header[LOST].fetch_add(1, Relaxed);
    }
}

/// What a consumer remembers between visits to its ring.
#[derive(Clone, Copy, Default)]
pub struct ConsumerState {
    tail: u64,
    lost: u64,
}

/// The reading end of a ring, for one pass.
#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    ring: Ring<'a>,
    tail: u64,
    head: u64,
    lost: u64,
    is_open: bool,
}

impl<'a> Consumer<'a> {
    /// Sees what has been published so far.
    pub fn new(ring: Ring<'a>, ConsumerState { tail, lost }: ConsumerState) -> Self {
        let word = ring.header[HEAD].load(Acquire);
        let (head, is_open) = (word & !OPEN, word & OPEN != 0);
        Self {
            ring,
            tail,
            head: if ring.can_hold(tail, head) { head } else { tail },
            lost,
            is_open,
        }
    }

    /// After a scribble, the cursors may be impossibly far apart. This then skips to the producer's,
    /// and returns true.
    pub fn catch_up(&mut self) -> bool {
        let head = self.ring.header[HEAD].load(Acquire) & !OPEN;
        let is_corrupt = !self.ring.can_hold(self.tail, head);
        if is_corrupt {
            (self.tail, self.head) = (head, head);
        }
        is_corrupt
    }

    /// How many published words are unread.
    #[inline(always)]
    pub fn available(&self) -> usize {
        (self.head - self.tail) as usize
    }

    /// The words from the next record on, which mean something only below [`Self::available`].
    #[inline(always)]
    pub fn front(&self) -> &'a [AtomicU64; MAX_RECORD_WORDS] {
        self.ring.record(self.tail)
    }

    /// Up to `most` of the unread words, as far as they go without wrapping around.
    #[inline(always)]
    pub fn straight(&self, most: u64) -> &'a [AtomicU64] {
        self.ring.straight(self.tail, self.head.min(self.tail + most))
    }

    /// The first of the unread words.
    #[inline(always)]
    pub fn header(&self) -> u64 {
        self.front()[0].load(Relaxed)
    }

    /// The producer may since have put another record in its place.
    pub fn open_word(&self) -> Option<u64> {
        (self.is_open && self.available() == 0).then(|| self.header())
    }

    /// How many words have ever been passed.
    pub fn position(&self) -> u64 {
        self.tail
    }

    /// Passes `words`, at most [`Self::available`].
    #[inline(always)]
    pub fn advance(&mut self, words: usize) {
        self.tail += words as u64;
    }

    /// Hands the words that were passed back to the producer.
    pub fn release(&self) -> ConsumerState {
        self.ring.header[TAIL].store(self.tail, Release);
        ConsumerState { tail: self.tail, lost: self.lost }
    }

    /// Records dropped since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let total = self.ring.header[LOST].load(Relaxed);
        total.saturating_sub(std::mem::replace(&mut self.lost, total))
    }
}
