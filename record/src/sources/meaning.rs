//! What a recorded function does, so that no code has to guess it from a name.

/// Whether a call waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// It involves no other rank, thread or device.
    Local,
    /// It sets up a persistent operation, for `MPI_Start`.
    Prepares,
    /// It starts an operation, and returns without waiting for it.
    Starts,
    /// It returns at once, and programs call it in a loop until it finds something.
    Polls,
    /// It may wait without end.
    Blocks,
    /// It may wait, up to a deadline.
    Timed,
}

/// What a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing that an analysis has to know.
    Other,
    /// Starts MPI.
    Init,
    /// `MPI_Finalize`.
    Finalize,
    /// `MPI_Abort`.
    Abort,
    /// Sends a message.
    Send,
    /// Receives a message.
    Receive,
    /// Does both.
    SendReceive,
    /// Looks for a message.
    Probe,
    /// Starts persistent operations.
    Start,
    /// Completes all of its requests.
    CompleteAll,
    /// Completes as soon as one of its requests does.
    CompleteAny,
    /// Takes part in a collective.
    Collective(Collective),
    /// Reads or writes another rank's window.
    OneSided,
    /// Opens, flushes or closes an epoch of a window.
    Epoch,
    /// Works on a file.
    File,
    /// Takes a mutex.
    Mutex,
    /// Takes a read-write lock.
    ReadWriteLock,
    /// Waits for a thread to end.
    Join,
    /// Waits at a condition variable.
    Condition,
    /// Waits at a semaphore.
    Semaphore,
    /// Waits at a barrier of threads.
    Barrier,
    /// Waits for OpenMP tasks.
    TaskWait,
    /// An OpenMP worker waits for the next parallel region.
    Idle,
    /// Runs an OpenMP parallel region.
    Parallel,
    /// Launches a kernel or a graph.
    Launch,
    /// Waits for a device.
    Synchronize,
}

/// One of MPI's collective operations, in any of its forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the standard's names")]
pub enum Collective {
    Barrier,
    Bcast,
    Reduce,
    Allreduce,
    Scan,
    Exscan,
    ReduceScatter,
    ReduceScatterBlock,
    Gather,
    Gatherv,
    Scatter,
    Scatterv,
    Allgather,
    Allgatherv,
    Alltoall,
    Alltoallv,
    Alltoallw,
    /// Any of the neighbourhood collectives.
    Neighbour,
    /// `MPI_Comm_split`.
    Split,
    /// Makes any other communicator, or a window, on all members of a communicator.
    CreateHandle,
}

/// Who cannot leave a collective before every member has entered it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhoWaits {
    /// Every member, provided that it is a barrier or moves any data.
    All,
    /// The root, provided that it receives any data.
    Root,
    /// The standard promises nothing, or it depends on the counts.
    Unknown,
}

impl Collective {
    /// What holds in every MPI, since the result depends on all members.
    pub fn who_waits(self) -> WhoWaits {
        use Collective::*;
        match self {
            Barrier | Allreduce | Allgather | Alltoall | ReduceScatterBlock | Split => {
                WhoWaits::All
            }
            Reduce | Gather => WhoWaits::Root,
            Bcast | Scan | Exscan | ReduceScatter | Gatherv | Scatter | Scatterv | Allgatherv
            | Alltoallv | Alltoallw | Neighbour | CreateHandle => WhoWaits::Unknown,
        }
    }
}
