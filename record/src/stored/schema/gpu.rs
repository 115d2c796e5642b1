//! What a process's devices did. Kernels are named by their place in [`super::Checkpoint::names`].

use prost::{Enumeration, Message};

use super::Sizes;
pub use crate::sources::Platform;

/// One process's devices.
#[derive(Clone, PartialEq, Message)]
pub struct Gpu {
    /// In the order of their first work.
    #[prost(message, repeated, tag = 1)]
    pub streams: Vec<Stream>,
    /// Those that had work.
    #[prost(message, repeated, tag = 2)]
    pub devices: Vec<Device>,
    /// Why times are lacking, if they are.
    #[prost(message, repeated, tag = 3)]
    pub troubles: Vec<Trouble>,
    /// The most that was allocated on all devices together.
    #[prost(uint64, tag = 4)]
    pub peak_bytes: u64,
    /// Work that the vendor's library dropped, or gave no times for.
    #[prost(uint64, tag = 5)]
    pub untimed: u64,
    /// NCCL's and RCCL's communicators.
    #[prost(message, repeated, tag = 6)]
    pub communicators: Vec<NcclComm>,
    /// Oldest first. Of many, the middle is left out.
    #[prost(message, repeated, tag = 7)]
    pub unfinished: Vec<Exchange>,
    /// When an exchange last began, or work was last seen to end.
    #[prost(uint64, tag = 8)]
    pub last_progress: u64,
    /// The process's command line.
    #[prost(string, repeated, tag = 9)]
    pub arguments: Vec<String>,
}

/// What a stream does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
pub enum Work {
    /// Runs a kernel.
    Kernel = 0,
    /// From the host.
    CopyToDevice = 1,
    /// From a device.
    CopyToHost = 2,
    /// Within one device.
    CopyOnDevice = 3,
    /// Between devices, or within the host.
    OtherCopy = 4,
    /// Sets memory to a value.
    Fill = 5,
    /// No work, but a range of [`Platform::Ranges`].
    Range = 6,
}

impl Work {
    /// The others have bytes instead.
    pub fn is_named(self) -> bool {
        matches!(self, Self::Kernel | Self::Range)
    }
}

/// A stream or a queue, with its totals.
#[derive(Clone, PartialEq, Message)]
pub struct Stream {
    /// Whose it is.
    #[prost(enumeration = "Platform", tag = 1)]
    pub platform: i32,
    /// Its [`Device::number`].
    #[prost(uint32, tag = 2)]
    pub device: u32,
    /// The vendor's number, or [`Self::OTHERS`].
    #[prost(uint32, tag = 3)]
    pub number: u32,
    /// One for each kernel, and for each other kind of work.
    #[prost(message, repeated, tag = 4)]
    pub totals: Vec<WorkTotal>,
}

impl Stream {
    /// Stands for a device's further streams, once the process has used very many.
    pub const OTHERS: u32 = u32::MAX;
}

/// All work of one kind and name on one stream.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct WorkTotal {
    /// The kind.
    #[prost(enumeration = "Work", tag = 1)]
    pub work: i32,
    /// Means something if the kind is named.
    #[prost(uint32, tag = 2)]
    pub name: u32,
    /// By the device's own clock.
    #[prost(message, required, tag = 3)]
    pub ns: Sizes,
    /// For copies and fills.
    #[prost(message, required, tag = 4)]
    pub bytes: Sizes,
}

/// One device, as one process has used it.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Device {
    /// Whose it is.
    #[prost(enumeration = "Platform", tag = 1)]
    pub platform: i32,
    /// The platform's number for it, in this process.
    #[prost(uint32, tag = 2)]
    pub number: u32,
    /// The start of its first work, and the end of its last.
    #[prost(uint64, tag = 3)]
    pub first: u64,
    /// See `first`.
    #[prost(uint64, tag = 4)]
    pub last: u64,
    /// The time in which any of its streams had work.
    #[prost(uint64, tag = 5)]
    pub busy_ticks: u64,
}

/// Why device times are lacking.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Trouble {
    /// Whose times are lacking.
    #[prost(enumeration = "Platform", tag = 1)]
    pub platform: i32,
    /// Why.
    #[prost(enumeration = "Cause", tag = 2)]
    pub cause: i32,
    /// As the cause says.
    #[prost(sint32, tag = 3)]
    pub code: i32,
}

/// The *tracer* is CUPTI or ROCTracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum Cause {
    /// The driver could not be loaded.
    NoDriver = 0,
    /// The tracer was not found.
    NoTracer = 1,
    /// The code is the driver's CUDA version.
    TracerTooNew = 2,
    /// The code is the tracer's error.
    TracerRefused = 3,
    /// Another tool had the tracer first.
    OtherTool = 4,
    /// The program began to use the tracer, and got it.
    HandedOver = 5,
    /// The driver never called rexec.
    NotInjected = 6,
}

/// A communicator of NCCL's or RCCL's.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct NcclComm {
    /// The same for all members; 0 if that is not known.
    #[prost(fixed64, tag = 1)]
    pub id: u64,
    /// How many collectives the process has started on it.
    #[prost(uint64, tag = 2)]
    pub collectives: u64,
}

/// A call of NCCL's or RCCL's whose work has not been seen to end.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Exchange {
    /// The call's.
    #[prost(uint32, tag = 1)]
    pub site: u32,
    /// When the call was made.
    #[prost(uint64, tag = 2)]
    pub since: u64,
    /// Its count times its type's size.
    #[prost(uint64, tag = 3)]
    pub bytes: u64,
    /// Its [`NcclComm::id`].
    #[prost(fixed64, tag = 4)]
    pub team: u64,
    /// Its place among the team's collectives, from 1; 0 for a send or a receive.
    #[prost(uint64, tag = 5)]
    pub ordinal: u64,
    /// Of a send or a receive, as the team numbers it.
    #[prost(uint32, optional, tag = 6)]
    pub peer: Option<u32>,
}
