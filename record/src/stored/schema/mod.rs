//! The parts of a recording that are protobuf messages.
//!
//! Times are ticks of the collector's [`ClockInfo`]. Peers are ranks in `MPI_COMM_WORLD`.
//! Processes, threads, modules, sites, groups, frames and files are numbered from 0 by each collector.

mod code;
mod gpu;
mod index;
mod live_state;
mod mpi;
mod own;
mod resources;
mod segment;
mod stacks;
mod usage;
mod wall_time;

use prost::{Enumeration, Message};

pub use self::code::*;
pub use self::gpu::*;
pub use self::index::*;
pub use self::live_state::*;
pub use self::mpi::*;
pub use self::own::*;
pub use self::resources::*;
pub use self::segment::*;
pub use self::stacks::*;
pub use self::usage::*;
pub use self::wall_time::*;

/// Everything but the timeline, as of one instant.
#[derive(Clone, PartialEq, Message)]
pub struct Checkpoint {
    /// How the rank was started.
    #[prost(message, required, tag = 1)]
    pub launch: Launch,
    /// How ticks become time.
    #[prost(message, required, tag = 2)]
    pub clock: ClockInfo,
    /// The program has ended, and no checkpoint follows.
    #[prost(bool, tag = 3)]
    pub last: bool,
    /// What [`Code::module`] indexes.
    #[prost(message, repeated, tag = 4)]
    pub modules: Vec<Module>,
    /// What paths and events index.
    #[prost(message, repeated, tag = 5)]
    pub sites: Vec<Site>,
    /// The members of communicators.
    #[prost(message, repeated, tag = 6)]
    pub groups: Vec<Group>,
    /// Those that are not in the `retired` file.
    #[prost(message, repeated, tag = 7)]
    pub processes: Vec<Process>,
    /// Those that are not in the `retired` file.
    #[prost(message, repeated, tag = 8)]
    pub threads: Vec<Thread>,
    /// How much of the `retired` file counts.
    #[prost(uint64, tag = 9)]
    pub retired_bytes: u64,
    /// Timeline blocks count if their serial number is lower.
    #[prost(uint64, tag = 10)]
    pub timeline_blocks: u64,
    /// Calls by threads that could get no ring. They are in no total.
    #[prost(uint64, tag = 11)]
    pub unrecorded_calls: u64,
    /// Those that come after the ones in the `retired` file.
    #[prost(message, required, tag = 12)]
    pub stacks: Stacks,
    /// The names of the files that calls worked on, as they were opened.
    #[prost(bytes = "vec", repeated, tag = 13)]
    pub files: Vec<Vec<u8>>,
    /// The first error in writing this recording, or empty.
    #[prost(string, tag = 14)]
    pub disk_error: String,
    /// Of kernels, which may be mangled, and of ranges and counters.
    #[prost(string, repeated, tag = 15)]
    pub names: Vec<String>,
    /// Present if functions were chosen.
    #[prost(message, optional, boxed, tag = 16)]
    pub instrumented: Option<Box<Instrumented>>,
    /// Absent in version 2.
    #[prost(message, optional, tag = 17)]
    pub overhead: Option<Overhead>,
    /// Those that are not in the `retired` file.
    #[prost(message, repeated, tag = 18)]
    pub withdrawn: Vec<Withdrawn>,
    /// The ticks at which the collector paused all its processes and resumed them, in turn. A rank
    /// that starts paused has the clock's first anchor here.
    #[prost(uint64, repeated, tag = 19)]
    pub pauses: Vec<u64>,
    /// Absent if the rank ended within moments.
    #[prost(message, optional, boxed, tag = 40)]
    pub cpus: Option<Box<Cpus>>,
}

/// What recording has cost so far.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Overhead {
    /// The collector's CPU time.
    #[prost(uint64, tag = 1)]
    pub collector_ns: u64,
    /// How many CPUs the rank has, if the collector has just the same. Otherwise 0.
    #[prost(uint32, tag = 2)]
    pub shared_cpus: u32,
    /// What reading the clock costs on this host.
    #[prost(double, tag = 3)]
    pub clock_read_ns: f64,
}

