//! Communicators, messages and their counts.

use prost::{Enumeration, Message};

use super::Sizes;

/// The members of a communicator, in rank order. A member outside this job's world is negative.
#[derive(Clone, PartialEq, Message)]
pub struct Group {
    /// The side of the process that made it.
    #[prost(message, repeated, tag = 1)]
    pub local: Vec<RankRange>,
    /// An inter-communicator's other side.
    #[prost(message, repeated, tag = 2)]
    pub remote: Vec<RankRange>,
}

/// Evenly spaced ranks.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct RankRange {
    /// The first.
    #[prost(sint32, tag = 1)]
    pub first: i32,
    /// The distance from each to the next.
    #[prost(sint32, tag = 2)]
    pub stride: i32,
    /// How many there are.
    #[prost(uint32, tag = 3)]
    pub count: u32,
}

impl RankRange {
    /// The rank at `index`, were the range that long.
    pub fn at(self, index: u32) -> i32 {
        self.first.wrapping_add(self.stride.wrapping_mul(index as i32))
    }

    /// Takes `rank` in if it continues the range.
    pub fn extend(&mut self, rank: i32) -> bool {
        if self.count == 1 {
            self.stride = rank.wrapping_sub(self.first);
        }
        let continues = self.at(self.count) == rank;
        self.count += u32::from(continues);
        continues
    }
}

/// A process's place in `MPI_COMM_WORLD`.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct World {
    /// Its own.
    #[prost(uint32, tag = 1)]
    pub rank: u32,
    /// How many ranks there are.
    #[prost(uint32, tag = 2)]
    pub size: u32,
    /// The ticks at which `MPI_Init` was called, and returned. 0 for a session.
    #[prost(uint64, tag = 3)]
    pub init_start: u64,
    /// See `init_start`.
    #[prost(uint64, tag = 4)]
    pub init_end: u64,
}

/// A way in which a call moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Enumeration)]
pub enum Transfer {
    /// A point-to-point message, at its sender.
    Send = 0,
    /// The same, at its receiver.
    Receive = 1,
    /// A collective operation.
    Collective = 2,
    /// What a neighbourhood collective sends to one peer.
    Neighbour = 3,
    /// One-sided, counted at the origin.
    Put = 4,
    /// One-sided, counted at the origin.
    Get = 5,
    /// MPI-IO.
    FileRead = 6,
    /// MPI-IO.
    FileWrite = 7,
    /// Not sizes but bandwidths, in bytes per [`Transfer::RATE_TICKS`].
    FileReadRate = 8,
    /// As `FileReadRate`.
    FileWriteRate = 9,
    /// Through libfabric. In place of a peer, these have an index into [`MpiLibrary::providers`].
    FabricOut = 10,
    /// As `FabricOut`.
    FabricIn = 11,
    /// What a call of NCCL's or RCCL's was given: its count times its type's size.
    DeviceExchange = 12,
}

impl Transfer {
    /// The unit of time for the two rates.
    pub const RATE_TICKS: u64 = 1 << 30;

    /// Whether its sizes add up to what a call has moved. The others repeat those, or are rates.
    #[inline(always)]
    pub fn is_payload(self) -> bool {
        use Transfer::*;
        matches!(
            self,
            Send | Receive | Collective | Put | Get | FileRead | FileWrite | DeviceExchange
        )
    }
}

/// Message sizes. A receive counts in the call that completed it, with the bytes that arrived.
///
/// A collective's size is the one TAU reports: a count times its type's size, both directions
/// added for an all-to-all, and all counts added for the `v` and `w` forms. Only the root has one
/// for `MPI_Gather`, `MPI_Gatherv` and `MPI_Scatterv`.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Traffic {
    /// How the data moved.
    #[prost(enumeration = "Transfer", tag = 1)]
    pub transfer: i32,
    /// Negative for a collective, a file, and a peer whose world rank is unknown.
    #[prost(sint32, tag = 2)]
    pub peer: i32,
    /// The sizes.
    #[prost(message, required, tag = 3)]
    pub bytes: Sizes,
}

/// The messages that MPI keeps in order. For a collective, `peer` is the root.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Channel {
    /// A hash of parent, members and creation order, which is the same on every member. A window,
    /// a file, a partitioned request and a persistent collective each have one of their own.
    #[prost(fixed64, tag = 1)]
    pub communicator: u64,
    /// May be [`crate::stored::timeline::ANY`] or [`crate::stored::timeline::UNKNOWN`].
    #[prost(sint32, tag = 2)]
    pub peer: i32,
    /// May be [`crate::stored::timeline::ANY`].
    #[prost(sint32, tag = 3)]
    pub tag: i32,
}

impl Channel {
    /// The communicators whose names are no hashes.
    pub const UNKNOWN: u64 = 0;
    /// `MPI_COMM_WORLD`.
    pub const WORLD: u64 = 1;
    /// `MPI_COMM_SELF`.
    pub const SELF: u64 = 2;
}

/// A send, a receive or a collective that is in progress.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Operation {
    /// Which of those it is.
    #[prost(enumeration = "Transfer", tag = 1)]
    pub transfer: i32,
    /// A receive's may have wildcards.
    #[prost(message, required, tag = 2)]
    pub channel: Channel,
    /// What it sends.
    #[prost(uint64, tag = 3)]
    pub bytes: u64,
    /// Its place among the collector's operations: see [`crate::stored::timeline`].
    #[prost(uint64, tag = 4)]
    pub number: u64,
}

