//! What a thread is doing at one moment, as far as that bears on causes.

use crate::RankRecording;
use crate::locations::Role;
use crate::recording::Blocker;
use crate::report::library_calls::LibraryCall;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Work,
    /// Busy, but only to wait for another thread.
    Spin,
    Lock,
    Sleep,
    Child,
    Io,
    /// Blocked on a pipe, a socket or a terminal.
    Stream,
    MpiStartup,
    Mpi,
    NoCore,
    Unknown,
}

/// Parts of the names of runtimes' functions that spin, and call nothing but the like.
const SPINS: [(State, &str); 2] = [
    (
        State::Lock,
        "pthread_spin_lock tMPI_Spinlock_lock GOMP_critical_ omp_set_lock omp_set_nest_lock \
         __kmp_acquire_",
    ),
    (
        State::Spin,
        "sched_yield tMPI_Event_wait tMPI_Barrier_wait tMPI_Spinlock_barrier_wait \
         blas_thread_server exec_blas_async_wait __kmp_wait receive_or_steal_task",
    ),
];
/// So many frames without a name are passed over.
const MAX_UNNAMED: usize = 2;

impl State {
    /// `None` unless the stack is in a runtime's busy wait.
    pub fn spinning(recording: &RankRecording, frame: u32) -> Option<Self> {
        let mut places = recording.stack(frame).map(|code| recording.places(code).swap_remove(0));
        let leaf = places.next()?;
        // OpenBLAS runs its kernels from the function that spins.
        let is_runtimes = leaf.module.contains("omp");
        let callers = places.take(if is_runtimes { MAX_UNNAMED } else { 0 });
        let named = [leaf].into_iter().chain(callers).find(|it| it.has_symbol)?;
        let has_it = |names: &str| names.split(' ').any(|it| named.function.contains(it));
        SPINS.iter().find(|(_, names)| has_it(names)).map(|(state, _)| *state)
    }

    /// For a sample outside calls.
    pub fn sampled_in(recording: &RankRecording, frame: u32) -> Self {
        let is_io = || LibraryCall::of(recording, frame).is_some_and(LibraryCall::is_io);
        Self::spinning(recording, frame)
            .unwrap_or_else(|| if is_io() { Self::Io } else { Self::Work })
    }

    pub fn blocked_on(blocker: Blocker) -> Self {
        use Blocker::*;
        match blocker {
            Sleep => Self::Sleep,
            Child => Self::Child,
            Read | Write | Sync | Metadata | Paging => Self::Io,
            Stream => Self::Stream,
            Futex | Unknown => Self::Unknown,
        }
    }

    pub fn in_call(role: Role) -> Self {
        match role {
            Role::Io => Self::Io,
            Role::Lock => Self::Lock,
            Role::MpiInit => Self::MpiStartup,
            _ if role.is_mpi() => Self::Mpi,
            // It waits for work that it has handed to a device or to other threads.
            _ => Self::Work,
        }
    }
}
