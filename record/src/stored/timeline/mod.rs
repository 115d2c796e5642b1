//! The events in a timeline block.
//!
//! One stream holds all threads of a collector. Each thread's events, asides apart, are in time
//! order, and within a process causes come before their effects.
//!
//! A block's content is two columns: the length of the first (4 bytes, little-endian), the
//! *events*, and the time *steps*. Apart, the events repeat exactly and compress to almost nothing.
//!
//! An event is a kind byte and then its fields, in the order declared in [`Event`], each a
//! protobuf varint. If the byte's top bit is set, the time first moves on by the next step. Signed
//! fields are zigzag-coded.
//! Kind 0 is no event but switches thread: its field is the thread, and it always takes a step,
//! which is signed. Every block starts with one, from time 0.

mod mpi;
mod phrases;

use std::io;

use prost::encoding::decode_varint;

pub use self::mpi::*;
pub use self::phrases::{Batch, Phrase, Room, SHORT_STEP};
use super::block::{Block, Header, Kind, Packer, damaged};
use super::schema::{Channel, Gauge, Outcome, ShortText, Work};

const SWITCH: u8 = 0;
const STEP: u8 = 0x80;

trait Field: Sized {
    fn put(self, column: &mut Vec<u8>);
    fn get(column: &mut &[u8]) -> io::Result<Self>;
}

#[inline(always)]
fn put_varint(column: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        column.push(value as u8 | 0x80);
        value >>= 7;
    }
    column.push(value as u8);
}

#[inline(always)]
fn get_varint(column: &mut &[u8]) -> io::Result<u64> {
    let (value, rest) = match **column {
        [low @ ..0x80, ref rest @ ..] => (low.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7f) | u64::from(high) << 7, rest),
        _ => get_long_varint(column)?,
    };
    *column = rest;
    Ok(value)
}

/// It takes a copy, so that the caller's can stay in registers.
#[inline(never)]
fn get_long_varint(mut column: &[u8]) -> io::Result<(u64, &[u8])> {
    Ok((decode_varint(&mut column)?, column))
}

/// Whether a step takes one byte or two is noise, on which a branch would be mispredicted.
#[inline(always)]
fn put_steps<const N: usize>(column: &mut Vec<u8>, steps: [u64; N]) {
    if steps.iter().fold(0, |all, step| all | step) >= 1 << 14 {
        return steps.into_iter().for_each(|step| put_varint(column, step));
    }
    let (mut bytes, mut bits) = (0, 0);
    for step in steps {
        let is_long = u64::from(step >= 0x80);
        bytes |= ((step + (step & !0x7f)) | is_long << 7) << bits;
        bits += 8 << is_long;
    }
    let length = column.len() + bits / 8;
    column.extend_from_slice(&bytes.to_le_bytes());
    column.truncate(length);
}

/// It has no branch on the length either.
#[inline(always)]
fn get_step(column: &mut &[u8]) -> io::Result<u64> {
    match **column {
        [low, high, ..] if low & high < 0x80 => {
            let is_long = low >> 7;
            *column = &column[1 + usize::from(is_long)..];
            Ok(u64::from(low & 0x7f) | u64::from(high * is_long) << 7)
        }
        _ => get_varint(column),
    }
}

#[inline(always)]
fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline(always)]
fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

macro_rules! integer_fields {
    ($($type:ty: $widen:expr, $narrow:expr;)*) => {$(
        impl Field for $type {
            #[inline(always)]
            fn put(self, column: &mut Vec<u8>) {
                put_varint(column, $widen(self));
            }
            #[inline(always)]
            fn get(column: &mut &[u8]) -> io::Result<Self> {
                Ok($narrow(get_varint(column)?))
            }
        }
    )*};
}

integer_fields! {
    u64: u64::from, u64::from;
    u32: u64::from, |value| value as u32;
    i32: |value| zigzag(i64::from(value)), |value| unzigzag(value) as i32;
    Outcome: |value| value as u64, |value| Outcome::try_from(value as i32).unwrap_or_default();
    Work: |value| value as u64, |value| Work::try_from(value as i32).unwrap_or_default();
    Gauge: |value| value as u64, |value| Gauge::try_from(value as i32).unwrap_or_default();
}

