//! What calls used apart from time: counters, files and the heap.

use prost::{Enumeration, Message};

use super::Sizes;

/// A counter that is read with each call.
#[derive(Clone, PartialEq, Message)]
pub struct Metric {
    /// As profiles show it.
    #[prost(string, tag = 1)]
    pub name: String,
    /// It counts nanoseconds.
    #[prost(bool, tag = 2)]
    pub is_time: bool,
}

/// Exclusive of inner calls.
#[derive(Clone, PartialEq, Message)]
pub struct Usage {
    /// For each of [`super::Launch::metrics`]; 0 where it is missing.
    #[prost(uint64, repeated, tag = 1)]
    pub counts: Vec<u64>,
    /// One for each file and movement.
    #[prost(message, repeated, tag = 2)]
    pub files: Vec<FileUsage>,
    /// Present only if every allocation was recorded.
    #[prost(message, optional, tag = 3)]
    pub heap: Option<HeapUsage>,
}

/// What an I/O call does with data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Movement {
    /// The call moves no data, or failed.
    Neither = 0,
    /// It reads.
    Read = 1,
    /// It writes.
    Written = 2,
}

/// The calls of one path that have done one thing with one file.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct FileUsage {
    /// An index into [`super::Checkpoint::files`].
    #[prost(uint32, tag = 1)]
    pub file: u32,
    /// What they did.
    #[prost(enumeration = "Movement", tag = 2)]
    pub movement: i32,
    /// Their lengths.
    #[prost(message, required, tag = 3)]
    pub ticks: Sizes,
    /// What they moved.
    #[prost(message, required, tag = 4)]
    pub bytes: Sizes,
    /// Each call's bytes in [`Self::RATE_TICKS`].
    #[prost(message, required, tag = 5)]
    pub rates: Sizes,
}

impl FileUsage {
    /// The unit of time for `rates`.
    pub const RATE_TICKS: u64 = 1 << 20;
}

/// In the bytes that were asked for. Levels are the whole process's.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct HeapUsage {
    /// The sizes of allocations.
    #[prost(message, required, tag = 1)]
    pub allocated: Sizes,
    /// The sizes of freed blocks.
    #[prost(message, required, tag = 2)]
    pub freed: Sizes,
    /// The level after each of those.
    #[prost(message, required, tag = 3)]
    pub level: Sizes,
    /// The level as each call was entered.
    #[prost(message, required, tag = 4)]
    pub at_entry: Sizes,
    /// The level as each call was left.
    #[prost(message, required, tag = 5)]
    pub at_exit: Sizes,
    /// From entry to exit.
    #[prost(message, required, tag = 6)]
    pub increase: Sizes,
    /// From entry to exit.
    #[prost(message, required, tag = 7)]
    pub decrease: Sizes,
}

/// What the kernel's scheduler has counted for a thread, up to `read_at`.
#[derive(Clone, PartialEq, Message)]
pub struct Scheduling {
    /// The tick of the last reading.
    #[prost(uint64, tag = 1)]
    pub read_at: u64,
    /// On a CPU.
    #[prost(uint64, tag = 2)]
    pub running_ns: u64,
    /// Ready to run, while its CPU ran something else.
    #[prost(uint64, tag = 3)]
    pub queued_ns: u64,
    /// Those that it may run on, such as `0,4-7`.
    #[prost(string, tag = 4)]
    pub cpus: String,
}

/// A quantity of a whole process that the timeline follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Gauge {
    /// Usable bytes.
    Heap = 0,
    /// The resident set.
    ResidentBytes = 1,
    /// These three are running totals.
    CpuNs = 2,
    /// Voluntary or not.
    ContextSwitches = 3,
    /// Minor and major.
    PageFaults = 4,
    /// Allocated on all devices.
    DeviceBytes = 5,
}
