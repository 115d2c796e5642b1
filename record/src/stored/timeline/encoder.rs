//! Writing a block of events.

use std::io;

use super::fields::{EventBuffer, Writer, zigzag};
use super::{Event, NOTHING, STEP, SWITCH};
use crate::stored::block::{Header, Kind, Packer};

/// A [`Run`] has room for this much in each column.
pub const MAX_RUN_BYTES: usize = 1 << u16::BITS;

/// Any `u16` indexes this with room for an event after it, so writing needs no checks.
type RunBuffer = [u8; MAX_RUN_BYTES + size_of::<EventBuffer>()];

#[derive(Default)]
struct Column {
    bytes: Vec<u8>,
    length: usize,
}

impl Column {
    /// The `N` bytes after those in use.
    #[inline(always)]
    fn spare<const N: usize>(&mut self) -> (&mut [u8; N], &mut usize) {
        if self.length + N > self.bytes.len() {
            self.grow(N);
        }
        (self.bytes[self.length..].first_chunk_mut().expect("it has grown"), &mut self.length)
    }

    #[cold]
    #[inline(never)]
    fn grow(&mut self, spare: usize) {
        self.bytes.resize(self.length + spare + 4096, 0);
    }

    #[inline(always)]
    fn put_step(&mut self, step: u64) {
        let (room, length) = self.spare();
        *length += put_step(room, step);
    }
}

/// Whether a step takes one byte or two is noise, on which a branch would be mispredicted.
#[inline(always)]
fn put_step(room: &mut EventBuffer, step: u64) -> usize {
    if step >= 1 << 14 {
        return put_long_step(room, step);
    }
    let is_long = (step + 0x3f80) >> 14;
    let bytes = (step + (step & 0x3f80) + (is_long << 7)) as u16;
    room[..2].copy_from_slice(&bytes.to_le_bytes());
    1 + is_long as usize
}

#[cold]
#[inline(never)]
fn put_long_step(room: &mut EventBuffer, step: u64) -> usize {
    put_varint(room, step)
}

#[inline(always)]
fn put_varint(room: &mut EventBuffer, value: u64) -> usize {
    let mut writer = Writer { room, length: 0, last_tag: &mut 0 };
    writer.varint(value);
    writer.length.into()
}

#[inline(always)]
fn put_event(room: &mut EventBuffer, last_tag: &mut i32, event: Event, step: u8) -> usize {
    let mut writer = Writer { room, length: 2, last_tag };
    event.put_fields(&mut writer);
    let Writer { room, length, .. } = writer;
    (room[0], room[1]) = (event.kind() | step, length - 2);
    length.into()
}

/// What a [`Run`] adds to a column.
struct Tail<'a> {
    buffer: &'a mut RunBuffer,
    used: usize,
    column_length: &'a mut usize,
}

impl<'a> Tail<'a> {
    #[inline(always)]
    fn of(column: &'a mut Column) -> Self {
        let (buffer, column_length) = column.spare();
        Self { buffer, used: 0, column_length }
    }

    #[inline(always)]
    fn room(&mut self) -> &mut EventBuffer {
        self.buffer[usize::from(self.used as u16)..].first_chunk_mut().expect("it is that long")
    }
}

impl Drop for Tail<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        *self.column_length += self.used;
    }
}

/// Events of one thread in time order, up to [`MAX_RUN_BYTES`] of them. An inner loop keeps its
/// counters in registers, and they go back to the encoder when it is dropped.
pub struct Run<'a> {
    events: Tail<'a>,
    sizes: Tail<'a>,
    steps: Tail<'a>,
    time: u64,
    /// [`STEP`], if the time has moved since the last event.
    step: u8,
    last_tag: &'a mut i32,
    final_time: &'a mut u64,
}

impl Run<'_> {
    /// Only once between two events.
    #[inline(always)]
    pub fn step_to(&mut self, time: u64) {
        self.steps.used += put_step(self.steps.room(), time - self.time);
        (self.time, self.step) = (time, STEP);
    }

    /// Adds an event at the run's present time.
    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        let step = std::mem::take(&mut self.step);
        self.events.used += put_event(self.events.room(), self.last_tag, event, step);
        if let Some(size) = event.size() {
            self.sizes.used += put_varint(self.sizes.room(), size);
        }
    }
}

