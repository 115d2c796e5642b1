//! What a report says. These are also the keys of `rexec report --json`, so fields are only added.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::words::duration;

#[derive(Serialize)]
pub struct Report {
    pub schema: u32,
    pub run: String,
    pub command: String,
    pub rank_count: u32,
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
    pub time_by_rank: Vec<RankTime>,
    /// Sampled time outside MPI and waits, largest first. Empty without samples.
    pub functions: Vec<Hot>,
    pub lines: Vec<Hot>,
    /// Instrumented functions, Python's, and regions. Largest first, by their own time.
    pub timers: Vec<Timer>,
    /// This and the next are what the program has said.
    pub counters: Vec<Counter>,
    pub metadata: BTreeMap<String, String>,
    /// Largest first.
    pub openmp: Vec<ParallelRegion>,
    /// Largest first.
    pub mpi: Vec<CallSite>,
    /// Absent if no device was used.
    pub gpu: Option<Gpu>,
    pub memory: Memory,
    /// Absent for TAU's profiles, and for recordings of format version 2.
    pub overhead: Option<Overhead>,
    /// Costliest first.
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
    pub seconds: f64,
    /// Of the time that the job would have taken without rexec. It can be above 1.
    pub share: f64,
    /// These two are of the rank that was slowed most.
    pub hooks: f64,
    pub collector: f64,
    /// Writing the outputs, after the program had ended.
    pub at_end: f64,
    /// Local calls and polls, on all ranks, whose times are estimated from others of their sites.
    pub untimed_calls: u64,
}

impl Overhead {
    pub fn sentence(&self) -> String {
        let parts =
            [("hooks", self.hooks), ("collector", self.collector), ("outputs", self.at_end)];
        let parts = parts.into_iter().filter(|(_, seconds)| *seconds >= 0.01 * self.seconds);
        let parts = Vec::from_iter(parts.map(|(name, it)| format!("{name} {}", duration(it))));
        let (seconds, share) = (duration(self.seconds), 100.0 * self.share);
        format!("rexec added about {seconds} ({share:.1}%): {}", parts.join(", "))
    }
}

/// POP's, each from 0 to 1. `parallel` is the product of the other two.
#[derive(Serialize)]
pub struct Efficiency {
    pub parallel: f64,
    pub load_balance: f64,
    pub communication: f64,
    /// `ranks` or, where there is only one, `threads`.
    pub across: &'static str,
}

/// Seconds, added up over threads.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Split {
    /// Outside all recorded calls.
    pub compute: f64,
    pub mpi: f64,
    /// `MPI_Init`, and as much of `MPI_Finalize` as the quickest rank needs.
    pub mpi_startup: f64,
    pub locks: f64,
    /// At joins, barriers, conditions and semaphores.
    pub thread_waits: f64,
    /// MPI's file calls and, with `-io`, all others.
    pub io: f64,
    /// In calls that give a device work, or wait for it.
    pub gpu: f64,
}

