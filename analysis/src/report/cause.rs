//! Why time is lost. A finding's kind is its symptom, and its cause says what to change.

use serde::Serialize;

/// A finding's `cause` in the JSON, in snake case. Variants are only added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Some ranks or threads always have more to do.
    UnevenWork,
    /// One rank or thread works, and the others have nothing to do.
    SerialCode,
    /// Threads take turns at a lock.
    Lock,
    /// The program sleeps, or waits for a child process.
    Sleep,
    /// Reading, writing or syncing.
    Io,
    /// Reads or writes so small that their overhead is the cost.
    SmallIo,
    /// Opening files and looking them up.
    MetadataIo,
    /// The job has more busy threads than cores, or has put them on the same ones.
    CrowdedCores,
    /// Ranks share a GPU, and leave others idle.
    SharedGpu,
    /// Something outside the job takes its cores.
    ForeignLoad,
    /// A cgroup allows the job less CPU time than it wants.
    CpuQuota,
    /// A rank's memory is on another NUMA node than its cores.
    FarMemory,
    /// Some cores do the same work more slowly.
    SlowHost,
    /// Delays that move from rank to rank.
    Noise,
    /// Moving the messages.
    Communication,
    /// Time steps grow longer.
    Slowdown,
    /// A few time steps take far longer than the rest.
    SlowSteps,
    /// The heap grows steadily.
    HeapGrowth,
    /// Allocating and freeing.
    Allocation,
    /// The kernel maps pages in.
    PageFaults,
    /// MPI's handles pile up, or its messages are never received.
    MpiMisuse,
    /// The recording itself.
    Rexec,
    /// The recording does not tell.
    Unknown,
}

impl Cause {
    /// It lies in how and where the job is run, so no line of the program is to blame.
    pub fn is_outside_the_code(self) -> bool {
        use Cause::*;
        matches!(
            self,
            CrowdedCores
                | SharedGpu
                | ForeignLoad
                | CpuQuota
                | FarMemory
                | SlowHost
                | Noise
                | Rexec
        )
    }
}