/// A process's part of a [`super::SegmentHeader`].
#[derive(Clone, PartialEq, Message)]
pub struct ProcessHeader {
    /// Its [`super::Process::id`].
    #[prost(uint32, tag = 1)]
    pub process: u32,
    /// Sends started, receives completed, and collectives started (with peer and tag 0).
    #[prost(message, repeated, tag = 2)]
    pub counts: Vec<ChannelCount>,
    /// There were too many channels to keep: one that is not listed has an unknown count, not 0.
    #[prost(bool, tag = 3)]
    pub counts_overflowed: bool,
    /// Receives that are posted and not yet complete, or whose end will never be known.
    #[prost(message, repeated, tag = 4)]
    pub posted: Vec<Operation>,
    /// Records have been lost, so no count can be trusted.
    #[prost(bool, tag = 5)]
    pub lossy: bool,
}

/// How many operations a channel has had.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct ChannelCount {
    /// Sends, receives or collectives.
    #[prost(enumeration = "Transfer", tag = 1)]
    pub transfer: i32,
    /// Which channel.
    #[prost(message, required, tag = 2)]
    pub channel: Channel,
    /// How many.
    #[prost(uint64, tag = 3)]
    pub count: u64,
    /// Unless it is 0, the count is that of the channel's tag plus n, for each bit n of this. Only
    /// a header has such.
    #[prost(fixed64, tag = 4)]
    pub tags: u64,
}

impl ChannelCount {
    /// One for each tag.
    pub fn each(self) -> impl Iterator<Item = Self> {
        let places = (0..64).filter(move |place| self.tags.max(1) >> place & 1 != 0);
        places.map(move |place| {
            let channel = Channel { tag: self.channel.tag.wrapping_add(place), ..self.channel };
            Self { channel, tags: 0, ..self }
        })
    }
}

/// What is known about the MPI that a process used.
#[derive(Clone, PartialEq, Message)]
pub struct MpiLibrary {
    /// It has none of the known ABIs: there are times and counts, but no messages.
    #[prost(bool, tag = 1)]
    pub is_unknown: bool,
    /// What it has told through TAU's class-allocation hooks.
    #[prost(message, repeated, tag = 2)]
    pub classes: Vec<ClassTotal>,
    /// Calls of `Tau_stop_class_allocation` that did not name the innermost open class.
    #[prost(uint64, tag = 3)]
    pub unbalanced_stops: u64,
    /// libfabric's, such as `tcp;ofi_rxm`.
    #[prost(string, repeated, tag = 4)]
    pub providers: Vec<String>,
}

/// Which of TAU's class-allocation hooks was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration)]
pub enum ClassEvent {
    /// A start and its stop.
    Built = 0,
    /// `Tau_track_class_allocation`.
    Tracked = 1,
    /// `Tau_track_class_deallocation`.
    Freed = 2,
}

/// The objects of one class that a thread told of through TAU's class-allocation hooks.
#[derive(Clone, PartialEq, Message)]
pub struct ClassTotal {
    /// Its [`super::Thread::id`].
    #[prost(uint32, tag = 1)]
    pub thread: u32,
    /// Of the innermost open call.
    #[prost(uint32, optional, tag = 2)]
    pub site: Option<u32>,
    /// Which hook.
    #[prost(enumeration = "ClassEvent", tag = 3)]
    pub event: i32,
    /// The class, and then those being built around it, outermost first.
    #[prost(string, repeated, tag = 4)]
    pub classes: Vec<String>,
    /// The objects' sizes.
    #[prost(message, required, tag = 5)]
    pub bytes: Sizes,
}

/// Text that fits in a record or an event: little-endian words, padded with zeroes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShortText(pub [u64; 3]);

impl ShortText {
    /// How many bytes fit.
    pub const LONGEST: usize = size_of::<Self>();

    /// Cuts off what does not fit.
    pub fn new(text: &[u8]) -> Self {
        let byte = |index| text.get(index).copied().unwrap_or(0);
        let word = |word| u64::from_le_bytes(std::array::from_fn(|index| byte(8 * word + index)));
        Self(std::array::from_fn(word))
    }

    /// Without the padding.
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        self.0.into_iter().flat_map(u64::to_le_bytes).take_while(|byte| *byte != 0)
    }
}

impl std::fmt::Display for ShortText {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        String::from_utf8_lossy(&self.bytes().collect::<Vec<_>>()).fmt(out)
    }
}

/// The ranks of one `MPI_Comm_spawn`, which are numbered after all earlier ones.
#[derive(Clone, PartialEq, Message)]
pub struct Spawn {
    /// The job-wide rank of the first.
    #[prost(uint32, tag = 1)]
    pub first_rank: u32,
    /// How many were spawned.
    #[prost(uint32, tag = 2)]
    pub count: u32,
    /// The ranks that spawned them.
    #[prost(message, repeated, tag = 3)]
    pub parents: Vec<RankRange>,
}

/// A send or a collective that has failed or been cancelled. It is on the timeline, but takes no
/// place on its channel.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Withdrawn {
    /// Its number among the timeline's operations.
    #[prost(uint64, tag = 1)]
    pub operation: u64,
    /// The one that started it.
    #[prost(uint32, tag = 2)]
    pub thread: u32,
    /// The path whose totals have counted it as a send, if any.
    #[prost(uint32, optional, tag = 3)]
    pub path: Option<u32>,
    /// The send's.
    #[prost(sint32, tag = 4)]
    pub peer: i32,
    /// The send's.
    #[prost(uint64, tag = 5)]
    pub bytes: u64,
}
