//! The records inside MPI calls.
//!
//! Handles are the MPI library's own, and ranks are relative to their communicator. The
//! collector reads all rings of a process in time order and resolves both.

use super::Word;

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
    /// `root` is negative if there is none. For `size`, see [`crate::stored::schema::Traffic`].
    Collective { comm: u64, root: i32, sent: u64, received: u64, size: Option<u64> }
    /// The call looks for a message without taking it; `bytes` is known once it has found one.
    Probe { comm: u64, from: Envelope, bytes: Option<u64> }
    /// The call's own receive got a message.
    Arrived { from: Envelope, bytes: u64 }

    // Operations that outlive their call.
    /// The call's operation goes on under this handle.
    Request { request: u64 }
    PersistentSend { request: u64, comm: u64, to: Envelope, bytes: u64 }
    PersistentReceive { request: u64, comm: u64, from: Envelope }
    Start { request: u64 }
    /// The call blocks on this request, and perhaps on others.
    Await { request: u64 }
    /// `from` and `bytes` mean something only for a receive, and `cancelled` only after `Cancel`.
    Completed { request: u64, from: Envelope, bytes: u64, cancelled: bool }
    /// The call takes over a matched message's receive.
    Resume { request: u64 }
    Cancel { request: u64 }
    FreeRequest { request: u64 }

    // Communicators.
    World { world: u64, comm_self: u64, rank: u32, size: u32 }
    /// The next `count` members of the coming `Communicator`, as world ranks.
    Members { first: i32, stride: i32, count: u32, remote: bool }
    /// `parent` is absent when the members did not all start from one communicator.
    Communicator { comm: u64, parent: Option<u64>, tag: i32 }
    Duplicate { comm: u64, parent: u64 }
    FreeCommunicator { comm: u64 }
} } }
pub(super) use and_mpi_records;
