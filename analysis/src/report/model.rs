//! What a report says. These are also the keys of `rexec report --json`, so fields are only added.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Cause, FileUse, Steps};
use super::{HostPlacement, WallTime};
use crate::humanize::duration;
use crate::locations::Split;

/// Where a job's time went, and why. Times are seconds.
#[derive(Serialize)]
pub struct Report {
    /// The version of these keys.
    pub schema: u32,
    /// The name of the run's folder.
    pub run: String,
    /// The program's command line.
    pub command: String,
    /// How many ranks were recorded.
    pub rank_count: u32,
    /// How many hosts they ran on.
    pub host_count: u32,
    /// From the first thread's start to the last one's end.
    pub seconds: f64,
    /// The answer, in a sentence.
    pub verdict: String,
    /// How the run has failed, such as `rank 1 exited with status 3`.
    pub failure: Option<String>,
    /// Absent if an MPI ran whose calls were not recorded.
    pub efficiency: Option<Efficiency>,
    /// Of all ranks together.
    pub time: Split,
    /// The parts of `time.compute`.
    pub compute_parts: WallTime,
    /// Which ranks and threads may run on which CPUs, by host.
    pub placement: Vec<HostPlacement>,
    /// In rank order.
    pub time_by_rank: Vec<RankTime>,
    /// Sampled time outside MPI and waits, largest first. Empty without samples.
    pub functions: Vec<Hot>,
    /// The same, by source line.
    pub lines: Vec<Hot>,
    /// Inclusive times, libraries, and the trees and the source if they are asked for.
    #[serde(flatten)]
    pub code: super::code::Code,
    /// Instrumented functions, Python's, and regions. Largest first, by their own time.
    pub timers: Vec<Timer>,
    /// The values that the program has given its counters.
    pub counters: Vec<Counter>,
    /// What the program has said about itself.
    pub metadata: BTreeMap<String, String>,
    /// The parallel regions, longest first.
    pub openmp: Vec<ParallelRegion>,
    /// MPI's call sites, longest first.
    pub mpi: Vec<CallSite>,
    /// Absent if no device was used.
    pub gpu: Option<Gpu>,
    /// Absent if no main loop was found.
    pub steps: Option<Steps>,
    /// With `-io` or MPI-IO. Longest first.
    pub files: Vec<FileUse>,
    /// The ranks' peaks.
    pub memory: Memory,
    /// Absent for TAU's profiles, and for recordings of format version 2.
    pub overhead: Option<Overhead>,
    /// By the wall time that the job would gain, most first.
    pub findings: Vec<Finding>,
    /// Absent without a timeline.
    pub critical_path: Option<CriticalPath>,
    /// The share of the run in which waits could be examined.
    pub coverage: f64,
    /// Sentences on what the report lacks, and on how the job died.
    pub notes: Vec<String>,
}

/// An estimate of the wall time that rexec has added to the job.
#[derive(Serialize)]
pub struct Overhead {
    /// In all.
    pub seconds: f64,
    /// Of the time that the job would have taken without rexec. It can be above 1.
    pub share: f64,
    /// Inside the program, on the rank that was slowed most.
    pub hooks: f64,
    /// What that rank's collector has taken from its CPUs.
    pub collector: f64,
    /// Writing the outputs, after the program had ended.
    pub at_end: f64,
    /// Local calls and polls, on all ranks, whose times are estimated from others of their sites.
    pub untimed_calls: u64,
}

impl Overhead {
    /// Such as `rexec added about 20.0 ms (0.4%): hooks 20.0 ms`.
    pub fn sentence(&self) -> String {
        let parts =
            [("hooks", self.hooks), ("collector", self.collector), ("outputs", self.at_end)];
        let parts = parts.into_iter().filter(|(_, seconds)| *seconds >= 0.01 * self.seconds);
        let parts = Vec::from_iter(parts.map(|(name, it)| format!("{name} {}", duration(it))));
        let (seconds, share) = (duration(self.seconds), 100.0 * self.share);
        format!("rexec added about {seconds} ({share:.1}%): {}", parts.join(", "))
    }
}

/// The efficiencies of the POP methodology, each from 0 to 1.
#[derive(Serialize)]
pub struct Efficiency {
    /// The product of the next two.
    pub parallel: f64,
    /// The mean useful time over the largest.
    pub load_balance: f64,
    /// The largest useful time over the run's length.
    pub communication: f64,
    /// The largest useful time over the run's length on an ideal network. Only a replay tells it.
    pub serialisation: Option<f64>,
    /// That length over the real one. The product of the two is `communication`.
    pub transfer: Option<f64>,
    /// `ranks` or, where there is only one, `threads`.
    pub across: &'static str,
    /// Across ranks, how much of their useful time their OpenMP threads work. Otherwise 1.
    pub threads: f64,
    /// The share of the useful time that is not spent asleep, on disk or waiting for a core.
    pub running: f64,
    /// The product of `parallel`, `threads` and `running`.
    pub overall: f64,
}

