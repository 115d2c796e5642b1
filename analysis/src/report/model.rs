//! What a report says. These are also the keys of `rexec report --json`, so fields are only added.

use serde::Serialize;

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
    pub efficiency: Efficiency,
    /// Of all ranks together.
    pub time: Split,
    pub time_by_rank: Vec<RankTime>,
    /// Sampled time outside MPI and waits, largest first. Empty without samples.
    pub functions: Vec<Hot>,
    pub lines: Vec<Hot>,
    /// Largest first.
    pub mpi: Vec<MpiSite>,
    pub memory: Memory,
    /// Costliest first.
    pub findings: Vec<Finding>,
    /// Absent without a timeline.
    pub critical_path: Option<CriticalPath>,
    /// The share of the run in which waits could be examined.
    pub coverage: f64,
    /// Sentences on what the report lacks, and on how the job died.
    pub notes: Vec<String>,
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
}

impl Split {
    /// With names for people.
    pub fn parts(&self) -> [(&'static str, f64); 6] {
        [
            ("compute", self.compute),
            ("MPI", self.mpi),
            ("MPI start-up", self.mpi_startup),
            ("lock waits", self.locks),
            ("thread waits", self.thread_waits),
            ("I/O", self.io),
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
pub struct MpiSite {
    pub call: String,
    /// Such as `solve (grid.c:40)`.
    pub site: String,
    pub calls: u64,
    pub bytes: u64,
    pub seconds: f64,
    /// Over the ranks that call it.
    pub spread: Spread,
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
