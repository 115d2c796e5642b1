//! Comparing the ranks' message counts, to tell whether a message has its other end.
//!
//! Counts only grow. So if a receive needs a message that its sender's checkpoint has not counted,
//! the sender must get past that checkpoint first, whenever either was taken.

use rustc_hash::FxHashMap;

use super::snapshot::{LiveThread, RankState, Snapshot};
use crate::recording::{ANY, Channel, Group, MessageCounts, Operation, Transfer};

/// A transfer may be under way until it has had the time that it takes at this rate.
const SLOWEST_BYTES_PER_SECOND: f64 = 1e6;

/// What keeps an operation from completing.
#[derive(Clone, Copy, PartialEq)]
pub enum Blocker<T> {
    /// It is complete, though its call may not have said so.
    Done,
    /// It is under way, or nothing is known.
    Unknown,
    /// It cannot complete unless `T` acts.
    Certain(T),
    /// The same, unless the library has completed it alone, as by buffering a send.
    Likely(T),
}

impl<T> Blocker<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Blocker<U> {
        match self {
            Self::Done => Blocker::Done,
            Self::Unknown => Blocker::Unknown,
            Self::Certain(it) => Blocker::Certain(change(it)),
            Self::Likely(it) => Blocker::Likely(change(it)),
        }
    }

    pub fn target(self) -> Option<T> {
        match self {
            Self::Certain(it) | Self::Likely(it) => Some(it),
            Self::Done | Self::Unknown => None,
        }
    }
}

/// Messages sent to a rank, less those that it has received.
pub struct Backlog {
    /// The peer is the sender. Where counts are abridged, this covers all of that peer's channels.
    pub channel: Channel,
    /// Negative if the sender's checkpoint is behind.
    pub count: i64,
}

/// One rank's messages and collectives, as its checkpoint has them.
pub struct RankCounts<'a> {
    pub counts: &'a MessageCounts,
    groups: &'a [Group],
    /// Pending requests, and what open calls have started.
    operations: Vec<&'a Operation>,
    pub backlogs: Vec<Backlog>,
    /// How many it has started, by communicator.
    collectives: FxHashMap<u64, u64>,
    /// It has been inside MPI for a while, so the library has done all that it could for it.
    pub has_progressed: bool,
}

/// By rank, for those whose counts can be trusted.
pub struct Matching<'a>(FxHashMap<u32, RankCounts<'a>>);

fn is_abridged(counts: &MessageCounts, transfer: Transfer) -> bool {
    counts.abridged().any(|it| it == transfer)
}

fn counted(all: &MessageCounts, transfer: Transfer) -> impl Iterator<Item = (Channel, u64)> {
    all.counts.iter().filter(move |it| it.transfer() == transfer).map(|it| (it.channel, it.count))
}

/// Whether a message could be on both.
pub fn overlap(a: Channel, b: Channel) -> bool {
    let same = |a, b| a == b || a == ANY || b == ANY;
    (a.communicator == b.communicator || a.communicator.min(b.communicator) == Channel::UNKNOWN)
        && same(a.peer, b.peer)
        && same(a.tag, b.tag)
}

pub fn has_had_time(waiter: &LiveThread, bytes: u64) -> bool {
    bytes as f64 <= waiter.ns_since(waiter.since) as f64 / 1e9 * SLOWEST_BYTES_PER_SECOND
}

impl<'a> RankCounts<'a> {
    fn new(member: &RankState<'a>, snapshot: &Snapshot<'a>) -> Option<Self> {
        let counts = member.message_counts?;
        let threads = &snapshot.threads[member.threads.clone()];
        let open = threads.iter().flat_map(|live| &live.thread.open).flat_map(|it| &it.operations);
        let collectives = counted(counts, Transfer::Collective);
        Some(Self {
            counts,
            groups: &member.recording.groups,
            operations: counts.pending.iter().chain(open).collect(),
            backlogs: Vec::new(),
            collectives: collectives.map(|(it, n)| (it.communicator, n)).collect(),
            has_progressed: threads.iter().any(|it| it.awaits_messages() && it.has_lasted()),
        })
    }