macro_rules! events {
    ($($(#[$doc:meta])* $kind:literal $name:ident { $($field:ident: $type:ty),* })*) => {
        /// All but `Enter`, `Lost` and the asides are about the thread's innermost open call.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Event {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        impl Event {
            #[inline(always)]
            fn put(self, step: u8, column: &mut Vec<u8>) {
                match self {
                    $(Self::$name { $($field),* } => {
                        column.push($kind | step);
                        $($field.put(column);)*
                    })*
                }
            }

            /// Each kind has a call of its own, so a visitor that is inlined need not ask again.
            #[inline(always)]
            fn get(kind: u8, column: &mut &[u8], mut visit: impl FnMut(Self)) -> io::Result<()> {
                match kind {
                    $($kind => visit(Self::$name { $($field: Field::get(column)?),* }),)*
                    _ => return Err(damaged("an event is of no known kind")),
                }
                Ok(())
            }
        }
    };
}

mpi::and_mpi_events!(events {
    1 Enter { site: u32 }
    2 Exit { outcome: Outcome }
    /// The call stands for this many polls that found nothing, which took `ticks` in all.
    3 Polls { count: u64, ticks: u64 }
    /// The lock or the like that the call waits for.
    4 Object { address: u64 }
    /// Ring records of this thread are missing from about here.
    13 Lost { records: u64 }
    /// The thread was sampled in this stack, and the sample stands for so many periods.
    14 Sample { frame: u32, periods: u64 }
    /// A reading for the thread's process.
    15 Gauge { gauge: Gauge, value: u64 }
    /// The file that the call works on.
    16 File { file: u32 }
    17 Moved { bytes: u64 }
    /// rexec has kept the thread from running for this long, up to now.
    18 Stall { ticks: u64 }
    /// The thread that had the mutex when the call began to wait for it.
    19 Holder { tid: u32 }
    /// The call gives a device work. The number is unique in the process.
    20 Launch { launch: u64 }
    /// The kernel that the call has launched.
    21 Kernel { name: u32 }
    /// Work starts on one of the process's streams. `detail` is its name, or else its bytes.
    /// `launch` is 0 if it is not known.
    22 Work { stream: u32, work: Work, detail: u64, ns: u64, launch: u64 }
    /// The program has given a counter a value. `bits` are those of an `f64`.
    23 Count { name: u32, bits: u64 }
});

impl Event {
    /// It happened beside the thread's calls, and is part of none.
    #[inline(always)]
    pub fn is_aside(self) -> bool {
        matches!(self, Self::Sample { .. } | Self::Gauge { .. } | Self::Stall { .. })
            || matches!(self, Self::Work { .. } | Self::Count { .. })
    }
}

pub struct Encoder {
    events: Vec<u8>,
    steps: Vec<u8>,
    thread: Option<u32>,
    time: u64,
    first_tick: u64,
    last_tick: u64,
}

impl Default for Encoder {
    fn default() -> Self {
        Self::reusing(Vec::new(), Vec::new())
    }
}

impl Encoder {
    fn reusing(mut events: Vec<u8>, mut steps: Vec<u8>) -> Self {
        events.clear();
        steps.clear();
        events.extend([0; 4]);
        Self { events, steps, thread: None, time: 0, first_tick: u64::MAX, last_tick: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, thread: u32, time: u64, event: Event) {
        if self.thread != Some(thread) || time < self.time {
            self.switch(thread, time);
        }
        let mut step = 0;
        if time != self.time {
            put_steps(&mut self.steps, [time - self.time]);
            self.time = time;
            step = STEP;
        }
        event.put(step, &mut self.events);
    }

    #[inline(never)]
    fn switch(&mut self, thread: u32, time: u64) {
        self.first_tick = self.first_tick.min(time);
        self.last_tick = self.last_tick.max(self.time);
        self.events.push(SWITCH);
        put_varint(&mut self.events, thread.into());
        put_varint(&mut self.steps, zigzag(time.wrapping_sub(self.time) as i64));
        (self.thread, self.time) = (Some(thread), time);
    }

    pub fn is_empty(&self) -> bool {
        self.thread.is_none()
    }

    /// The size of the block so far, before compression.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.events.len() + self.steps.len()
    }

    /// Packs the block and starts the next.
    pub fn take_block(&mut self, serial: u64, packer: &mut Packer) -> io::Result<Vec<u8>> {
        let length = self.events.len() as u32 - 4;
        self.events[..4].copy_from_slice(&length.to_le_bytes());
        let (first_tick, last_tick) = (self.first_tick, self.last_tick.max(self.time));
        let header = Header { kind: Kind::Events, serial, first_tick, last_tick };
        let block = packer.pack(header, &self.events, &self.steps);
        self.clear();
        block
    }

    pub fn clear(&mut self) {
        *self = Self::reusing(std::mem::take(&mut self.events), std::mem::take(&mut self.steps));
    }
}

/// Calls `visit` with the thread, the time and the event, for each event in `block`.
pub fn decode(block: &Block, mut visit: impl FnMut(u32, u64, Event)) -> io::Result<()> {
    let content = block.content(Kind::Events)?;
    let (mut events, mut steps) = content
        .split_first_chunk()
        .and_then(|(length, columns)| {
            columns.split_at_checked(u32::from_le_bytes(*length) as usize)
        })
        .ok_or_else(|| damaged("a block's columns overrun it"))?;
    let (mut thread, mut time) = (0, 0u64);
    while let Some(&kind) = events.split_off_first() {
        if kind == SWITCH {
            thread = get_varint(&mut events)? as u32;
            time = time.wrapping_add_signed(unzigzag(get_varint(&mut steps)?));
            continue;
        }
        if kind & STEP != 0 {
            time = time.wrapping_add(get_step(&mut steps)?);
        }
        Event::get(
            kind & !STEP,
            &mut events,
            #[inline(always)]
            |event| visit(thread, time, event),
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn any_event(random: &mut fastrand::Rng) -> Event {
        let mut number = || random.u64(..) >> random.u32(..64);
        let (a, b) = (number(), number());
        let channel = Channel {
            communicator: (number() % 3).wrapping_mul(a),
            peer: number() as i32,
            tag: number() as i32,
        };
        [
            Event::Enter { site: a as u32 },
            Event::Exit { outcome: Outcome::Unwound },
            Event::Polls { count: a, ticks: b },
            Event::Object { address: a },
            Event::Send { channel, bytes: a },
            Event::Post { pattern: channel },
            Event::Receive { age: a, channel, bytes: b },
            Event::Probe { channel, bytes: a },
            Event::Collective { channel, group: 3, sent: a, received: b },
            Event::Complete { age: a },
            Event::Unsend { age: a, channel },
            Event::Unpost { age: a },
            Event::Lost { records: a },
            Event::Sample { frame: a as u32, periods: b },
            Event::Gauge { gauge: Gauge::PageFaults, value: a },
            Event::File { file: a as u32 },
            Event::Moved { bytes: a },
            Event::Stall { ticks: a },
            Event::Holder { tid: a as u32 },
            Event::Launch { launch: a },
            Event::Kernel { name: a as u32 },
            Event::Work { stream: 2, work: Work::Fill, detail: a, ns: b, launch: a },
            Event::Count { name: a as u32, bits: b },
        ][random.usize(..23)]
    }

    #[test]
    fn a_phrase_reads_as_its_events() {
        let (enter, exit) =
            (Event::Enter { site: 300 }, Event::Exit { outcome: Outcome::Returned });
        let object = Event::Object { address: u64::MAX };
        let phrase = Phrase::new(&[enter, object], &[exit]).unwrap();
        let (mut encoder, mut expected, mut read) = (Encoder::default(), Vec::new(), Vec::new());
        for (start, end) in [(5, 5), (132, 260), (16_643, 33_027), (7, 8)] {
            encoder.push_phrase(1, start, end, &phrase);
            expected.extend([(1, start, enter), (1, start, object), (1, end, exit)]);
        }
        let mut room = Room::default();
        let (mut batch, mut time) = (Batch::new(&mut room), 20);
        for steps in [[0, 127], [128, 1], [SHORT_STEP - 1, 300]].into_iter().cycle() {
            if !batch.has_room() {
                break;
            }
            batch.push(steps, &phrase);
            let (start, end) = (time + steps[0], time + steps[0] + steps[1]);
            expected.extend([(1, start, enter), (1, start, object), (1, end, exit)]);
            time = end;
        }
        encoder.push_batch(1, [20, time], batch);
        let bytes = encoder.take_block(0, &mut Packer::new().unwrap()).unwrap();
        let block = Block::read(&mut bytes.as_slice()).unwrap().unwrap();
        decode(&block, |thread, time, event| read.push((thread, time, event))).unwrap();
        assert_eq!(read, expected);
    }

    #[test]
    fn events_come_back_as_written_block_after_block() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut encoder, mut packer) = (Encoder::default(), Packer::new().unwrap());
        for serial in 0..50 {
            let written: Vec<_> = (0..random.usize(1..300))
                .map(|_| {
                    (random.u32(..3), random.u64(..4) << random.u32(..62), any_event(&mut random))
                })
                .collect();
            written.iter().for_each(|&(thread, time, event)| encoder.push(thread, time, event));
            let bytes = encoder.take_block(serial, &mut packer).unwrap();
            let block = Block::read(&mut bytes.as_slice()).unwrap().unwrap();
            let mut read = Vec::new();
            decode(&block, |thread, time, event| read.push((thread, time, event))).unwrap();
            assert_eq!(read, written);
            let times = || written.iter().map(|(_, time, _)| *time);
            assert_eq!(Some(block.header.first_tick), times().min());
            assert_eq!(Some(block.header.last_tick), times().max());
        }
    }
}
