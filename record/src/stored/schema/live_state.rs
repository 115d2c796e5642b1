//! Where processes and threads stand at a checkpoint: enough to tell who waits for whom.

use prost::Message;

use super::{ChannelCount, Operation, Transfer};

/// A process's account of its messages.
#[derive(Clone, PartialEq, Message)]
pub struct MessageCounts {
    /// As in [`super::ProcessHeader`].
    #[prost(message, repeated, tag = 1)]
    pub counts: Vec<ChannelCount>,
    /// These had too many channels. Sends and receives are then summed by peer, under an unknown
    /// communicator and any tag. Collectives that are not listed have an unknown count, not 0.
    #[prost(enumeration = "Transfer", repeated, tag = 2)]
    pub abridged: Vec<i32>,
    /// The requests that the program has started and not yet seen complete, oldest first.
    #[prost(message, repeated, tag = 3)]
    pub pending: Vec<Operation>,
    /// Records were lost, there are too many requests to list, or one is being cancelled.
    #[prost(bool, tag = 4)]
    pub is_unreliable: bool,
    /// One thread may call MPI while another is inside it.
    #[prost(bool, tag = 5)]
    pub is_thread_multiple: bool,
    /// The communicators in use, unless there are very many.
    #[prost(message, repeated, tag = 6)]
    pub memberships: Vec<Membership>,
}

/// A communicator that a process belongs to.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Membership {
    /// As in [`super::Channel`].
    #[prost(fixed64, tag = 1)]
    pub communicator: u64,
    /// An index into [`super::Checkpoint::groups`].
    #[prost(uint32, tag = 2)]
    pub group: u32,
}

/// What a thread has been doing lately. Times that say "about" may be late by a checkpoint.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Activity {
    /// Its start routine has returned.
    #[prost(bool, tag = 1)]
    pub has_ended: bool,
    /// About when it last entered or left a call that is no poll, or else when it started.
    #[prost(uint64, tag = 2)]
    pub last_call: u64,
    /// Present while it does little else.
    #[prost(message, optional, tag = 3)]
    pub polling: Option<Polling>,
    /// About when it last used the CPU in earnest, or 0.
    #[prost(uint64, tag = 4)]
    pub last_busy: u64,
    /// Absent if it was never sampled.
    #[prost(message, optional, tag = 5)]
    pub last_sample: Option<LastSample>,
    /// Of the mutex that its innermost call waits for.
    #[prost(message, optional, tag = 6)]
    pub owner: Option<MutexOwner>,
    /// Its open call may wait for more requests than it lists.
    #[prost(bool, tag = 7)]
    pub awaits_more: bool,
}

/// The thread does little but poll, and no message of its process starts or ends.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Polling {
    /// The poll that it makes most.
    #[prost(uint32, tag = 1)]
    pub site: u32,
    /// About when that began.
    #[prost(uint64, tag = 2)]
    pub since: u64,
}

/// Where a thread was last seen.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct LastSample {
    /// The stack's innermost frame.
    #[prost(uint32, tag = 1)]
    pub frame: u32,
    /// When.
    #[prost(uint64, tag = 2)]
    pub time: u64,
}

/// The thread that another waits for.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct MutexOwner {
    /// The kernel's number for it.
    #[prost(uint32, tag = 1)]
    pub tid: u32,
    /// A time at which it had the mutex.
    #[prost(uint64, tag = 2)]
    pub seen: u64,
}