    pub fn group(&self, communicator: u64) -> Option<&'a Group> {
        let known = self.counts.memberships.iter().find(|it| it.communicator == communicator)?;
        self.groups.get(known.group as usize).filter(|group| !group.local.is_empty())
    }

    pub fn collectives_on(&self, communicator: u64) -> Option<u64> {
        let none = (!is_abridged(self.counts, Transfer::Collective)).then_some(0);
        self.collectives.get(&communicator).copied().or(none)
    }

    fn started(&self, transfer: Transfer, channel: Channel) -> impl Iterator<Item = &Operation> {
        let all = self.operations.iter().copied();
        all.filter(move |it| it.transfer() == transfer && overlap(it.channel, channel))
    }

    fn backlog(&self, channel: Channel) -> impl Iterator<Item = i64> {
        self.backlogs.iter().filter(move |it| overlap(it.channel, channel)).map(|it| it.count)
    }
}

impl<'a> Matching<'a> {
    pub fn of(snapshot: &Snapshot<'a>) -> Self {
        let counts = |(rank, member): (&u32, _)| Some((*rank, RankCounts::new(member, snapshot)?));
        let mut matching: FxHashMap<_, _> = snapshot.members.iter().filter_map(counts).collect();
        let mut sent = FxHashMap::<u32, Vec<(Channel, i64)>>::default();
        let mut sums_sends = FxHashMap::default();
        for (&sender, &RankCounts { counts, .. }) in &matching {
            for (to, count) in counted(counts, Transfer::Send) {
                let channel = Channel { peer: sender as i32, ..to };
                sent.entry(to.peer as u32).or_default().push((channel, count as i64));
            }
            sums_sends.insert(sender as i32, is_abridged(counts, Transfer::Send));
        }
        for (rank, counts) in &mut matching {
            let sums_receives = is_abridged(counts.counts, Transfer::Receive);
            let received = counted(counts.counts, Transfer::Receive)
                .map(|(channel, count)| (channel, (count as i64).wrapping_neg()));
            let mut balances = FxHashMap::<Channel, i64>::default();
            for (channel, change) in sent.remove(rank).into_iter().flatten().chain(received) {
                let Some(&sums_sends) = sums_sends.get(&channel.peer) else { continue };
                let whole = Channel { communicator: Channel::UNKNOWN, tag: ANY, ..channel };
                let channel = if sums_sends || sums_receives { whole } else { channel };
                let balance = balances.entry(channel).or_default();
                *balance = balance.saturating_add(change);
            }
            let uneven = balances.into_iter().filter(|(_, count)| *count != 0);
            counts.backlogs = uneven.map(|(channel, count)| Backlog { channel, count }).collect();
            counts.backlogs.sort_by_key(|it| (it.channel.peer, it.channel.tag));
        }
        Self(matching)
    }

    pub fn get(&self, rank: u32) -> Option<&RankCounts<'a>> {
        self.0.get(&rank)
    }

    /// The target is the source, which may be [`ANY`].
    pub fn of_receive(
        &self,
        waiter: &LiveThread,
        own: &RankCounts,
        receive: &Operation,
    ) -> Blocker<i32> {
        let channel = receive.channel;
        if channel.peer < ANY || own.backlog(channel).any(|count| count < 0) {
            return Blocker::Unknown;
        }
        // MPI serves receives in the order in which they were posted.
        let is_ahead = |it: &&Operation| {
            it.transfer == receive.transfer && it.channel == channel && it.number < receive.number
        };
        let ahead = own.counts.pending.iter().filter(is_ahead).count();
        if own.backlog(channel).fold(0, i64::saturating_add) <= ahead as i64 {
            return Blocker::Certain(channel.peer);
        }
        let has_arrived = self.get(channel.peer as u32).is_some_and(|sender| {
            let mut sends =
                sender.started(Transfer::Send, Channel { peer: waiter.rank() as i32, ..channel });
            sender.has_progressed && sends.all(|send| has_had_time(waiter, send.bytes))
        });
        if has_arrived { Blocker::Done } else { Blocker::Unknown }
    }

    pub fn of_send(&self, waiter: &LiveThread, send: &Operation) -> Blocker<i32> {
        let Some(receiver) = self.get(send.channel.peer as u32) else { return Blocker::Unknown };
        let channel = Channel { peer: waiter.rank() as i32, ..send.channel };
        if receiver.backlog(channel).all(|count| count < 0) {
            Blocker::Done
        } else if receiver.started(Transfer::Receive, channel).next().is_none() {
            Blocker::Likely(send.channel.peer)
        } else if receiver.has_progressed && has_had_time(waiter, send.bytes) {
            Blocker::Done
        } else {
            Blocker::Unknown
        }
    }
}
