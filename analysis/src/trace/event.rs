//! The events of a trace.

use crate::recording::{Blocker, Channel, Gauge, Outcome, ShortText, Work};

/// One thing that happened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    /// In nanoseconds since the epoch.
    pub time: u64,
    /// An index into [`RankRecording::threads`](crate::RankRecording::threads).
    pub thread: usize,
    /// What happened.
    pub kind: EventKind,
}

/// The same at both ends of a message, and different from that of any other in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageId(pub u64);

/// One end of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Message {
    /// Every send, posted receive and collective has a number that is unique in its recording,
    /// whether it blocks or not. Later events name it by that.
    pub request: u64,
    /// `None` where it cannot be known, as after lost records.
    pub id: Option<MessageId>,
    /// The communicator, the other end's rank in `MPI_COMM_WORLD`, and the tag.
    pub channel: Channel,
    /// Its size.
    pub bytes: u64,
}

/// One member's part in a collective.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CollectiveCall {
    /// As in [`Message`].
    pub request: u64,
    /// As in [`Channel`].
    pub communicator: u64,
    /// Its place among the communicator's collectives, from 1, which is the same on every member.
    pub ordinal: Option<u64>,
    /// A rank in `MPI_COMM_WORLD`, or [`ANY`](crate::recording::ANY) if it has no root.
    pub root: i32,
    /// An index into [`RankRecording::groups`](crate::RankRecording::groups), unless it is damaged.
    pub group: u32,
    /// The bytes that this member's buffers give.
    pub sent: u64,
    /// The bytes that they get.
    pub received: u64,
}

/// What a long call in a gap did. A receive's id is wrong if its channel's receives completed out
/// of order, and the other end may be missing. So these serve for estimates, but not for arrows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GapOperation {
    /// As [`EventKind::Send`].
    Send(Message),
    /// As [`EventKind::Recv`].
    Recv(Message),
    /// As [`EventKind::Collective`], but without sizes.
    Collective(CollectiveCall),
}

impl GapOperation {
    /// The request of each of them, since a gap keeps no numbers.
    pub const NO_REQUEST: u64 = u64::MAX;

    /// The event that it would be outside a gap.
    pub fn as_event(self) -> EventKind {
        match self {
            Self::Send(message) => EventKind::Send(message),
            Self::Recv(message) => EventKind::Recv(message),
            Self::Collective(call) => EventKind::Collective(call),
        }
    }
}

/// What happened. All kinds from `Send` to `Kernel` are *details* of the innermost open call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant's text describes its fields")]
pub enum EventKind {
    /// A call or a region begins. [`RankRecording::site`](crate::RankRecording::site) names it.
    Enter { site: u32 },
    /// The innermost call, which began at `entered`, ends. It has no outcome if it is *cut*: it goes
    /// on, but the trace does not, because of a gap or a window's edge.
    Leave { site: u32, entered: u64, outcome: Option<Outcome> },

    /// A send starts.
    Send(Message),
    /// A receive is posted. The pattern may hold wildcards.
    Post { request: u64, pattern: Channel },
    /// A posted receive is complete.
    Recv(Message),
    /// A collective starts.
    Collective(CollectiveCall),
    /// A non-blocking send or collective is complete.
    Complete { request: u64 },
    /// A send that the trace has shown, or that began before a gap, has failed or was cancelled.
    CancelSend { request: u64 },
    /// A posted receive has failed or was cancelled.
    CancelRecv { request: u64 },
    /// A long call in a gap starts an operation or, if `is_awaited`, completes an earlier call's.
    InGap { operation: GapOperation, is_awaited: bool },
    /// A probe has found this message, and left it.
    Probe { channel: Channel, bytes: u64 },
    /// A neighbourhood collective sends this much to one peer.
    Neighbour { peer: i32, bytes: u64 },
    /// A one-sided call puts and gets so many bytes. The channel's communicator is MPI's window.
    Access { channel: Channel, put: u64, got: u64 },
    /// An MPI-IO call moves so many bytes.
    FileData { read: u64, written: u64 },
    /// A libfabric call starts a transfer.
    Fabric { provider: ShortText, bytes: u64 },
    /// The call stands for `count` polls or untimed calls, which together took `busy_ns` of it.
    Folded { count: u64, busy_ns: u64 },
    /// The call is made from the stack `frame`. It also stands for `others_ns` of calls without one.
    Callers { frame: u32, others_ns: u64 },
    /// The address of the lock, barrier or the like that the call waits for.
    Object { address: u64 },
    /// The thread that had the mutex when the call began to wait for it.
    Holder { tid: u32 },
    /// The call works on a file, which
    /// [`RankRecording::file_name`](crate::RankRecording::file_name) names.
    File { file: u32 },
    /// An I/O call or a GPU's call has moved so many bytes.
    Moved { bytes: u64 },
    /// The call gives a device work. The number is unique in the process.
    Launch { launch: u64 },
    /// The kernel that the call launches, which
    /// [`RankRecording::work_name`](crate::RankRecording::work_name) names.
    Kernel { name: u32 },

    /// The thread is sampled in the stack `frame`, and the sample stands for so many periods.
    Sample { frame: u32, periods: u64 },
    /// The thread was blocked in the stack `frame` up to now. Of short stays, one stands for several.
    Blocked { frame: u32, blocker: Blocker, ns: u64 },
    /// rexec has kept the thread from running for so long, up to now.
    Stall { ns: u64 },
    /// The program gives a value to a counter, which
    /// [`RankRecording::name`](crate::RankRecording::name) names.
    Counter { name: u32, value: f64 },
    /// So many of the thread's records are missing from about here.
    Lost { records: u64 },
    /// The timeline has a gap from now `until` then, and every thread gets this event. If
    /// `min_call_ns` is present, the gap still has the *long calls*: all that took so long, and
    /// those that may have ended such calls on other ranks.
    Gap { until: u64, min_call_ns: Option<u64> },

    /// A reading for the thread's process.
    Gauge { gauge: Gauge, value: u64 },
    /// Work starts on one of the process's streams, and takes `ns`. `detail` is its name if it
    /// [has one](Work::is_named), and otherwise its bytes. `launch` is 0 if it is not known.
    Work { stream: u32, work: Work, detail: u64, ns: u64, launch: u64 },
}

impl EventKind {
    /// Whether it describes the innermost open call.
    #[inline(always)]
    pub fn is_detail(&self) -> bool {
        use EventKind::*;
        !matches!(self, Enter { .. } | Leave { .. } | Lost { .. } | Gap { .. } | Counter { .. })
            && !matches!(self, Sample { .. } | Stall { .. } | Gauge { .. } | Work { .. })
            && !matches!(self, Blocked { .. })
    }
}

/// What traces and tables call the outcome of a [`EventKind::Leave`].
pub fn outcome_name(outcome: Option<Outcome>) -> &'static str {
    outcome.map_or("cut", Outcome::name)
}
