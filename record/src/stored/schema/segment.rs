//! The header with which each part of a timeline starts.

use prost::Message;

use super::{OpenCall, ProcessHeader};

/// What a reader needs to start in the middle of the timeline.
#[derive(Clone, PartialEq, Message)]
pub struct SegmentHeader {
    /// The number that the next [`Operation`](super::Operation) gets.
    #[prost(uint64, tag = 1)]
    pub next_operation: u64,
    /// Their open calls.
    #[prost(message, repeated, tag = 2)]
    pub threads: Vec<ThreadHeader>,
    /// Their message counts.
    #[prost(message, repeated, tag = 3)]
    pub processes: Vec<ProcessHeader>,
    /// Messages have been left out since the last header, so even a reader that comes from there
    /// needs these counts.
    #[prost(bool, tag = 4)]
    pub follows_pause: bool,
}

/// A thread's part of a [`SegmentHeader`].
#[derive(Clone, PartialEq, Message)]
pub struct ThreadHeader {
    /// Its [`Thread::id`](super::Thread::id).
    #[prost(uint32, tag = 1)]
    pub thread: u32,
    /// Outermost first.
    #[prost(message, repeated, tag = 2)]
    pub open: Vec<OpenCall>,
}
