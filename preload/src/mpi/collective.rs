//! Roles for collectives: how many bytes this rank's buffers give and get.
//!
//! An argument is read only on the ranks where the standard gives it a meaning. A root's own
//! block counts whether or not it is passed in place.

use rexec_record::live::Record;
use rexec_record::stored::timeline::ANY;

use super::abi::Abi;
use super::call::Call;
use super::word::Word;

/// A buffer with a block for each peer.
#[derive(Clone, Copy)]
pub enum Blocks {
    /// One count and one type.
    Even(Word, Word),
    /// An array of counts and one type.
    Counted(Word, Word),
    /// Arrays of both.
    Typed(Word, Word),
}

impl Blocks {
    fn one(self, abi: &Abi, peer: usize) -> u64 {
        let count_at = |counts: Word| Word(counts.read::<u32>(peer).into()).length();
        match self {
            Self::Even(count, datatype) => abi.bytes(count.length(), abi.handle(datatype)),
            Self::Counted(counts, datatype) => abi.bytes(count_at(counts), abi.handle(datatype)),
            Self::Typed(counts, types) => abi.bytes(count_at(counts), abi.handle_at(types, peer)),
        }
    }

    fn all(self, abi: &Abi, peers: usize) -> u64 {
        match self {
            Self::Even(..) => self.one(abi, 0).saturating_mul(peers as u64),
            Self::Counted(counts, datatype) => {
                let count = (0..peers).map(|peer| counts.read::<i32>(peer).max(0) as usize).sum();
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

/// This rank's place in a communicator.
struct Member<'a> {
    call: &'a Call<'a>,
    abi: &'static Abi,
    comm: u64,
}

#[derive(PartialEq)]
enum Part {
    Root,
    Leaf,
    /// Beside the root of an inter-communicator.
    Bystander,
}

impl<'a> Member<'a> {
    /// Does nothing on a null communicator, so that the error is the real function's.
    fn of(call: &'a Call, comm: Word, describe: impl FnOnce(Self)) {
        let (abi, comm) = (call.abi, call.abi.handle(comm));
        if comm != abi.comm_null && comm != 0 {
            describe(Self { call, abi, comm });
        }
    }

    fn rank(&self) -> usize {
        self.abi.rank(self.comm).max(0) as usize
    }

    fn is_inter(&self) -> bool {
        self.abi.remote_size(self.comm).is_some()
    }

    fn peers(&self) -> usize {
        self.abi.remote_size(self.comm).unwrap_or_else(|| self.abi.size(self.comm))
    }

    fn part(&self, root: Word) -> Part {
        match root.int() {
            root if root == self.abi.root => Part::Root,
            ..0 => Part::Bystander,
            root if root as usize == self.rank() && !self.is_inter() => Part::Root,
            _ => Part::Leaf,
        }
    }

    /// The root's block for itself, which an inter-communicator's root does not have.
    fn own(&self, blocks: Blocks) -> u64 {
        if self.is_inter() { 0 } else { blocks.one(self.abi, self.rank()) }
    }

    fn note(&self, root: Option<Word>, sent: u64, received: u64, size: Option<u64>) {
        let root = root.map_or(ANY, |root| root.int().max(ANY));
        self.call.note(Record::Collective { comm: self.comm, root, sent, received, size });
    }
}

#[inline(always)]
pub fn barrier(call: &Call, comm: Word) {
    Member::of(call, comm, |me| me.note(None, 0, 0, None));
}

pub fn broadcast(call: &Call, data: Blocks, root: Word, comm: Word) {
    Member::of(call, comm, |me| match me.part(root) {
        Part::Bystander => me.note(Some(root), 0, 0, None),
        part => {
            let bytes = data.one(me.abi, 0);
            let (sent, received) = if part == Part::Root { (bytes, 0) } else { (0, bytes) };
            me.note(Some(root), sent, received, Some(bytes));
        }
    });
}

pub fn reduce(call: &Call, data: Blocks, root: Word, comm: Word) {
    Member::of(call, comm, |me| match me.part(root) {
        Part::Bystander => me.note(Some(root), 0, 0, None),
        part => {
            let bytes = data.one(me.abi, 0);
            let (sent, received) =
                if part == Part::Root { (me.own(data), bytes) } else { (bytes, 0) };
            me.note(Some(root), sent, received, Some(bytes));
        }
    });
}

pub fn all_reduce(call: &Call, data: Blocks, comm: Word) {
    Member::of(call, comm, |me| {
        let bytes = data.one(me.abi, 0);
        me.note(None, bytes, bytes, Some(bytes));
    });
}

pub fn exclusive_scan(call: &Call, data: Blocks, comm: Word) {
    Member::of(call, comm, |me| {
        let bytes = data.one(me.abi, 0);
        me.note(None, bytes, if me.rank() == 0 { 0 } else { bytes }, Some(bytes));
    });
}

pub fn reduce_scatter(call: &Call, results: Blocks, comm: Word) {
    Member::of(call, comm, |me| {
        let received = results.one(me.abi, me.rank());
        me.note(None, results.all(me.abi, me.abi.size(me.comm)), received, Some(received));
    });
}

pub fn gather(call: &Call, send: Blocks, receive: Blocks, root: Word, comm: Word) {
    Member::of(call, comm, |me| match me.part(root) {
        Part::Bystander => me.note(Some(root), 0, 0, None),
        Part::Leaf => me.note(Some(root), send.one(me.abi, 0), 0, None),
        Part::Root => {
            let peers = me.peers();
            let received = receive.all(me.abi, peers);
            me.note(Some(root), me.own(receive), received, Some(receive.size(received, peers)));
        }
    });
}

pub fn scatter(call: &Call, send: Blocks, receive: Blocks, root: Word, comm: Word) {
    Member::of(call, comm, |me| match me.part(root) {
        Part::Bystander => me.note(Some(root), 0, 0, None),
        Part::Leaf => {
            let received = receive.one(me.abi, 0);
            me.note(Some(root), 0, received, matches!(send, Blocks::Even(..)).then_some(received));
        }
        Part::Root => {
            let peers = me.peers();
            let sent = send.all(me.abi, peers);
            me.note(Some(root), sent, me.own(send), Some(send.size(sent, peers)));
        }
    });
}

pub fn all_gather(call: &Call, buffer: Word, send: Blocks, receive: Blocks, comm: Word) {
    Member::of(call, comm, |me| {
        let peers = me.peers();
        let received = receive.all(me.abi, peers);
        let sent = if buffer == me.abi.in_place { me.own(receive) } else { send.one(me.abi, 0) };
        me.note(None, sent, received, Some(receive.size(received, peers)));
    });
}

pub fn all_to_all(call: &Call, buffer: Word, send: Blocks, receive: Blocks, comm: Word) {
    Member::of(call, comm, |me| {
        let peers = me.peers();
        let received = receive.all(me.abi, peers);
        let sent = if buffer == me.abi.in_place { received } else { send.all(me.abi, peers) };
        me.note(None, sent, received, Some(receive.size(sent.saturating_add(received), peers)));
    });
}
