//! A run's files as a [`Job`]: a [`RankRecording`] for each collector, with its [`Process`]es and
//! their [`Thread`]s.
//!
//! This is the only module that reads the stored format. It checks what it reads, and hides how it
//! was stored: checkpoints, retired blocks, segments, the index and older versions. Small records
//! that mean the same on disk and in memory are re-exported as they are.
//!
//! Times here are *ticks* of a collector's clock, which its [`Timebase`] turns into nanoseconds.

mod checkpoint;
pub mod devices;
mod ending;
pub mod find;
pub(crate) mod frames;
mod index;
mod job;
pub mod names;
mod pauses;
mod process;
mod rank;
mod rough_clocks;
pub mod stacks;
pub mod symbols;
pub mod tau;
mod timebase;
pub(crate) mod timeline;
mod unseen_mpi;
mod warnings;

pub use rexec_record::sources::{Action, Category, Collective, Mode, Platform, SliceKind, Source};
pub use rexec_record::stored::schema::{
    Activity, Annotations, BlockedTotal, Blocker, CallerTotal, Cause, Channel, ClassEvent,
    ClassTotal, ClockInfo, Code, Context, Counter, Cpus, Degradation, Device, Exchange, ExitKind,
    FileUsage, Gauge, Group, HeapUsage, Imbalance, Instrumented, KeyValue, Launch, MessageCounts,
    Metric, Movement, MpiLibrary, OpenCall, Operation, Origin, Outcome, Path, RankRange,
    Scheduling, ShortText, Sizes, StackTotal, Stream, Tally, Traffic, Transfer, Trouble, Usage,
    Work, WorkTotal,
};
pub use rexec_record::stored::schema::{
    Card, Evidence, NCCL_REDUCTIONS, NCCL_TYPES, NcclComm, NcclOperation, NcclSeries, NcclSignature,
};
pub use rexec_record::stored::schema::{Growth, HandleCount, Handles, Holder, KernelCounts};
pub use rexec_record::stored::timeline::ANY;
pub use rexec_record::stored::{INDEX_FILE, SYMBOLS_FILE, WRAP_UP_FILE};

pub use self::index::{Index, pack_wrap_up, wrap_up_ns};
pub use self::job::{ALL_TIME, Alignment, Job, Ranks};
pub use self::process::{Process, Thread};
pub use self::rank::{RankRecording, Site};
pub use self::timebase::Timebase;
