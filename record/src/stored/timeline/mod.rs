//! The events in a timeline block.
//!
//! One stream holds all threads of a collector. Each thread's events, async ones apart, are in time
//! order, and within a process causes come before their effects.
//!
//! A block's content is the lengths of the first two columns (4 bytes each, little-endian), and then
//! three columns: the *events*, the *sizes* of messages, and the time *steps*. Without the other two,
//! the events repeat exactly and compress to almost nothing.
//!
//! An event is a kind byte, a byte with the length of its fields, and then those, in the order
//! declared in [`Event`]: see `fields.rs`. If the kind's top bit is set, the time first moves on by
//! the next step, which is a varint. A `Send` and a `Receive` take the next size, which is one too.
//! A reader skips kinds and trailing fields that it does not know.
//!
//! Each `Send`, `Post` and `Collective` is an *operation* and takes the collector's next number.
//! Later events name one by its *age*: 0 for the latest.
//!
//! In version 2, events have no lengths, and a size is the last field and has no column.
//!
//! Kind 0 is no event but switches thread: its field is the thread, and it always takes a step,
//! which is signed. Every block starts with one, from time 0. Kind 127 only takes a step.

mod encoder;
mod fields;

use std::io;

use prost::bytes::Buf;

pub use self::encoder::{Encoder, MAX_RUN_BYTES, Run};
use self::fields::{Field, Reader, Writer, take_varint, unzigzag};
use super::block::{Block, Kind, damaged};
use super::schema::{Blocker, Channel, Gauge, Outcome, ShortText, Work};

/// A wildcard for a peer or a tag; also "no root".
pub const ANY: i32 = -1;
/// A peer outside this job's world, or in a communicator that rexec did not see made.
pub const UNKNOWN: i32 = -2;

const SWITCH: u8 = 0;
const NOTHING: u8 = 0x7f;
const STEP: u8 = 0x80;

