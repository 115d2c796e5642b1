//! The events inside MPI calls. Their kinds are 5 to 12, and 64 and up.
//!
//! Each `Send`, `Post` and `Collective` is an *operation* and takes the collector's next number.
//! Later events name one by its *age*: 0 for the latest.

/// A wildcard for a peer or a tag; also "no root".
pub const ANY: i32 = -1;
/// A peer outside this job's world, or in a communicator that rexec did not see made.
pub const UNKNOWN: i32 = -2;

macro_rules! and_mpi_events { ($consumer:ident { $($others:tt)* }) => { $consumer! {
    $($others)*
    5 Send { channel: Channel; bytes }
    /// A receive is posted. The channel may hold wildcards.
    6 Post { pattern: Channel }
    7 Receive { age: u64, channel: Channel; bytes }
    /// A probe found this message, and left it.
    8 Probe { channel: Channel, bytes: u64 }
    /// The bytes are all that this rank's buffers give and get. The channel's peer is the root.
    9 Collective { channel: Channel, group: u32, sent: u64, received: u64 }
    /// A non-blocking send or collective is complete. Among the long calls, which have no ages,
    /// that operation follows.
    10 Complete { age: u64 }
    /// A send failed or was cancelled: there is no message.
    11 Unsend { age: u64, channel: Channel }
    /// A receive failed or was cancelled.
    12 Unpost { age: u64 }
    /// The next event is from a call made during a pause. It only keeps the numbering right, and
    /// its time is rough.
    64 Unseen {}
    /// What the call's neighbourhood collective sends to one peer.
    65 Neighbour { peer: i32, bytes: u64 }
    /// A one-sided call. The channel's communicator is the window.
    66 Access { channel: Channel, put: u64, got: u64 }
    67 FileData { read: u64, written: u64 }
    /// The next operation is the `ordinal`-th on its channel or communicator, counting from 1. Only
    /// the file of long calls stores it.
    68 Ordinal { ordinal: u64 }
    /// A libfabric call has started a transfer. A receive's bytes are its buffer's.
    69 Fabric { provider: ShortText, bytes: u64 }
} } }
pub(super) use and_mpi_events;
