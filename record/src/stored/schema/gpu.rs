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
    /// Kernels that were launched, and of which the tracer had said nothing by the process's end.
    #[prost(uint64, tag = 60)]
    pub unreported: u64,
    /// The GPUs that the process or its tracer knows, used or not.
    #[prost(message, repeated, tag = 61)]
    pub cards: Vec<Card>,
}

/// A GPU as its host knows it, whatever number a process gives it.
#[derive(Clone, PartialEq, Message)]
pub struct Card {
    /// Whose it is.
    #[prost(enumeration = "Platform", tag = 1)]
    pub platform: i32,
    /// Its [`Device::number`], if that is known.
    #[prost(uint32, optional, tag = 2)]
    pub number: Option<u32>,
    /// Its PCI address. From the lowest bit: 3 for the function, 5 for the device, 8 for the bus,
    /// and then the domain.
    #[prost(uint64, tag = 3)]
    pub bus: u64,
    /// 16 bytes, or none. The MIG instances of one GPU differ only in this.
    #[prost(bytes, tag = 4)]
    pub uuid: Vec<u8>,
    /// The program could have used it.
    #[prost(bool, tag = 5)]
    pub is_visible: bool,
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
    /// Pages of unified memory move from the host.
    MigrationToDevice = 7,
    /// They move to the host.
    MigrationToHost = 8,
    /// They move between devices.
    MigrationBetweenDevices = 9,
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
    /// The vendor's number, or one of the constants.
    #[prost(uint32, tag = 3)]
    pub number: u32,
    /// One for each kernel, and for each other kind of work.
    #[prost(message, repeated, tag = 4)]
    pub totals: Vec<WorkTotal>,
    /// Its device's [`Card::bus`], if that is known.
    #[prost(uint64, optional, tag = 60)]
    pub bus: Option<u64>,
}

impl Stream {
    /// Stands for a device's further streams, once the process has used very many.
    pub const OTHERS: u32 = u32::MAX;
    /// Holds a device's migrations of unified memory.
    pub const MIGRATIONS: u32 = u32::MAX - 1;
    /// Holds the copies for which the tracer names no stream.
    pub const COPY_ENGINES: u32 = u32::MAX - 2;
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

/// The *tracer* is CUPTI, rocprofiler-sdk or ROCTracer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum Cause {
    /// The driver could not be loaded.
    NoDriver = 0,
    /// The tracer was not found.
    NoTracer = 1,
    /// The code is the driver's CUDA version, or rocprofiler-sdk's own.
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
#[derive(Clone, PartialEq, Message)]
pub struct NcclComm {
    /// The same for all members; 0 if that is not known.
    #[prost(fixed64, tag = 1)]
    pub id: u64,
    /// How many collectives the process has started on it.
    #[prost(uint64, tag = 2)]
    pub collectives: u64,
    /// The process's number for its device. A process may be a member once for each.
    #[prost(uint32, optional, tag = 60)]
    pub device: Option<u32>,
    /// The `id` that it has for the members that joined by `ncclCommGrow`, or 0.
    #[prost(fixed64, tag = 61)]
    pub alias: u64,
    /// Its latest collectives, oldest first.
    #[prost(message, repeated, tag = 62)]
    pub recent: Vec<NcclSeries>,
}

/// What a call of NCCL's or RCCL's does, whichever of its names it is made by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
pub enum NcclOperation {
    /// A send, a receive or a put.
    PointToPoint = 0,
    /// `ncclAllReduce`.
    AllReduce = 1,
    /// `ncclBroadcast`.
    Broadcast = 2,
    /// `ncclReduce`.
    Reduce = 3,
    /// `ncclReduceScatter`.
    ReduceScatter = 4,
    /// `ncclAllGather`.
    AllGather = 5,
    /// `ncclAlltoAll`.
    AllToAll = 6,
    /// `ncclGather`.
    Gather = 7,
    /// `ncclScatter`.
    Scatter = 8,
}

/// Each `ncclDataType_t`'s name and bytes. Later ones are taken to have one byte.
pub const NCCL_TYPES: [(&str, u64); 12] = [
    ("int8", 1),
    ("uint8", 1),
    ("int32", 4),
    ("uint32", 4),
    ("int64", 8),
    ("uint64", 8),
    ("float16", 2),
    ("float32", 4),
    ("float64", 8),
    ("bfloat16", 2),
    ("float8e4m3", 1),
    ("float8e5m2", 1),
];
/// Each `ncclRedOp_t`'s name. The last stands for all that a program defines.
pub const NCCL_REDUCTIONS: [&str; 6] = ["sum", "prod", "max", "min", "avg", "its own reduction"];

/// What all members must pass alike to a collective. An argument that it lacks is 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct NcclSignature {
    /// Which collective it is.
    #[prost(enumeration = "NcclOperation", tag = 1)]
    pub operation: i32,
    /// Of elements.
    #[prost(uint64, tag = 2)]
    pub count: u64,
    /// An `ncclDataType_t`.
    #[prost(uint32, tag = 3)]
    pub datatype: u32,
    /// An `ncclRedOp_t`, or 5 for any that the program has defined.
    #[prost(uint32, tag = 4)]
    pub reduction: u32,
    /// As the communicator numbers it.
    #[prost(uint32, tag = 5)]
    pub root: u32,
}

/// Consecutive collectives of a communicator that are alike.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct NcclSeries {
    /// The first one's [`Exchange::ordinal`].
    #[prost(uint64, tag = 1)]
    pub first: u64,
    /// The last one's.
    #[prost(uint64, tag = 2)]
    pub last: u64,
    /// Their call's. Absent if they began during a pause.
    #[prost(uint32, optional, tag = 3)]
    pub site: Option<u32>,
    /// Their arguments.
    #[prost(message, required, tag = 4)]
    pub signature: NcclSignature,
}

/// What it means that an [`Exchange`] has not been seen to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum Evidence {
    /// Its kernel has been launched and has no times, and all earlier kernels have theirs.
    KernelRuns = 0,
    /// Other work has no times either, and may be all that it waits for.
    BehindWork = 1,
    /// Nothing: no launch is known whose times would tell of its end.
    Unwatched = 2,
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
    /// How much its being here says.
    #[prost(enumeration = "Evidence", tag = 60)]
    pub evidence: i32,
}
