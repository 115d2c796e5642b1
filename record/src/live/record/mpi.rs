//! The records inside MPI calls.
//!
//! Handles are the MPI library's own, and ranks are relative to their communicator. The
//! collector reads all rings of a process in time order and resolves both.

use super::Word;

/// In place of a root's rank: `MPI_ROOT`, the caller itself on an inter-communicator.
pub const ROOT_HERE: i32 = -3;

/// Processes of other worlds are numbered from here, in the order of [`super::Record::Connected`].
pub const FIRST_FOREIGN_RANK: i32 = 1 << 28;

/// How many [`super::Record::Await`]s a call has at most: enough to say what a stuck call waits
/// for, without taxing a loop over a long array.
pub const MAX_AWAITED: usize = 32;

/// Which way data goes, seen from the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
}

impl Word for Direction {
    fn pack(self) -> u64 {
        self as u64
    }

    fn unpack(word: u64) -> Self {
        if word == Self::In as u64 { Self::In } else { Self::Out }
    }
}

/// A message's peer and tag. Either may be [`crate::stored::timeline::ANY`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub peer: i32,
    pub tag: i32,
}

impl Word for Envelope {
    #[inline(always)]
    fn pack(self) -> u64 {
        u64::from(self.peer as u32) << 32 | u64::from(self.tag as u32)
    }

    #[inline(always)]
    fn unpack(word: u64) -> Self {
        Self { peer: (word >> 32) as i32, tag: word as i32 }
    }
}

macro_rules! and_mpi_records { ($consumer:ident { $($others:tt)* }) => { $consumer! {
    $($others)*

    // The operations that an MPI call starts.
    Send { comm: u64, to: Envelope, bytes: u64 }
    Receive { comm: u64, from: Envelope }
    /// The size of that receive's buffer, since its status will say nothing true.
    Room { bytes: u64 }
    /// `root` may be `ANY`, `UNKNOWN` or [`ROOT_HERE`]. For `size`, see [`crate::stored::schema::Traffic`].
    Collective { comm: u64, root: i32, sent: u64, received: u64, size: Option<u64> }
    /// The call looks for a message without taking it; `bytes` is known once it has found one.
    Probe { comm: u64, from: Envelope, bytes: Option<u64> }
    /// The call's own receive got a message.
    Arrived { from: Envelope, bytes: u64 }
    /// What a neighbourhood collective sends to one peer: now, or at each start of `request`.
    Neighbour { comm: u64, peer: i32, bytes: u64, request: Option<u64> }
    /// A one-sided call. One that only synchronises has neither size.
    Access { window: u64, target: i32, put: Option<u64>, got: Option<u64> }
    /// `whole` if this call did all of the transfer, so that its length gives the bandwidth.
    FileData { direction: Direction, bytes: u64, whole: bool }

    // Operations that outlive their call.
    /// The call's operation goes on under this handle.
    Request { request: u64 }
    PersistentSend { request: u64, comm: u64, to: Envelope, bytes: u64 }
    PersistentReceive { request: u64, comm: u64, from: Envelope }
    PersistentCollective {
        request: u64, comm: u64, root: i32, sent: u64, received: u64, size: Option<u64>
    }
    Partitioned { request: u64, direction: Direction, comm: u64, with: Envelope, bytes: u64 }
    FileRequest { request: u64, direction: Direction }
    Start { request: u64 }
    /// The call blocks on this request, and perhaps on others.
    Await { request: u64 }
    /// `from` and `bytes` mean something only for a receive, and `cancelled` only after `Cancel`.
    Completed { request: u64, from: Envelope, bytes: u64, cancelled: bool }
    /// The call takes over a matched message's receive.
    Resume { request: u64 }
    Cancel { request: u64 }
    FreeRequest { request: u64 }

    /// The library has none of the known ABIs, so calls come without their arguments.
    UnknownLibrary {}
    /// The library has granted `MPI_THREAD_MULTIPLE`.
    ThreadMultiple {}

    /// The provider is a [`crate::stored::schema::ShortText`].
    Fabric { provider_0: u64, provider_1: u64, provider_2: u64, direction: Direction, bytes: u64 }

    // TAU's class-allocation hooks.
    /// The next piece of the name that goes with the coming record, as a `ShortText`.
    ClassName { text_0: u64, text_1: u64, text_2: u64 }
    ClassStart { size: u64, in_parent: bool }
    ClassStop { counts: bool }
    ClassTrack { size: u64, freed: bool }

    // Communicators. Windows and files count as duplicates of theirs.
    Session { rank: u32, size: u32 }
    World { world: u64, comm_self: u64, rank: u32, size: u32 }
    /// The next `count` members of the coming `Communicator`, as world ranks.
    Members { first: i32, stride: i32, count: u32, remote: bool }
    /// `parent` is absent when the members did not all start from one communicator.
    Communicator { comm: u64, parent: Option<u64>, tag: i32 }
    Duplicate { comm: u64, parent: u64 }
    FreeCommunicator { comm: u64 }
    /// The root is about to spawn `count` ranks, which will show `token` to join the run.
    Spawning { comm: u64, token: u64, count: u32 }
    /// The process has met `count` ranks: those that `spawner` has spawned, or else its own parents.
    Connected { spawner: Option<u64>, count: u32 }
} } }
pub(super) use and_mpi_records;
