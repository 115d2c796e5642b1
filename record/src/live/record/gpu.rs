//! The records about devices, and the ranges that a program names.

use super::Word;
use crate::stored::schema::{Cause, Platform, Work};

/// A stream or a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StreamId {
    pub platform: Platform,
    pub device: u16,
    pub number: u32,
}

/// Stands for a name, in all processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameKey(pub u64);

impl NameKey {
    /// Never 0, so that it can serve as a handle.
    pub fn of(name: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name).max(1))
    }
}

words! {
    NameKey: |value| value.0, |word| NameKey(word);
    Platform: |value| value as u64, |word| Platform::try_from(word as i32).unwrap_or_default();
    Work: |value| value as u64, |word| Work::try_from(word as i32).unwrap_or_default();
    Cause: |value| value as u64, |word| Cause::try_from(word as i32).unwrap_or_default();
    StreamId:
        |value| value.platform.pack() << 48 | u64::from(value.device) << 32 | value.number.pack(),
        |word| StreamId {
            platform: Word::unpack(word >> 48),
            device: (word >> 32) as u16,
            number: word as u32,
        };
}

macro_rules! and_gpu_records { ($consumer:ident { $($others:tt)* }) => { mpi::and_mpi_records!($consumer {
    $($others)*
    /// The text so far is the name that has this key.
    Name { key: NameKey, is_range: bool }

    /// A range that any thread may end.
    RangeStart { id: u64, name: NameKey }
    RangeEnd { id: u64 }

    /// Whatever the call gives a device to do will come with this number.
    Launch { platform: Platform, launch: u64 }
    /// The kernel that the call has launched.
    Kernel { name: NameKey }
    /// What the platform's clock reads as this is stamped.
    DeviceClock { platform: Platform, ns: u64 }
    /// Work that has ended, by that clock. `detail` is the key of its name, or else its bytes.
    Worked { stream: StreamId, work: Work, detail: u64, launch: u64, start: u64, end: u64 }
    /// OpenCL work, stamped as its call began.
    Planned { stream: StreamId, work: Work, detail: u64, launch: u64 }
    /// Its times, by the device's own clock. `end` is 0 if it has none.
    Timed { launch: u64, queued: u64, start: u64, end: u64 }
    /// Its call has failed.
    Unplanned { launch: u64 }
    Untimed { count: u64 }
    /// The call has waited for all work of a stream, given by its handle, or else of the device.
    Synchronized { stream: Option<u64> }
    /// No bytes for a block that is freed. `ns` is by the platform's clock, or 0 for now.
    DeviceBlock { platform: Platform, address: u64, bytes: u64, ns: u64 }
    GpuTrouble { platform: Platform, cause: Cause, code: i32 }

    /// A communicator of NCCL's. All members have the same `seed`, which is 0 if it is unknown.
    NcclCommMade { handle: u64, seed: u64 }
    NcclCommSplit { parent: u64, handle: u64, colour: i32 }
    NcclCommEnded { handle: u64 }
    /// The call starts a collective or, with a peer, a send or a receive.
    Exchanged { team: u64, stream: u64, bytes: u64, peer: Option<u64> }
}); } }
pub(super) use and_gpu_records;