/// One rank's time and memory.
#[derive(Serialize)]
pub struct RankTime {
    /// Its rank.
    pub rank: u32,
    /// Where it ran.
    pub host: String,
    /// How many the split is added up over.
    pub threads: u32,
    /// Where its time went.
    #[serde(flatten)]
    pub split: Split,
    /// The parts of its `compute`.
    pub compute_parts: WallTime,
    /// Of its largest process.
    pub peak_resident_bytes: u64,
    /// Of its largest heap.
    pub peak_heap_bytes: u64,
}

/// A function, a line or a call, with its part of some time.
#[derive(Clone, Serialize)]
pub struct Hot {
    /// What it is.
    pub name: String,
    /// Its time.
    pub seconds: f64,
    /// Of the time that its list divides, from 0 to 1.
    pub share: f64,
}

/// The calls of one function from one place, on all ranks.
#[derive(Serialize)]
pub struct CallSite {
    /// The function.
    pub call: String,
    /// Such as `solve (grid.c:40)`.
    pub site: String,
    /// The frames above `site` that all the calls share, innermost first.
    pub callers: Vec<String>,
    /// Those of them that tell these calls from others, and the user's innermost.
    pub called_from: Vec<String>,
    /// The same calls by who made them, largest first. Empty unless several callers matter.
    pub by_caller: Vec<CallSite>,
    /// The figures are a share of exact totals, estimated from the calls whose stacks were taken.
    pub is_estimated: bool,
    /// How many there were.
    pub calls: u64,
    /// What they moved.
    pub bytes: u64,
    /// Added up over threads.
    pub seconds: f64,
    /// Over the ranks that call it.
    pub spread: Spread,
    /// It starts MPI, which is not the program's cost.
    #[serde(skip)]
    pub is_startup: bool,
}

/// An instrumented function, a Python function or a region.
#[derive(Serialize)]
pub struct Timer {
    /// As the program has it.
    pub name: String,
    /// `function`, `python` or `region`.
    pub kind: &'static str,
    /// How often it was entered.
    pub calls: u64,
    /// Added up over threads. A call inside another of the same counts once.
    pub seconds: f64,
    /// Without the recorded calls and regions inside.
    pub own_seconds: f64,
    /// Of `seconds`, over the ranks that have it.
    pub spread: Spread,
}

/// The values that all threads have given one counter.
#[derive(Serialize)]
pub struct Counter {
    /// As the program has it.
    pub name: String,
    /// How many there were.
    pub count: u64,
    /// The smallest.
    pub min: f64,
    /// Their mean.
    pub mean: f64,
    /// The largest.
    pub max: f64,
    /// Their sum.
    pub sum: f64,
}

/// All runs of one OpenMP parallel region.
#[derive(Default, Serialize)]
pub struct ParallelRegion {
    /// Such as `solve (grid.c:40)`.
    pub site: String,
    /// How often it ran.
    pub calls: u64,
    /// The most that took part in one process.
    pub threads: u32,
    /// Added up over threads, like the next.
    pub seconds: f64,
    /// The part of that at barriers.
    pub barrier_seconds: f64,
    /// The same, from 0 to 1.
    pub barrier_share: f64,
    /// The least that one thread worked, outside barriers.
    pub least_work_seconds: f64,
    /// The most.
    pub most_work_seconds: f64,
}

/// How an amount differs between ranks.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Spread {
    /// How many ranks have any.
    pub rank_count: u32,
    /// The smallest amount.
    pub min: f64,
    /// The rank that has that.
    pub min_rank: u32,
    /// The mean amount.
    pub mean: f64,
    /// The largest amount.
    pub max: f64,
    /// The rank that has that.
    pub max_rank: u32,
}

/// Each rank's peak, in bytes.
#[derive(Serialize)]
pub struct Memory {
    /// Of the resident set.
    pub resident: Spread,
    /// Of the heap.
    pub heap: Spread,
}