/// What can change no more, moved out of the checkpoint to keep it small.
#[derive(Clone, PartialEq, Message)]
pub struct Retired {
    /// Those that have ended.
    #[prost(message, repeated, tag = 1)]
    pub processes: Vec<Process>,
    /// Those that have ended.
    #[prost(message, repeated, tag = 2)]
    pub threads: Vec<Thread>,
    /// Frames and totals since the last such block.
    #[prost(message, required, tag = 3)]
    pub stacks: Stacks,
    /// Operations that have failed since the last such block.
    #[prost(message, repeated, tag = 4)]
    pub withdrawn: Vec<Withdrawn>,
}

/// How one rank was started.
#[derive(Clone, PartialEq, Message)]
pub struct Launch {
    /// As the launcher has told it.
    #[prost(uint32, tag = 1)]
    pub rank: u32,
    /// The job's number of ranks, as the launcher or else MPI has told it.
    #[prost(uint32, optional, tag = 2)]
    pub size: Option<u32>,
    /// The host's name.
    #[prost(string, tag = 3)]
    pub host: String,
    /// False if only totals were kept.
    #[prost(bool, tag = 4)]
    pub traced: bool,
    /// About the machine and the launch, under TAU's keys where it has one.
    #[prost(message, repeated, tag = 5)]
    pub metadata: Vec<KeyValue>,
    /// The local time zone's distance from UTC.
    #[prost(sint32, tag = 6)]
    pub utc_offset_seconds: i32,
    /// The process that rexec became.
    #[prost(uint32, tag = 7)]
    pub pid: u32,
    /// What [`Usage::counts`] count.
    #[prost(message, repeated, tag = 8)]
    pub metrics: Vec<Metric>,
    /// Every allocation was recorded, and not only a sample.
    #[prost(bool, tag = 9)]
    pub every_allocation: bool,
    /// Those that were given, in whatever way, under their flags' names.
    #[prost(message, repeated, tag = 10)]
    pub settings: Vec<KeyValue>,
    /// Where the profiles were to go.
    #[prost(bytes = "vec", tag = 11)]
    pub profile_folder: Vec<u8>,
    /// Where the trace was to go.
    #[prost(bytes = "vec", tag = 12)]
    pub trace_folder: Vec<u8>,
    /// Where the recording was made.
    #[prost(bytes = "vec", tag = 13)]
    pub run_folder: Vec<u8>,
    /// Only in version 2, in place of [`Checkpoint::pauses`].
    #[prost(message, optional, tag = 14)]
    pub window: Option<Window>,
    /// Where this rank's profiles were to go, if each rank has a folder of its own.
    #[prost(bytes = "vec", tag = 15)]
    pub own_profile_folder: Vec<u8>,
    /// The library calls that a select file keeps out of the profiles.
    #[prost(string, repeated, tag = 16)]
    pub excluded_calls: Vec<String>,
    /// Where on its host the timeline was kept until the end, if not in the recording.
    #[prost(bytes = "vec", tag = 17)]
    pub spool_folder: Vec<u8>,
    /// Present if it could be measured.
    #[prost(message, optional, tag = 18)]
    pub file_clock: Option<FileClock>,
    /// Present if `MPI_Comm_spawn` has started it. `rank` and `size` then count the earlier ranks too.
    #[prost(message, optional, tag = 19)]
    pub spawn: Option<Spawn>,
}

/// How far the clock that stamps the recording's files was ahead of the host's wall clock.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct FileClock {
    /// Negative if it was behind.
    #[prost(sint64, tag = 1)]
    pub ahead_ns: i64,
    /// How far that may be off.
    #[prost(uint64, tag = 2)]
    pub uncertainty_ns: u64,
}

impl Launch {
    /// The time between its checkpoints.
    pub fn checkpoint_seconds(&self) -> u32 {
        checkpoint_seconds(self.size.unwrap_or(1))
    }
}

/// Between checkpoints, in a job of so many `ranks`, which share one file system.
pub fn checkpoint_seconds(ranks: u32) -> u32 {
    ranks.div_ceil(2048).clamp(1, 60)
}

/// An entry of metadata, or any other pair of texts.
#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    /// Its name.
    #[prost(string, tag = 1)]
    pub key: String,
    /// Its value.
    #[prost(string, tag = 2)]
    pub value: String,
}

impl KeyValue {
    /// Without the secrets in its value.
    pub fn masked(&self) -> Self {
        let is_secret = crate::secrets::is_secret_name(&self.key);
        Self::new(
            &self.key,
            if is_secret { "***".into() } else { crate::secrets::masked(&self.value) },
        )
    }

    /// Formats `value`.
    pub fn new(key: &str, value: impl ToString) -> Self {
        Self { key: key.into(), value: value.to_string() }
    }
}

