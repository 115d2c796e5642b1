//! What a status says. These are also the keys of `rexec status --json`, so fields are only added.
//!
//! No text in here has control codes.

use serde::Serialize;

#[derive(Serialize)]
pub struct Status {
    pub schema: u32,
    pub run: String,
    pub state: JobState,
    /// Since the newest checkpoint.
    pub age_seconds: f64,
    /// The ranks in a wait cycle, in ascending order.
    pub deadlock: Vec<u32>,
    /// Gravest first.
    pub findings: Vec<Finding>,
    pub ranks: Vec<Rank>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// No rank has written a checkpoint.
    Starting,
    Running,
    /// Some ranks have not told of their end, and none of those has been heard of lately.
    Stale,
    Ended,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Crashed,
    Deadlocked,
    Stopped,
    Stale,
    Killed,
    Running,
    Idle,
    Polling,
    Waiting,
    Exited,
    Unknown,
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Serialize)]
pub struct Rank {
    pub rank: u32,
    pub state: State,
    /// Of the thread that says the most about the rank.
    #[serde(flatten)]
    pub doing: Doing,
    pub host: Option<String>,
    pub pid: Option<u32>,
    /// Such as `killed by SIGKILL`.
    pub ending: Option<String>,
    /// Since its checkpoint.
    pub age_seconds: Option<f64>,
    /// The program's own, if there are several.
    pub threads: Vec<Thread>,
    /// NCCL's and RCCL's that have not been seen to end, oldest first. Of many, the middle is left out.
    pub collectives: Vec<Exchange>,
}

#[derive(Clone, Serialize)]
pub struct Exchange {
    pub call: String,
    pub site: String,
    pub bytes: u64,
    /// Since it was queued.
    pub seconds: f64,
    /// Its place among its communicator's collectives, from 1.
    pub ordinal: Option<u64>,
    /// Of a send or a receive, as its communicator numbers it.
    pub peer: Option<u32>,
}

#[derive(Serialize)]
pub struct Thread {
    pub process: u32,
    pub thread: u32,
    pub tid: u32,
    pub state: State,
    #[serde(flatten)]
    pub doing: Doing,
}

#[derive(Clone, Default, Serialize)]
pub struct Doing {
    pub call: Option<String>,
    /// This and the next four describe the operation that holds the call up, or else its first.
    pub operation: Option<OperationKind>,
    /// A rank in `MPI_COMM_WORLD`; for a collective, its root.
    pub peer: Option<u32>,
    pub tag: Option<i32>,
    pub any_source: bool,
    pub any_tag: bool,
    /// In the call or, outside one, since the last. Up to the checkpoint.
    pub seconds: f64,
    /// Such as `solve (grid.c:40)`: the call or, outside one, a recent sample.
    pub site: Option<String>,
    /// The thread that has the mutex that it waits for.
    pub holder: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    Send,
    Receive,
    Collective,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// Those that wait, or that it is about.
    pub ranks: Vec<u32>,
    pub caused_by: Vec<u32>,
    pub message: String,
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Deadlock,
    MutexDeadlock,
    BehindDeadlock,
    MissingFromCollective,
    FirstDeath,
    AbsentPeer,
    /// Of NCCL's or RCCL's.
    UnfinishedCollective,
    /// A cycle that a polling loop or an idle thread could still break.
    Standstill,
    Stale,
    NotChecked,
}

impl Finding {
    pub(super) fn new(kind: Kind, ranks: Vec<u32>, message: String) -> Self {
        Self { kind, ranks, caused_by: Vec::new(), message, details: Vec::new() }
    }
}