/// One thing that costs the job time.
#[derive(Serialize)]
pub struct Finding {
    /// Such as `late_sender`. Each module in `findings` defines its own.
    pub kind: &'static str,
    /// For people, such as `Uneven work`. For a wait it names the cause, if that is known.
    pub title: &'static str,
    /// What to change.
    pub cause: Cause,
    /// The user's frames in which the cause lies, innermost first, as `solve (grid.c:40)`.
    #[serde(rename = "where")]
    pub frames: Vec<String>,
    /// An estimate of the wall time that the job would gain without the cause.
    pub gain_seconds: f64,
    /// The same by a replay, where the recording can tell.
    pub predicted_gain: Option<super::PredictedGain>,
    /// Added up over the threads that lose them.
    pub seconds: f64,
    /// Of [`Split::total`].
    pub share: f64,
    /// Who waits.
    pub ranks: Vec<u32>,
    /// Where the chains of waiting begin.
    pub caused_by: Vec<u32>,
    /// Where they wait; absent if that is in no call.
    pub call: Option<String>,
    /// Such as `solve (grid.c:40)`.
    pub site: Option<String>,
    /// The frames above `site`, innermost first, as far as the calls share them.
    pub callers: Vec<String>,
    /// Those of them that tell these calls from others, and the user's innermost.
    pub called_from: Vec<String>,
    /// The sites of the waits that it includes or brings about.
    pub waits: Vec<WaitSite>,
    /// The late call of the rank that causes the most.
    pub culprit_site: Option<String>,
    /// What the culprits ran for longer than those who waited for them.
    pub meanwhile: Vec<Hot>,
    /// The ranks that the costliest wait passed through, from its cause to the rank that waited.
    pub chain: Vec<u32>,
    /// All of the above in sentences, which follow the title and the cost. The last is advice.
    pub explanation: Vec<String>,
}

/// The waits at one site that have one cause.
#[derive(Serialize)]
pub struct WaitSite {
    /// Such as `late_sender`.
    pub kind: &'static str,
    /// The function in which they are.
    pub call: String,
    /// Such as `solve (grid.c:40)`.
    pub site: String,
    /// Added up over threads.
    pub seconds: f64,
}

/// The chain of work that sets the run's length.
#[derive(Serialize)]
pub struct CriticalPath {
    /// Its length, outside gaps and pauses.
    pub seconds: f64,
    /// Largest first. The names are such as `rank 2`.
    pub ranks: Vec<Hot>,
    /// What ran on it, largest first.
    pub functions: Vec<Hot>,
}

/// What the devices did. The sums are over all devices.
#[derive(Serialize)]
pub struct Gpu {
    /// As in [`DeviceTime`].
    pub busy_seconds: f64,
    /// As in [`DeviceTime`].
    pub idle_seconds: f64,
    /// As in [`DeviceTime`].
    pub kernel_seconds: f64,
    /// As in [`DeviceTime`].
    pub transfer_seconds: f64,
    /// The most that one process had allocated on its devices.
    pub peak_bytes: u64,
    /// Each process's share of a device counts as one.
    pub devices: Vec<DeviceTime>,
    /// Longest first.
    pub kernels: Vec<Kernel>,
    /// Longest first.
    pub transfers: Vec<DeviceTransfer>,
    /// On the host, longest first.
    pub calls: Vec<CallSite>,
    /// For the hottest CUDA kernel, as a shell takes it.
    pub ncu_command: Option<String>,
}

/// One process's use of one device.
#[derive(Serialize)]
pub struct DeviceTime {
    /// The process's.
    pub rank: u32,
    /// Such as `CUDA device 0 (0000:3b:00.0)`. The number is the process's own.
    pub name: String,
    /// Where it is.
    pub host: String,
    /// Its PCI address there, if that is known.
    pub bus_id: Option<String>,
    /// Of a CUDA device, or of its MIG instance.
    pub uuid: Option<String>,
    /// With work on any stream.
    pub busy_seconds: f64,
    /// With none, between its first work and its last.
    pub idle_seconds: f64,
    /// Added up over streams, which may run at once.
    pub kernel_seconds: f64,
    /// Of copies and fills, added up likewise.
    pub transfer_seconds: f64,
}

/// All launches of one kernel.
#[derive(Serialize)]
pub struct Kernel {
    /// Demangled.
    pub name: String,
    /// Mangled.
    pub symbol: String,
    /// How many there were.
    pub calls: u64,
    /// By the device's own clock.
    pub seconds: f64,
    /// Of all kernels' time.
    pub share: f64,
    /// With `--ncu`.
    pub ncu: Option<Ncu>,
}

/// All copies in one direction, or all fills.
#[derive(Serialize)]
pub struct DeviceTransfer {
    /// Such as `Memory copy Host to Device`.
    pub name: String,
    /// How many there were.
    pub calls: u64,
    /// What they moved.
    pub bytes: u64,
    /// By the device's own clock.
    pub seconds: f64,
}

/// Means over the launches that Nsight Compute measured.
#[derive(Serialize)]
pub struct Ncu {
    /// Of the device's peak throughput.
    pub compute_percent: Option<f64>,
    /// Of the peak throughput of its memory.
    pub memory_percent: Option<f64>,
    /// The achieved occupancy.
    pub occupancy_percent: Option<f64>,
    /// All that are numbers.
    pub metrics: Vec<NcuMetric>,
}

/// One of Nsight Compute's metrics.
#[derive(Serialize)]
pub struct NcuMetric {
    /// As ncu has it.
    pub name: String,
    /// As ncu has it.
    pub unit: String,
    /// The mean over launches.
    pub value: f64,
}