/// The clock that stamped a collector's events.
#[derive(Clone, PartialEq, Message)]
pub struct ClockInfo {
    /// Collectors with equal domains read the very same clock. Its words are the host's name, its
    /// boot id and the kind of clock.
    #[prost(string, tag = 1)]
    pub domain: String,
    /// Taken before the first event.
    #[prost(message, required, tag = 2)]
    pub first: Anchor,
    /// Taken after the last event that the checkpoint covers.
    #[prost(message, required, tag = 3)]
    pub last: Anchor,
}

impl ClockInfo {
    /// Whether it was read on the machine that has this boot id.
    pub fn is_of_boot(&self, boot_id: &str) -> bool {
        self.domain.split(' ').nth(1) == Some(boot_id)
    }
}

/// One instant on three clocks.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Anchor {
    /// The events' clock.
    #[prost(uint64, tag = 1)]
    pub tick: u64,
    /// `CLOCK_MONOTONIC`.
    #[prost(uint64, tag = 2)]
    pub monotonic_ns: u64,
    /// `CLOCK_REALTIME`.
    #[prost(uint64, tag = 3)]
    pub wall_ns: u64,
}

/// How a process has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum ExitKind {
    /// It has not.
    Running = 0,
    /// It called `exit` or `_exit`, or returned from `main`.
    Exited = 1,
    /// It exec'd. The new program, if it was recorded, is another `Process` with the same pid.
    Replaced = 2,
    /// A signal ended it or, where none is known, perhaps a bare system call.
    Vanished = 3,
    /// It was still running when the launched process ended.
    Outlived = 4,
}

/// One program image.
#[derive(Clone, PartialEq, Message)]
pub struct Process {
    /// Its number in its collector.
    #[prost(uint32, tag = 1)]
    pub id: u32,
    /// As its collector sees it.
    #[prost(uint32, tag = 2)]
    pub pid: u32,
    /// The one that its environment gives it, else the collector's.
    #[prost(uint32, tag = 3)]
    pub rank: u32,
    /// Present if it called `MPI_Init`.
    #[prost(message, optional, tag = 4)]
    pub world: Option<World>,
    /// Its command line, folder and the like.
    #[prost(message, repeated, tag = 5)]
    pub metadata: Vec<KeyValue>,
    /// When it attached to its collector.
    #[prost(uint64, tag = 6)]
    pub started: u64,
    /// How it has ended.
    #[prost(enumeration = "ExitKind", tag = 7)]
    pub ending: i32,
    /// Means something if it has exited.
    #[prost(sint32, tag = 8)]
    pub exit_status: i32,
    /// What is known about its MPI.
    #[prost(message, required, tag = 9)]
    pub mpi_library: MpiLibrary,
    /// Its peak, and who held it.
    #[prost(message, required, tag = 10)]
    pub heap: Heap,
    /// The resident set's sizes, as read four times a second.
    #[prost(message, required, tag = 11)]
    pub resident_bytes: Sizes,
    /// The kernel's own high-water mark.
    #[prost(uint64, tag = 12)]
    pub peak_resident_bytes: u64,
    /// When it crashed, exited or exec'd, or else was found to be gone. 0 while it runs.
    #[prost(uint64, tag = 13)]
    pub ended: u64,
    /// The signal that killed it; 0 if none did, or if that is unknown.
    #[prost(uint32, tag = 14)]
    pub fatal_signal: u32,
    /// Present if it had a fault.
    #[prost(message, optional, tag = 15)]
    pub crash: Option<Crash>,
    /// Its rank is from a launcher that ran under rexec.
    #[prost(bool, tag = 16)]
    pub has_own_rank: bool,
    /// Absent if it ended before the first reading.
    #[prost(message, optional, tag = 50)]
    pub kernel_counts: Option<KernelCounts>,
    /// Present if it has a `world`.
    #[prost(message, optional, boxed, tag = 51)]
    pub handles: Option<Box<Handles>>,
    /// Present if it has a `world`.
    #[prost(message, optional, boxed, tag = 17)]
    pub message_counts: Option<Box<MessageCounts>>,
    /// A signal or a debugger has stopped it.
    #[prost(bool, tag = 18)]
    pub is_stopped: bool,
    /// When it was last found stopped, or its collector had been. 0 if never.
    #[prost(uint64, tag = 19)]
    pub last_stopped: u64,
    /// Present if it used a device, or ranges that overlap.
    #[prost(message, optional, boxed, tag = 20)]
    pub gpu: Option<Box<Gpu>>,
    /// Present if it gave metadata, or its regions did not nest.
    #[prost(message, optional, boxed, tag = 21)]
    pub annotations: Option<Box<Annotations>>,
    /// The ticks at which the program paused its recording and resumed it, in turn. Where they
    /// were too many, neighbours are joined into one of the same total length.
    #[prost(uint64, repeated, tag = 22)]
    pub pauses: Vec<u64>,
}

