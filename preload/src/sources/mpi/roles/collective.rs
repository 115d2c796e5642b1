//! Roles for collectives: how many bytes this rank's buffers give and get.
//!
//! An argument is read only on the ranks where the standard gives it a meaning. A root's own
//! block counts whether or not it is passed in place.

use rexec_record::live::{Direction, ROOT_HERE};
use rexec_record::stored::timeline::{ANY, UNKNOWN};

use super::neighbours;
use crate::sources::mpi::abi::Abi;
use crate::sources::mpi::call::{Call, Epilogue};
use crate::sources::mpi::word::{Count, Word};

/// A buffer with a block for each peer.
#[derive(Clone, Copy)]
pub enum Blocks {
    /// One count and one type.
    Even(Count, Word),
    /// An array of counts and one type.
    Counted(Count, Word),
    /// Arrays of both.
    Typed(Count, Word),
}

impl Blocks {
    unsafe fn one(self, abi: &Abi, peer: usize) -> u64 {
        match self {
            Self::Even(count, datatype) => abi.bytes(count.get(), abi.handle(datatype)),
            Self::Counted(counts, datatype) => abi.bytes(counts.at(peer), abi.handle(datatype)),
            Self::Typed(counts, types) => abi.bytes(counts.at(peer), abi.handle_at(types, peer)),
        }
    }

    unsafe fn all(self, abi: &Abi, peers: usize) -> u64 {
        match self {
            Self::Even(..) => self.one(abi, 0).saturating_mul(peers as u64),
            Self::Counted(counts, datatype) => {
                let count = (0..peers).map(|peer| counts.at(peer)).fold(0, u64::saturating_add);
                abi.bytes(count, abi.handle(datatype))
            }
            Self::Typed(..) => {
                (0..peers).map(|peer| self.one(abi, peer)).fold(0, u64::saturating_add)
            }
        }
    }

    /// TAU's measure, given [`Self::all`]: one block where all are alike, and otherwise the sum.
    fn size(self, all: u64, peers: usize) -> u64 {
        if let Self::Even(..) = self { all / peers.max(1) as u64 } else { all }
    }
}

/// How data moves. Blocks that are sent come before those received. A `Word` before them is the
/// send buffer, which may be `MPI_IN_PLACE`, and one after them is the root.
#[derive(Clone, Copy)]
pub enum Pattern {
    /// The ranks come together, but none of the program's data moves.
    Meeting,
    Broadcast(Blocks, Word),
    Reduce(Blocks, Word),
    AllReduce(Blocks),
    ExclusiveScan(Blocks),
    ReduceScatter(Blocks),
    Gather(Blocks, Blocks, Word),
    Scatter(Blocks, Blocks, Word),
    AllGather(Word, Blocks, Blocks),
    AllToAll(Word, Blocks, Blocks),
    Neighbours(Blocks, Blocks),
}

/// Bytes sent, bytes received, and TAU's size.
type Volume = (u64, u64, Option<u64>);

/// This rank's place in a communicator.
#[derive(Clone, Copy)]
struct Member {
    abi: &'static Abi,
    comm: u64,
}

impl Member {
    /// `None` on a null communicator, so that the error is the real function's.
    #[inline(always)]
    fn of(call: &Call, comm: Word) -> Option<Self> {
        let (abi, comm) = (call.abi, call.abi.handle(comm));
        (comm != abi.comm_null && comm != 0).then_some(Self { abi, comm })
    }

    unsafe fn rank(self) -> usize {
        self.abi.rank(self.comm).max(0) as usize
    }

    unsafe fn is_inter(self) -> bool {
        self.abi.remote_size(self.comm).is_some()
    }

    unsafe fn peers(self) -> usize {
        self.abi.remote_size(self.comm).unwrap_or_else(|| self.abi.size(self.comm))
    }

    /// The root's block for itself, which an inter-communicator's root does not have.
    unsafe fn own(self, blocks: Blocks) -> u64 {
        if self.is_inter() { 0 } else { blocks.one(self.abi, self.rank()) }
    }

    #[inline(always)]
    fn root(self, pattern: Pattern) -> i32 {
        use Pattern::*;
        match pattern {
            Broadcast(_, root) | Reduce(_, root) | Gather(.., root) | Scatter(.., root) => {
                match root.int() {
                    root if root == self.abi.root => ROOT_HERE,
                    // Beside the root of an inter-communicator, a rank is not told which that is.
                    ..0 => UNKNOWN,
                    root => root,
                }
            }
            _ => ANY,
        }
    }