impl Split {
    /// With names for people.
    pub fn parts(&self) -> [(&'static str, f64); 7] {
        [
            ("compute", self.compute),
            ("MPI", self.mpi),
            ("MPI start-up", self.mpi_startup),
            ("lock waits", self.locks),
            ("thread waits", self.thread_waits),
            ("I/O", self.io),
            ("GPU calls", self.gpu),
        ]
    }

    pub fn total(&self) -> f64 {
        self.parts().iter().map(|(_, seconds)| seconds).sum()
    }
}

#[derive(Serialize)]
pub struct RankTime {
    pub rank: u32,
    pub host: String,
    /// How many the split is added up over.
    pub threads: u32,
    #[serde(flatten)]
    pub split: Split,
    pub peak_resident_bytes: u64,
    pub peak_heap_bytes: u64,
}

/// A function, a line or a call, with its part of some time.
#[derive(Clone, Serialize)]
pub struct Hot {
    pub name: String,
    pub seconds: f64,
    pub share: f64,
}

#[derive(Serialize)]
pub struct CallSite {
    pub call: String,
    /// Such as `solve (grid.c:40)`.
    pub site: String,
    pub calls: u64,
    pub bytes: u64,
    pub seconds: f64,
    /// Over the ranks that call it.
    pub spread: Spread,
}

#[derive(Serialize)]
pub struct Timer {
    pub name: String,
    /// `function`, `python` or `region`.
    pub kind: &'static str,
    pub calls: u64,
    /// Added up over threads. A call inside another of the same counts once.
    pub seconds: f64,
    /// Without the recorded calls and regions inside.
    pub own_seconds: f64,
    /// Of `seconds`, over the ranks that have it.
    pub spread: Spread,
}

#[derive(Serialize)]
pub struct Counter {
    pub name: String,
    pub count: u64,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    pub sum: f64,
}

#[derive(Default, Serialize)]
pub struct ParallelRegion {
    pub site: String,
    pub calls: u64,
    /// The most that took part in one process.
    pub threads: u32,
    /// Added up over threads, like the next.
    pub seconds: f64,
    pub barrier_seconds: f64,
    pub barrier_share: f64,
    /// Of one thread, outside barriers.
    pub least_work_seconds: f64,
    pub most_work_seconds: f64,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Spread {
    pub rank_count: u32,
    pub min: f64,
    pub min_rank: u32,
    pub mean: f64,
    pub max: f64,
    pub max_rank: u32,
}

/// Each rank's peak, in bytes.
#[derive(Serialize)]
pub struct Memory {
    pub resident: Spread,
    pub heap: Spread,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    LateSender,
    LateReceiver,
    CollectiveWait,
    LockContention,
    /// At a `pthread_barrier_wait`.
    BarrierWait,
    /// At the barriers of one parallel region.
    OpenmpImbalance,
    TinyMessages,
    CrowdedCores,
    /// Found from totals, where there is no timeline to say more.
    LoadImbalance,
    /// Waiting that rexec itself caused.
    RexecStall,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// The kind for people, such as `Late sender`.
    pub title: &'static str,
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
    pub site: Option<String>,
    /// The late call of the rank that causes the most.
    pub culprit_site: Option<String>,
    /// What the culprits ran for longer than those who waited for them.
    pub meanwhile: Vec<Hot>,
    /// The ranks that the costliest wait passed through, from its cause to the rank that waited.
    pub chain: Vec<u32>,
    /// All of the above in sentences, which follow the title and the cost. The last is advice.
    pub explanation: Vec<String>,
}

/// The chain of work that sets the run's length.
#[derive(Serialize)]
pub struct CriticalPath {
    pub seconds: f64,
    /// Largest first. The names are such as `rank 2`.
    pub ranks: Vec<Hot>,
    pub functions: Vec<Hot>,
}

/// The sums are over all devices.
#[derive(Serialize)]
pub struct Gpu {
    pub busy_seconds: f64,
    pub idle_seconds: f64,
    pub kernel_seconds: f64,
    pub transfer_seconds: f64,
    /// The most that one process had allocated on its devices.
    pub peak_bytes: u64,
    /// Each process's share of a device counts as one.
    pub devices: Vec<DeviceTime>,
    /// This and the next two are largest first.
    pub kernels: Vec<Kernel>,
    pub transfers: Vec<DeviceTransfer>,
    /// On the host.
    pub calls: Vec<CallSite>,
    /// For the hottest CUDA kernel, as a shell takes it.
    pub ncu_command: Option<String>,
}

#[derive(Serialize)]
pub struct DeviceTime {
    pub rank: u32,
    pub name: String,
    /// With work on any stream.
    pub busy_seconds: f64,
    /// With none, between its first work and its last.
    pub idle_seconds: f64,
    /// Added up over streams, which may run at once.
    pub kernel_seconds: f64,
    pub transfer_seconds: f64,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    /// Mangled.
    pub symbol: String,
    pub calls: u64,
    pub seconds: f64,
    /// Of all kernels' time.
    pub share: f64,
    /// With `--ncu`.
    pub ncu: Option<Ncu>,
}

/// All copies in one direction, or all fills.
#[derive(Serialize)]
pub struct DeviceTransfer {
    pub name: String,
    pub calls: u64,
    pub bytes: u64,
    pub seconds: f64,
}

/// Means over the launches that Nsight Compute measured.
#[derive(Serialize)]
pub struct Ncu {
    /// Of the device's peak throughput.
    pub compute_percent: Option<f64>,
    pub memory_percent: Option<f64>,
    pub occupancy_percent: Option<f64>,
    /// All that are numbers.
    pub metrics: Vec<NcuMetric>,
}

#[derive(Serialize)]
pub struct NcuMetric {
    pub name: String,
    pub unit: String,
    pub value: f64,
}