/// The fault that began a process's end. Its handler may have exited, or raised another signal.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Crash {
    /// The fault's.
    #[prost(uint32, tag = 1)]
    pub signal: u32,
    /// The thread and its stack.
    #[prost(message, required, tag = 2)]
    pub context: Context,
}

/// Who started a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum Origin {
    /// The process's first thread.
    Main = 0,
    /// The program's own code.
    Program = 1,
    /// Started by an MPI or GPU library.
    Library = 2,
}

/// One thread, with its exact totals.
#[derive(Clone, PartialEq, Message)]
pub struct Thread {
    /// Its number in its collector.
    #[prost(uint32, tag = 1)]
    pub id: u32,
    /// Its [`Process::id`].
    #[prost(uint32, tag = 2)]
    pub process: u32,
    /// The kernel's number for it.
    #[prost(uint32, tag = 3)]
    pub tid: u32,
    /// Who started it.
    #[prost(enumeration = "Origin", tag = 4)]
    pub origin: i32,
    /// When `pthread_create` was called, which may be well before `started`.
    #[prost(uint64, tag = 5)]
    pub created: u64,
    /// When it began to run.
    #[prost(uint64, tag = 6)]
    pub started: u64,
    /// When it ended or, if it has not, the checkpoint's time.
    #[prost(uint64, tag = 7)]
    pub until: u64,
    /// The call tree, parents first. Open calls count up to `until`.
    #[prost(message, repeated, tag = 8)]
    pub paths: Vec<Path>,
    /// The calls in progress at `until`, outermost first.
    #[prost(message, repeated, tag = 9)]
    pub open: Vec<OpenCall>,
    /// Ring records that were dropped or spoiled. If there are any, the totals fall short.
    #[prost(uint64, tag = 10)]
    pub lost_records: u64,
    /// What it used outside all calls.
    #[prost(message, optional, boxed, tag = 11)]
    pub usage: Option<Box<Usage>>,
    /// The requested sizes of all its allocations, whether they were recorded or not.
    #[prost(message, required, tag = 12)]
    pub allocated: Sizes,
    /// How many blocks it has freed.
    #[prost(uint64, tag = 13)]
    pub frees: u64,
    /// How it was measured less well than asked.
    #[prost(enumeration = "Degradation", repeated, tag = 14)]
    pub degradations: Vec<i32>,
    /// Absent if it ended before the first reading.
    #[prost(message, optional, tag = 15)]
    pub scheduling: Option<Scheduling>,
    /// What it has been doing lately.
    #[prost(message, required, tag = 16)]
    pub activity: Activity,
    /// In the order of their names' numbers.
    #[prost(message, repeated, tag = 17)]
    pub counters: Vec<Counter>,
    /// How many of its calls were counted without being timed. Their times are estimates.
    #[prost(uint64, tag = 18)]
    pub untimed_calls: u64,
    /// How much it has written for its collector.
    #[prost(uint64, tag = 19)]
    pub ring_words: u64,
    /// As [`Process::pauses`], for the time after a pause that it spent in a call begun during it.
    #[prost(uint64, repeated, tag = 20)]
    pub pauses: Vec<u64>,
    /// How often it has run a fixed loop outside calls, and the ticks that this took in all. They
    /// tell a slow core from more work.
    #[prost(message, optional, tag = 40)]
    pub calibration: Option<Tally>,
}

