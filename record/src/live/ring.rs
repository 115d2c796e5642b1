//! A lock-free queue of 64-bit words, with one producer and one consumer.
//!
//! | Word | Name   | Written by | Meaning                                        |
//! |------|--------|------------|------------------------------------------------|
//! | 0    | `head` | producer   | Words ever written. Always ends a whole record |
//! | 1    | `lost` | producer   | Records ever dropped for lack of room          |
//! | 8    | `tail` | consumer   | Words ever read. On a cache line of its own    |
//! | 16.. | data   | producer   | A power of two of words; records wrap around   |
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

pub const HEADER_WORDS: usize = 16;
const HEAD: usize = 0;
const LOST: usize = 1;
const TAIL: usize = 8;

#[derive(Clone, Copy)]
pub struct Ring<'a> {
    header: &'a [AtomicU64; HEADER_WORDS],
    data: &'a [AtomicU64],
}

impl<'a> Ring<'a> {
    /// Views `memory`, zeroed at first, as the header followed by a power of two of words.
    pub fn new(memory: &'a [AtomicU64]) -> Option<Self> {
        let (header, data) = memory.split_first_chunk()?;
        data.len().is_power_of_two().then_some(Self { header, data })
    }

    #[inline(always)]
    fn word(&self, position: u64) -> &'a AtomicU64 {
        &self.data[self.index(position)]
    }

    #[inline(always)]
    fn index(&self, position: u64) -> usize {
        position as usize & (self.data.len() - 1)
    }

    /// The words from `start` to `end`, as far as they go without wrapping around.
    #[inline(always)]
    fn straight(&self, start: u64, end: u64) -> &'a [AtomicU64] {
        let rest = &self.data[self.index(start)..];
        &rest[..rest.len().min((end - start) as usize)]
    }

    fn can_hold(&self, tail: u64, head: u64) -> bool {
        head.checked_sub(tail).is_some_and(|words| words <= self.capacity())
    }

    fn capacity(&self) -> u64 {
        self.data.len() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Plenty,
    /// More than half is used: time to wake the consumer.
    Filling,
    Full,
}

/// Records that are to be published together. It holds the room that is left after them.
#[derive(Clone, Copy)]
pub struct Draft<'a>(&'a [AtomicU64]);

impl Draft<'_> {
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

pub struct Producer<'a> {
    ring: Ring<'a>,
    /// The words that may be written next without a look at `tail`, up to the end of the data.
    window: Cell<&'a [AtomicU64]>,
    /// Where `head` will be once the window is used up.
    window_end: Cell<u64>,
    /// How far `head` may go before the producer has to look at `tail` again.
    limit: Cell<u64>,
}

impl<'a> Producer<'a> {
    /// For [`Self::try_push_straight`] in assembly.
    pub const WINDOW_OFFSET: usize = std::mem::offset_of!(Self, window);
    pub const WINDOW_END_OFFSET: usize = std::mem::offset_of!(Self, window_end);
    /// Of the pointer to `head`.
    pub const HEADER_OFFSET: usize = std::mem::offset_of!(Self, ring.header);

    pub fn new(ring: Ring<'a>) -> Self {
        let (window, window_end) = Default::default();
        Self { ring, window, window_end, limit: Cell::new(ring.capacity() / 2) }
    }

    #[inline(always)]
    fn head(&self) -> u64 {
        self.window_end.get() - self.window.get().len() as u64
    }

    /// [`Self::try_push`] for the usual case. It also fails where the record would wrap around.
    #[inline(always)]
    pub fn try_push_straight(&self, record: &[u64]) -> bool {
        self.draft().with(record).map(|draft| self.publish(draft)).is_some()
    }

    /// Nothing else may be pushed until it is published or given up.
    #[inline(always)]
    pub fn draft(&self) -> Draft<'a> {
        Draft(self.window.get())
    }

    #[inline(always)]
    pub fn publish(&self, Draft(rest): Draft<'a>) {
        let (head, shared_head) =
            (self.window_end.get() - rest.len() as u64, &self.ring.header[HEAD]);
        self.window.set(rest);
        shared_head.store(head, Release);
    }

    /// Publishes one record, or returns false when [`Self::make_room`] is due.
    pub fn try_push(&self, record: &[u64]) -> bool {
        let (head, end) = (self.head(), self.head() + record.len() as u64);
        if end > self.limit.get() {
            return false;
        }
        for (position, &word) in (head..).zip(record) {
            self.ring.word(position).store(word, Relaxed);
        }
        let window = self.ring.straight(end, self.limit.get());
        self.window.set(window);
        self.window_end.set(end + window.len() as u64);
        self.ring.header[HEAD].store(end, Release);
        true
    }

    /// Takes back what the consumer has read. Unless the ring is full, `words` then fit.
    pub fn make_room(&self, words: usize) -> Room {
        let (head, capacity) = (self.head(), self.ring.capacity());
        let tail = self.ring.header[TAIL].load(Acquire).min(head);
        let (room, usable) = match head - tail + words as u64 {
            needed if needed <= capacity / 2 => (Room::Plenty, capacity / 2),
            needed if needed <= capacity => (Room::Filling, capacity),
            _ => return Room::Full,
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
pub struct Bookmark {
    tail: u64,
    lost: u64,
}

#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    ring: Ring<'a>,
    tail: u64,
    head: u64,
    lost: u64,
}

impl<'a> Consumer<'a> {
    /// Sees what has been published so far.
    pub fn new(ring: Ring<'a>, Bookmark { tail, lost }: Bookmark) -> Self {
        let head = ring.header[HEAD].load(Acquire);
        Self { ring, tail, head: if ring.can_hold(tail, head) { head } else { tail }, lost }
    }

    /// After a scribble, the cursors may be impossibly far apart. This then skips to the producer's,
    /// and returns true.
    pub fn catch_up(&mut self) -> bool {
        let head = self.ring.header[HEAD].load(Acquire) & u64::MAX >> 1;
        let is_adrift = !self.ring.can_hold(self.tail, head);
        if is_adrift {
            (self.tail, self.head) = (head, head);
        }
        is_adrift
    }

    #[inline(always)]
    pub fn available(&self) -> usize {
        (self.head - self.tail) as usize
    }

    /// The unread word at `offset`, which means something only below [`Self::available`].
    #[inline(always)]
    pub fn peek(&self, offset: usize) -> u64 {
        self.ring.word(self.tail + offset as u64).load(Relaxed)
    }

    /// The unread words, as far as they go without wrapping around.
    #[inline(always)]
    #[cfg(not(loom))]
    pub fn straight(&self) -> &'a [u64] {
        super::mapping::published(self.ring.straight(self.tail, self.head))
    }

    /// Passes `words`, at most [`Self::available`].
    #[inline(always)]
    pub fn advance(&mut self, words: usize) {
        self.tail += words as u64;
    }

    /// Hands the words that were passed back to the producer.
    pub fn release(&self) -> Bookmark {
        self.ring.header[TAIL].store(self.tail, Release);
        Bookmark { tail: self.tail, lost: self.lost }
    }

    /// Records dropped since the last call.
    pub fn take_lost(&mut self) -> u64 {
        let total = self.ring.header[LOST].load(Relaxed);
        total.saturating_sub(std::mem::replace(&mut self.lost, total))
    }
}
