//! What a status says. These are also the keys of `rexec status --json`, so fields are only added.
//!
//! No text in here has control codes.

use serde::Serialize;

/// What each rank of a job is doing, as of its last checkpoint.
#[derive(Serialize)]
pub struct Status {
    /// The version of these keys.
    pub schema: u32,
    /// The name of the run's folder.
    pub run: String,
    /// Of the job as a whole.
    pub state: JobState,
    /// It runs, and `--paused`, `--delay`, `--duration` or `rexec pause` keeps it from being recorded.
    pub is_paused: bool,
    /// Since the newest checkpoint.
    pub age_seconds: f64,
    /// The ranks in a wait cycle, in ascending order.
    pub deadlock: Vec<u32>,
    /// Gravest first.
    pub findings: Vec<Finding>,
    /// In order, with those that have written nothing.
    pub ranks: Vec<Rank>,
}

/// How far a job has got.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// No rank has written a checkpoint.
    Starting,
    /// Some rank is still writing checkpoints.
    Running,
    /// Some ranks have not told of their end, and none of those has been heard of lately.
    Stale,
    /// Every rank has told of its end.
    Ended,
}

/// What a rank or a thread is doing, in the order in which they are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It has had a fatal fault.
    Crashed,
    /// It is in a wait cycle.
    Deadlocked,
    /// A signal or a debugger has stopped it.
    Stopped,
    /// Its collector has not been heard of lately.
    Stale,
    /// A signal has ended it.
    Killed,
    /// It is at work, outside all calls.
    Running,
    /// It is in no call, and hardly uses the CPU.
    Idle,
    /// It is in a loop of polls that find nothing.
    Polling,
    /// It is in a call.
    Waiting,
    /// It has ended by itself.
    Exited,
    /// It has written nothing, or went on unrecorded.
    #[default]
    Unknown,
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One rank.
#[derive(Default, Serialize)]
pub struct Rank {
    /// Its rank.
    pub rank: u32,
    /// What it is doing.
    pub state: State,
    /// Of the thread that says the most about the rank.
    #[serde(flatten)]
    pub position: Position,
    /// Where it runs.
    pub host: Option<String>,
    /// Of the process that stands for it.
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

/// A call of NCCL's or RCCL's whose work has not been seen to end.
#[derive(Clone, Serialize)]
pub struct Exchange {
    /// The function.
    pub call: String,
    /// Such as `solve (grid.c:40)`.
    pub site: String,
    /// What it was given.
    pub bytes: u64,
    /// Since it was queued.
    pub seconds: f64,
    /// Its place among its communicator's collectives, from 1.
    pub ordinal: Option<u64>,
    /// Of a send or a receive, as its communicator numbers it.
    pub peer: Option<u32>,
}

/// One thread of a rank.
#[derive(Serialize)]
pub struct Thread {
    /// Its process's number within the rank.
    pub process: u32,
    /// Its number within the process.
    pub thread: u32,
    /// The system's id.
    pub tid: u32,
    /// What it is doing.
    pub state: State,
    /// Where it is.
    #[serde(flatten)]
    pub position: Position,
}

/// Where a thread is: its call, or else its place in the code.
#[derive(Clone, Default, Serialize)]
pub struct Position {
    /// The function, if it is in one or polls with one.
    pub call: Option<String>,
    /// This and the next four describe the operation that holds the call up, or else its first.
    pub operation: Option<OperationKind>,
    /// A rank in `MPI_COMM_WORLD`; for a collective, its root.
    pub peer: Option<u32>,
    /// Of a send or a receive, unless it is a wildcard.
    pub tag: Option<i32>,
    /// A receive takes a message from any rank.
    pub any_source: bool,
    /// A receive takes a message with any tag.
    pub any_tag: bool,
    /// In the call or, outside one, since the last. Up to the checkpoint.
    pub seconds: f64,
    /// Such as `solve (grid.c:40)`: the call or, outside one, a recent sample.
    pub site: Option<String>,
    /// The thread that has the mutex that it waits for.
    pub holder: Option<u32>,
}

/// What an MPI operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum OperationKind {
    /// It sends a message.
    Send,
    /// It receives a message.
    Receive,
    /// It takes part in a collective.
    Collective,
}

/// Something that is wrong with the job.
#[derive(Serialize)]
pub struct Finding {
    /// What it is.
    pub kind: Kind,
    /// Those that wait, or that it is about.
    pub ranks: Vec<u32>,
    /// The ranks that they wait for.
    pub caused_by: Vec<u32>,
    /// In a sentence.
    pub message: String,
    /// Further lines, such as where each rank is.
    pub details: Vec<String>,
}

/// The kinds of [`Finding`], gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Ranks wait for each other.
    Deadlock,
    /// Threads of one process wait for each other.
    MutexDeadlock,
    /// Ranks wait for a deadlock that they are not in.
    BehindDeadlock,
    /// Some ranks have not entered a collective that others wait in.
    MissingFromCollective,
    /// The rank that died first.
    FirstDeath,
    /// Ranks wait for one that has ended or is stopped.
    AbsentPeer,
    /// The members of a communicator of NCCL's or RCCL's disagree on a collective.
    MismatchedCollective,
    /// A collective of NCCL's or RCCL's has not been seen to end.
    UnfinishedCollective,
    /// A cycle that a polling loop or an idle thread could still break.
    Standstill,
    /// Some ranks' checkpoints are old.
    Stale,
    /// Some ranks' waits cannot be followed.
    NotChecked,
}

impl Finding {
    pub(super) fn new(kind: Kind, ranks: Vec<u32>, message: String) -> Self {
        Self { kind, ranks, caused_by: Vec::new(), message, details: Vec::new() }
    }
}