    #[inline(never)]
    unsafe fn volume(self, pattern: Pattern, root: i32) -> Volume {
        let abi = self.abi;
        let is_root = || root == ROOT_HERE || (root as usize == self.rank() && !self.is_inter());
        let sized = |sent, received, size| (sent, received, Some(size));
        match pattern {
            _ if root == UNKNOWN => (0, 0, None),
            Pattern::Meeting => (0, 0, None),
            Pattern::Broadcast(data, _) => {
                let bytes = data.one(abi, 0);
                if is_root() { sized(bytes, 0, bytes) } else { sized(0, bytes, bytes) }
            }
            Pattern::Reduce(data, _) => {
                let bytes = data.one(abi, 0);
                if is_root() { sized(self.own(data), bytes, bytes) } else { sized(bytes, 0, bytes) }
            }
            Pattern::AllReduce(data) => {
                let bytes = data.one(abi, 0);
                sized(bytes, bytes, bytes)
            }
            Pattern::ExclusiveScan(data) => {
                let bytes = data.one(abi, 0);
                sized(bytes, if self.rank() == 0 { 0 } else { bytes }, bytes)
            }
            Pattern::ReduceScatter(results) => {
                let received = results.one(abi, self.rank());
                sized(results.all(abi, abi.size(self.comm)), received, received)
            }
            Pattern::Gather(_, receive, _) if is_root() => {
                let peers = self.peers();
                let received = receive.all(abi, peers);
                sized(self.own(receive), received, receive.size(received, peers))
            }
            Pattern::Gather(send, ..) => (send.one(abi, 0), 0, None),
            Pattern::Scatter(send, ..) if is_root() => {
                let peers = self.peers();
                let sent = send.all(abi, peers);
                sized(sent, self.own(send), send.size(sent, peers))
            }
            Pattern::Scatter(send, receive, _) => {
                let received = receive.one(abi, 0);
                (0, received, matches!(send, Blocks::Even(..)).then_some(received))
            }
            Pattern::AllGather(buffer, send, receive) => {
                let peers = self.peers();
                let received = receive.all(abi, peers);
                let sent =
                    if buffer == abi.in_place { self.own(receive) } else { send.one(abi, 0) };
                sized(sent, received, receive.size(received, peers))
            }
            Pattern::AllToAll(buffer, send, receive) => {
                let peers = self.peers();
                let received = receive.all(abi, peers);
                let sent = if buffer == abi.in_place { received } else { send.all(abi, peers) };
                sized(sent, received, receive.size(sent.saturating_add(received), peers))
            }
            Pattern::Neighbours(send, receive) => {
                let (mut sent, mut received) = (0u64, 0u64);
                neighbours::for_each(abi, self.comm, |direction, place, _| match direction {
                    Direction::Out => sent = sent.saturating_add(send.one(abi, place)),
                    Direction::In => received = received.saturating_add(receive.one(abi, place)),
                });
                sized(sent, received, sent.saturating_add(received))
            }
        }
    }

    #[inline(never)]
    unsafe fn note_neighbours(self, call: &Call, send: Blocks, request: Option<u64>) {
        let Self { abi, comm } = self;
        neighbours::for_each(abi, comm, |direction, place, peer| {
            if direction == Direction::Out {
                call.note(record!(Neighbour { comm, peer, bytes: send.one(abi, place), request }));
            }
        });
    }
}

/// `comm` may also stand for a window or a file.
#[inline(always)]
pub(super) fn meet(call: &Call, comm: u64) {
    call.note(record!(Collective { comm, root: ANY, sent: 0, received: 0, size: None }));
}

#[inline(always)]
pub unsafe fn collective(call: &Call, pattern: Pattern, comm: Word) -> impl Epilogue + use<> {
    let me = Member::of(call, comm);
    match (me, pattern) {
        (None, _) => {}
        (Some(me), Pattern::Meeting) => meet(call, me.comm),
        (Some(me), _) => {
            let root = me.root(pattern);
            let (sent, received, size) = match pattern {
                _ if !call.needs_sizes() => (0, 0, None),
                // It needs to know nothing about the communicator.
                Pattern::AllReduce(Blocks::Even(count, datatype)) => {
                    let bytes = call.bytes(count.get(), datatype);
                    (bytes, bytes, Some(bytes))
                }
                _ => call.ask(|_| me.volume(pattern, root)),
            };
            call.note(record!(Collective { comm: me.comm, root, sent, received, size }));
        }
    }
    inline!(|call| {
        if let (Some(me), Pattern::Neighbours(send, _)) = (me, pattern)
            && call.worked()
        {
            call.publish();
            me.note_neighbours(call, send, None);
        }
    })
}

pub unsafe fn persistent_collective(
    _: &Call,
    pattern: Pattern,
    comm: Word,
    request: Word,
) -> impl Epilogue + use<> {
    move |call: &Call| note_persistent(call, pattern, comm, request)
}

#[inline(never)]
unsafe fn note_persistent(call: &Call, pattern: Pattern, comm: Word, request: Word) {
    let Some(me) = Member::of(call, comm).filter(|_| call.worked()) else { return };
    let (request, comm, root) = (call.abi.handle_at(request, 0), me.comm, me.root(pattern));
    let (sent, received, size) = me.volume(pattern, root);
    call.note(record!(PersistentCollective { request, comm, root, sent, received, size }));
    if let Pattern::Neighbours(send, _) = pattern {
        me.note_neighbours(call, send, Some(request));
    }
}
