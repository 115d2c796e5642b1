//! What a collector is asked to do.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rexec_record::live::RecorderConfig;
use rexec_record::stored::schema::RankRange;

use crate::patches::{FindMpi, Patcher};
use crate::procfs;

pub struct Config {
    /// The rank's folder in the recording.
    pub folder: PathBuf,
    /// The process whose end ends the recording.
    pub launched_pid: u32,
    pub recorder: RecorderConfig,
    /// For a process's first threads, and for its others. Both are powers of two.
    pub ring_bytes: [u32; 2],
    /// `None` for totals only.
    pub timeline_caps: Option<TimelineCaps>,
    /// A folder of the rank's own, in which the timeline stays until the end.
    pub spool: Option<PathBuf>,
    pub rank_in: RankIn,
    pub patcher: Option<Arc<dyn Patcher>>,
    pub find_mpi: FindMpi,
    pub schedule: Schedule,
    pub spawns: Option<Box<dyn Spawns>>,
}

/// When to record, unless a command says otherwise.
#[derive(Clone, Copy, Default)]
pub struct Schedule {
    pub delay: Duration,
    /// From each start on.
    pub duration: Option<Duration>,
}

/// The most bytes to keep.
#[derive(Clone, Copy)]
pub struct TimelineCaps {
    pub rank: u64,
    pub job: u64,
}

impl TimelineCaps {
    pub(crate) fn among(self, ranks: u32) -> u64 {
        self.rank.min(self.job / u64::from(ranks.max(1)))
    }
}

/// The rank that a process's environment gives it, unless it has only inherited the collector's.
pub type RankIn = fn(&procfs::Environment) -> Option<u32>;

/// Numbers the ranks that `MPI_Comm_spawn` starts. A spawn has the same `key` on all of its parents.
pub trait Spawns: Send {
    /// For the root, whose new ranks will show `token`. The job has at least `ranks` so far.
    fn add(&self, key: u64, token: u64, count: u32, ranks: u32, parents: &[RankRange]);
    fn first_rank(&self, key: u64) -> Option<u32>;
}