/// How a thread was measured less well than planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Degradation {
    /// It could get no timer.
    NotSampled = 0,
    /// It could get no perf event, and was sampled by a CPU-time timer.
    SampledByTimer = 1,
    /// A metric could not be read, from the start or from some point on.
    MetricStopped = 2,
    /// The allocator does not tell a block's size, so the heap's level is unknown.
    HeapLevelUnknown = 3,
    /// It set a seccomp filter or the like, so nothing later in its process is recorded.
    Withdrawn = 4,
    /// A module's patches could not be had, or not be applied.
    NotPatched = 5,
    /// Instrumented functions were called from too many places, and some calls have no times.
    NotTimed = 6,
    /// Its process's Python is not one whose calls rexec can record.
    PythonUnknown = 7,
    /// It set a Python profiler of its own, or started a thread after an audit hook was added.
    PythonTakenOver = 8,
    /// Nobody had asked for a perf event, but without one it was sampled on the kernel's tick.
    SampledOnTheTick = 9,
    /// The CPU had too few counters, so its metrics took turns, and are estimates.
    Multiplexed = 10,
    /// It has spawned ranks that are not recorded.
    SpawnNotRecorded = 11,
    /// Some function of an MPI that is linked into its executable could not be patched.
    MpiNotPatched = 12,
}

/// The exact totals of one site under one chain of callers. In a very deep or large tree, a call
/// may be filed under a shorter chain. Its time then counts only along that one.
#[derive(Clone, PartialEq, Message)]
pub struct Path {
    /// An earlier index into the thread's paths.
    #[prost(uint32, optional, tag = 1)]
    pub parent: Option<u32>,
    /// An index into [`Checkpoint::sites`].
    #[prost(uint32, tag = 2)]
    pub site: u32,
    /// How many were entered.
    #[prost(uint64, tag = 3)]
    pub calls: u64,
    /// Inclusive of inner calls.
    #[prost(uint64, tag = 4)]
    pub ticks: u64,
    /// Their messages, by kind and peer.
    #[prost(message, repeated, tag = 5)]
    pub traffic: Vec<Traffic>,
    /// What they used apart from time.
    #[prost(message, optional, boxed, tag = 6)]
    pub usage: Option<Box<Usage>>,
}

/// A summary of many sizes or times.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Sizes {
    /// How many there were.
    #[prost(uint64, tag = 1)]
    pub count: u64,
    /// The smallest.
    #[prost(uint64, tag = 2)]
    pub min: u64,
    /// The largest.
    #[prost(uint64, tag = 3)]
    pub max: u64,
    /// It wraps around.
    #[prost(uint64, tag = 4)]
    pub sum: u64,
    /// For the standard deviation.
    #[prost(double, tag = 5)]
    pub sum_of_squares: f64,
}

impl Sizes {
    /// Adds `count` of one size.
    #[inline(always)]
    pub fn add(&mut self, size: u64, count: u64) {
        let (sum, sum_of_squares) =
            (size.wrapping_mul(count), (size as i64 as f64).powi(2) * count as f64);
        self.merge(&Self { count, min: size, max: size, sum, sum_of_squares });
    }

    /// [`Self::add`], for one size where there have been others.
    #[inline(always)]
    pub fn add_another(&mut self, size: u64) {
        (self.min, self.max) = (self.min.min(size), self.max.max(size));
        (self.count, self.sum) = (self.count.wrapping_add(1), self.sum.wrapping_add(size));
        self.sum_of_squares += (size as i64 as f64).powi(2);
    }

    /// Adds all of `other`.
    #[inline(always)]
    pub fn merge(&mut self, other: &Self) {
        self.min = if self.count == 0 { other.min } else { self.min.min(other.min) };
        self.max = self.max.max(other.max);
        self.count = self.count.wrapping_add(other.count);
        self.sum = self.sum.wrapping_add(other.sum);
        self.sum_of_squares += other.sum_of_squares;
    }
}

/// How a call has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Outcome {
    /// In the ordinary way.
    Returned = 0,
    /// An MPI call returned an error.
    Failed = 1,
    /// A poll found nothing.
    Empty = 2,
    /// `pthread_exit`, cancellation, an exception or `longjmp` left the call.
    Unwound = 3,
    /// The thread or the recording ended first.
    Unfinished = 4,
}

/// A call that is in progress.
#[derive(Clone, PartialEq, Message)]
pub struct OpenCall {
    /// An index into [`Checkpoint::sites`].
    #[prost(uint32, tag = 1)]
    pub site: u32,
    /// When it was entered.
    #[prost(uint64, tag = 2)]
    pub since: u64,
    /// What the call started, probes for, or waits for.
    #[prost(message, repeated, tag = 3)]
    pub operations: Vec<Operation>,
    /// The address of the lock or the like that it waits for; for I/O, the number of the file.
    #[prost(uint64, optional, tag = 4)]
    pub object: Option<u64>,
}