impl Drop for Run<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.step != 0 {
            self.events.room()[..2].copy_from_slice(&[NOTHING | STEP, 0]);
            self.events.used += 2;
        }
        *self.final_time = self.time;
    }
}

const NO_THREAD: u32 = u32::MAX;
/// For the lengths of the columns.
const PREFIX_BYTES: usize = 8;

/// Builds blocks of events, one at a time.
pub struct Encoder {
    events: Column,
    sizes: Column,
    steps: Column,
    thread: u32,
    last_tag: i32,
    time: u64,
    first_tick: u64,
    last_tick: u64,
}

impl Default for Encoder {
    fn default() -> Self {
        Self::reusing(Default::default())
    }
}

impl Encoder {
    fn reusing([events, sizes, steps]: [Vec<u8>; 3]) -> Self {
        Self {
            events: Column { bytes: events, length: PREFIX_BYTES },
            sizes: Column { bytes: sizes, length: 0 },
            steps: Column { bytes: steps, length: 0 },
            thread: NO_THREAD,
            last_tag: 0,
            time: 0,
            first_tick: u64::MAX,
            last_tick: 0,
        }
    }

    /// Adds an event. Going back in time costs a few bytes more.
    #[inline(always)]
    pub fn push(&mut self, thread: u32, time: u64, event: Event) {
        let mut step = 0;
        if self.thread != thread || time < self.time {
            self.switch(thread, time);
        // A coarse clock often stands still between two calls. That noise belongs among the steps.
        } else if time != self.time || matches!(event, Event::Enter { .. }) {
            self.steps.put_step(time - self.time);
            (self.time, step) = (time, STEP);
        }
        let (room, length) = self.events.spare();
        *length += put_event(room, &mut self.last_tag, event, step);
        if let Some(size) = event.size() {
            let (room, length) = self.sizes.spare();
            *length += put_varint(room, size);
        }
    }

    /// None of its events may be earlier than `time`.
    #[inline(always)]
    pub fn run(&mut self, thread: u32, time: u64) -> Run<'_> {
        if self.thread != thread || time < self.time {
            self.switch(thread, time);
        }
        Run {
            events: Tail::of(&mut self.events),
            sizes: Tail::of(&mut self.sizes),
            steps: Tail::of(&mut self.steps),
            time: self.time,
            step: 0,
            last_tag: &mut self.last_tag,
            final_time: &mut self.time,
        }
    }

    #[inline(never)]
    fn switch(&mut self, thread: u32, time: u64) {
        self.first_tick = self.first_tick.min(time);
        self.last_tick = self.last_tick.max(self.time);
        let (room, length) = self.events.spare();
        let mut writer = Writer { room, length: 2, last_tag: &mut 0 };
        writer.varint(thread.into());
        (writer.room[0], writer.room[1]) = (SWITCH, writer.length - 2);
        *length += usize::from(writer.length);
        self.steps.put_step(zigzag(time.wrapping_sub(self.time) as i64));
        (self.thread, self.time) = (thread, time);
    }

    /// No event has been added since the last block.
    pub fn is_empty(&self) -> bool {
        self.thread == NO_THREAD
    }

    /// The size of the block so far, before compression.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.events.length + self.sizes.length + self.steps.length
    }

    /// Joined, they are the block's content.
    pub(super) fn columns(&mut self) -> [&[u8]; 3] {
        self.events.spare::<0>();
        let lengths = [self.events.length - PREFIX_BYTES, self.sizes.length];
        let lengths = lengths.map(|length| (length as u32).to_le_bytes());
        self.events.bytes[..PREFIX_BYTES].copy_from_slice(lengths.as_flattened());
        [&self.events, &self.sizes, &self.steps].map(|column| &column.bytes[..column.length])
    }

    /// Packs the block and starts the next.
    pub fn take_block(&mut self, serial: u64, packer: &mut Packer) -> io::Result<Vec<u8>> {
        let (first_tick, last_tick) = (self.first_tick, self.last_tick.max(self.time));
        let [events, sizes, steps] = self.columns();
        let header = Header { kind: Kind::Events, serial, first_tick, last_tick };
        let block = packer.pack(header, &[events, sizes], steps);
        self.clear();
        block
    }

    /// Drops the block so far.
    pub fn clear(&mut self) {
        let columns = [&mut self.events, &mut self.sizes, &mut self.steps];
        *self = Self::reusing(columns.map(|column| std::mem::take(&mut column.bytes)));
    }
}