macro_rules! events {
    ($($(#[$doc:meta])+ $kind:literal $name:ident {
        $($field:ident: $type:ty),* $(; $size:ident)?
    })*) => {
        /// All but `Enter`, `Lost` and the async ones are about the thread's innermost open call.
        #[derive(Clone, Copy, Debug, PartialEq)]
        #[allow(missing_docs, reason = "each event's comment describes its fields")]
        pub enum Event {
            $($(#[$doc])* $name { $($field: $type),* $(, $size: u64)? },)*
        }

        impl Event {
            #[inline(always)]
            fn kind(self) -> u8 {
                match self {
                    $(Self::$name { .. } => $kind,)*
                }
            }

            #[inline(always)]
            fn size(self) -> Option<u64> {
                match self {
                    $(Self::$name { $($size,)? .. } => None$(.or(Some($size)))?,)*
                }
            }

            #[inline(always)]
            fn put_fields(self, fields: &mut Writer) {
                match self {
                    $(Self::$name { $($field,)* .. } => { $($field.put(fields);)* })*
                }
            }

            /// Each kind has a call of its own, so a visitor that is inlined need not ask again.
            #[inline(always)]
            fn get<const VERSION: u16>(
                kind: u8,
                fields: &mut Reader,
                mut visit: impl FnMut(Self),
            ) -> io::Result<()> {
                match kind {
                    $($kind => visit(Self::$name {
                        $($field: Field::get::<VERSION>(fields)?,)*
                        $($size: fields.size::<VERSION>()?)?
                    }),)*
                    _ if VERSION > 2 => {}
                    _ => return Err(damaged("an event is of no known kind")),
                }
                Ok(())
            }
        }
    };
}

events! {
    /// A call begins.
    1 Enter { site: u32 }
    /// The innermost call ends.
    2 Exit { outcome: Outcome }
    /// The call stands for this many, which took `ticks` in all: polls that found nothing, or calls
    /// that were counted without being timed.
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
    /// The bytes that the call has read or written.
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
    /// Opens the file of long calls, which has all that took at least so long.
    24 LongCalls { min_ticks: u64 }
    /// The call was made from this stack. It also stands for `others` ticks of calls without one.
    25 Callers { frame: u32, others: u64 }
    /// The thread was blocked in this stack up to now. Of short stays, one stands for several.
    30 Blocked { frame: u32, blocker: Blocker, ns: u64 }

    // Inside MPI calls.
    /// A send starts.
    5 Send { channel: Channel; bytes }
    /// A receive is posted. The channel may hold wildcards.
    6 Post { pattern: Channel }
    /// The receive of that age has got a message.
    7 Receive { age: u64, channel: Channel; bytes }
    /// A probe found this message, and left it.
    8 Probe { channel: Channel, bytes: u64 }
    /// The bytes are all that this rank's buffers give and get. The channel's peer is the root.
    9 Collective { channel: Channel, group: u32, sent: u64, received: u64 }
    /// A non-blocking send or collective is complete. Among the long calls, which have no ages,
    /// that operation follows.
    10 Complete { age: u64 }
    /// A send failed or was cancelled: there is no message.
    11 Unsend { age: u64, channel: Channel }
    /// A receive failed or was cancelled.
    12 Unpost { age: u64 }
    /// The next event is from a call made during a pause. It only keeps the numbering right, and
    /// its time is rough.
    64 Paused {}
    /// What the call's neighbourhood collective sends to one peer.
    65 Neighbour { peer: i32, bytes: u64 }
    /// A one-sided call. The channel's communicator is the window.
    66 Access { channel: Channel, put: u64, got: u64 }
    /// The bytes that an MPI-IO call has moved.
    67 FileData { read: u64, written: u64 }
    /// The next operation is the `ordinal`-th on its channel or communicator, counting from 1. Only
    /// the file of long calls has it.
    68 Ordinal { ordinal: u64 }
    /// A libfabric call has started a transfer. A receive's bytes are its buffer's.
    69 Fabric { provider: ShortText, bytes: u64 }
    /// So many operations of paused calls have got numbers, but no events. The next header has
    /// their counts.
    70 Skipped { operations: u64 }
}

impl Event {
    /// It gives an operation the next number.
    #[inline(always)]
    pub fn starts_operation(self) -> bool {
        matches!(self, Self::Send { .. } | Self::Post { .. } | Self::Collective { .. })
    }

    /// It happened beside the thread's calls, and is part of none.
    #[inline(always)]
    pub fn is_async(self) -> bool {
        matches!(self, Self::Sample { .. } | Self::Gauge { .. } | Self::Stall { .. })
            || matches!(self, Self::Work { .. } | Self::Count { .. } | Self::Blocked { .. })
    }
}

/// It has no branch on the length of a usual step, which is noise.
#[inline(always)]
fn take_step(column: &mut &[u8]) -> io::Result<u64> {
    match **column {
        [low, high, ..] if low & high < 0x80 => {
            let is_long = low >> 7;
            *column = &column[1 + usize::from(is_long)..];
            Ok(u64::from(low & 0x7f) | u64::from(high * is_long) << 7)
        }
        _ => take_varint(column),
    }
}

/// Calls `visit` with the thread, the time and the event, for each event in `block`.
pub fn decode(block: &Block, visit: impl FnMut(u32, u64, Event)) -> io::Result<()> {
    let content = block.content(Kind::Events)?;
    // Visitors are large, and inlined for one version only.
    decode_content::<3>(&if block.version == 2 { upgrade(&content)? } else { content }, visit)
}

/// The same events, as the present version has them.
fn upgrade(content: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = Encoder::default();
    decode_content::<2>(content, |thread, time, event| encoder.push(thread, time, event))?;
    Ok(encoder.columns().concat())
}

/// The events and the sizes, and then the steps.
fn split_columns<const VERSION: u16>(mut content: &[u8]) -> Option<([&[u8]; 2], &[u8])> {
    let mut length = || Some(content.try_get_u32_le().ok()? as usize);
    let (events, sizes) = (length()?, if VERSION > 2 { length()? } else { 0 });
    Some(([content.split_off(..events)?, content.split_off(..sizes)?], content))
}

#[inline(always)]
fn decode_content<const VERSION: u16>(
    content: &[u8],
    mut visit: impl FnMut(u32, u64, Event),
) -> io::Result<()> {
    let ([mut events, sizes], mut steps) =
        split_columns::<VERSION>(content).ok_or_else(|| damaged("a block's columns overrun it"))?;
    let (mut thread, mut time, mut fields) = (0, 0u64, Reader { bytes: &[], sizes, last_tag: 0 });
    while let Some(&kind) = events.split_off_first() {
        fields.bytes = events;
        if VERSION > 2 {
            (fields.bytes, events) = (events.split_first())
                .and_then(|(length, rest)| rest.split_at_checked((*length).into()))
                .ok_or_else(|| damaged("an event is cut off"))?;
        }
        if kind == SWITCH {
            thread = u32::get::<VERSION>(&mut fields)?;
            time = time.wrapping_add_signed(unzigzag(take_step(&mut steps)?));
        } else {
            if kind & STEP != 0 {
                time = time.wrapping_add(take_step(&mut steps)?);
            }
            Event::get::<VERSION>(
                kind & !STEP,
                &mut fields,
                #[inline(always)]
                |event| visit(thread, time, event),
            )?;
        }
        if VERSION == 2 {
            events = fields.bytes;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored::block::Packer;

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
    fn a_later_releases_kinds_and_fields_are_skipped() {
        let switch = [SWITCH, 1, 7];
        let (new_kind, longer_enter, shorter_exit) =
            ([99 | STEP, 3, 1, 2, 3], [1 | STEP, 2, 5, 9], [2, 0]);
        let events = [&switch[..], &new_kind, &longer_enter, &shorter_exit].concat();
        let content =
            [&(events.len() as u32).to_le_bytes()[..], &[0; 4], &events, &[20, 1, 2]].concat();
        let mut read = Vec::new();
        decode_content::<3>(&content, |thread, time, event| read.push((thread, time, event)))
            .unwrap();
        let exit = Event::Exit { outcome: Outcome::Returned };
        assert_eq!(read, [(7, 13, Event::Enter { site: 5 }), (7, 13, exit)]);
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
