//! Writing calls that are known in all but their times.

use super::{Encoder, Event, STEP, put_steps};

const PHRASE_BYTES: usize = 48;
const BATCH_BYTES: usize = 4096;

/// All events of one call, encoded once to be written many times.
pub struct Phrase {
    bytes: [u8; PHRASE_BYTES],
    length: usize,
}

impl Phrase {
    /// `None` if they are too long, or either group is empty.
    pub fn new(at_start: &[Event], at_end: &[Event]) -> Option<Self> {
        let (mut column, mut bytes) = (Vec::new(), [0; _]);
        for events in [at_start, at_end] {
            let (first, rest) = events.split_first()?;
            first.put(STEP, &mut column);
            rest.iter().for_each(|event| event.put(0, &mut column));
        }
        bytes.get_mut(..column.len())?.copy_from_slice(&column);
        Some(Self { bytes, length: column.len() })
    }
}

/// The steps that a [`Batch`] takes are below this.
pub const SHORT_STEP: u64 = 1 << 14;

/// The varint of each, and above that its length. The few that a loop has stay in the cache.
static SHORT_STEPS: [u32; SHORT_STEP as usize] = {
    let (mut all, mut step) = ([0; _], 0);
    while step < SHORT_STEP as u32 {
        all[step as usize] =
            if step < 0x80 { step | 1 << 16 } else { (step + (step & !0x7f)) | 0x80 | 2 << 16 };
        step += 1;
    }
    all
};

/// Of a fixed size, so that a [`Batch`] needs only two positions, which stay in registers.
pub struct Room {
    events: [u8; BATCH_BYTES + PHRASE_BYTES],
    steps: [u8; BATCH_BYTES + 8],
}

impl Default for Room {
    fn default() -> Self {
        Self { events: [0; _], steps: [0; _] }
    }
}

/// Phrases of one thread that follow each other closely.
pub struct Batch<'a> {
    room: &'a mut Room,
    events: usize,
    steps: usize,
}

impl<'a> Batch<'a> {
    #[inline(always)]
    pub fn new(room: &'a mut Room) -> Self {
        Self { room, events: 0, steps: 0 }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        (self.events | self.steps) < BATCH_BYTES
    }

    /// The steps lead to the call's start and to its end. There must be room.
    #[inline(always)]
    pub fn push(&mut self, steps: [u64; 2], phrase: &Phrase) {
        // These remainders change nothing, but spare the checks of the bounds.
        self.room.events[self.events % BATCH_BYTES..][..PHRASE_BYTES]
            .copy_from_slice(&phrase.bytes);
        self.events += phrase.length;
        let [first, second] = steps.map(|step| SHORT_STEPS[(step % SHORT_STEP) as usize]);
        let (column, middle) = (&mut self.room.steps[self.steps % BATCH_BYTES..], first >> 16 & 3);
        column[..2].copy_from_slice(&(first as u16).to_le_bytes());
        column[middle as usize..][..2].copy_from_slice(&(second as u16).to_le_bytes());
        self.steps += (middle + (second >> 16)) as usize;
    }
}

impl Encoder {
    /// `end` is not before `start`.
    #[inline(always)]
    pub fn push_phrase(&mut self, thread: u32, start: u64, end: u64, phrase: &Phrase) {
        if self.thread != Some(thread) || start < self.time {
            self.switch(thread, start);
        }
        put_steps(&mut self.steps, [start - self.time, end - start]);
        self.time = end;
        // A copy of fixed length needs no call.
        let length = self.events.len() + phrase.length;
        self.events.extend_from_slice(&phrase.bytes);
        self.events.truncate(length);
    }

    /// Its steps lead from the time `from` to `to`.
    #[inline(always)]
    pub fn push_batch(&mut self, thread: u32, [from, to]: [u64; 2], batch: Batch) {
        if (self.thread, self.time) != (Some(thread), from) {
            self.switch(thread, from);
        }
        self.events.extend_from_slice(&batch.room.events[..batch.events]);
        self.steps.extend_from_slice(&batch.room.steps[..batch.steps]);
        self.time = to;
    }
}
