//! Setting the ranks' ledgers against each other, to tell whether a message has its other end.
//!
//! Counts only grow. So if a receive needs a message that its sender's checkpoint has not counted,
//! the sender must get past that checkpoint first, whenever either was taken.

use rexec_record::stored::schema::{Channel, Group, MessageCounts, Operation, Transfer};
use rexec_record::stored::timeline::ANY;
use rustc_hash::FxHashMap;

use super::scene::{Actor, Member, Scene, Stance};

/// A transfer may be under way until it has had the time that it takes at this rate.
const SLOWEST_BYTES_PER_SECOND: f64 = 1e6;

/// What it takes for an operation to complete.
#[derive(Clone, Copy, PartialEq)]
pub enum Need<T> {
    /// It is complete, though its call may not have said so.
    Met,
    /// It is under way, or nothing is known.
    Open,
    /// It cannot complete unless `T` acts.
    Certain(T),
    /// The same, unless the library has completed it alone, as by buffering a send.
    Likely(T),
}

impl<T> Need<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Need<U> {
        match self {
            Self::Met => Need::Met,
            Self::Open => Need::Open,
            Self::Certain(it) => Need::Certain(change(it)),
            Self::Likely(it) => Need::Likely(change(it)),
        }
    }

    pub fn target(self) -> Option<T> {
        match self {
            Self::Certain(it) | Self::Likely(it) => Some(it),
            Self::Met | Self::Open => None,
        }
    }
}

/// Messages sent to a rank, less those that it has received.
pub struct Backlog {
    /// The peer is the sender. Where a ledger is abridged, this covers all of that peer's channels.
    pub channel: Channel,
    /// Negative if the sender's checkpoint is behind.
    pub count: i64,
}

pub struct Account<'a> {
    pub message_counts: &'a MessageCounts,
    groups: &'a [Group],
    /// Pending requests, and what open calls have started.
    operations: Vec<&'a Operation>,
    pub backlogs: Vec<Backlog>,
    /// How many it has started, by communicator.
    collectives: FxHashMap<u64, u64>,
    /// It has been inside MPI for a while, so the library has done all that it could for it.
    pub is_attentive: bool,
}

pub struct Accounts<'a>(FxHashMap<u32, Account<'a>>);

fn is_abridged(message_counts: &MessageCounts, transfer: Transfer) -> bool {
    message_counts.abridged().any(|it| it == transfer)
}

/// Whether a message could be on both.
pub fn overlap(a: Channel, b: Channel) -> bool {
    let same = |a, b| a == b || a == ANY || b == ANY;
    (a.communicator == b.communicator || a.communicator.min(b.communicator) == Channel::UNKNOWN)
        && same(a.peer, b.peer)
        && same(a.tag, b.tag)
}

pub fn has_had_time(waiter: &Actor, bytes: u64) -> bool {
    bytes as f64 <= waiter.ns_since(waiter.since) as f64 / 1e9 * SLOWEST_BYTES_PER_SECOND
}

impl<'a> Account<'a> {
    fn new(member: &Member<'a>, scene: &Scene<'a>) -> Option<Self> {
        let message_counts = member.message_counts?;
        let actors = &scene.actors[member.actors.clone()];
        let open = actors.iter().flat_map(|actor| &actor.thread.open).flat_map(|it| &it.operations);
        let collectives =
            message_counts.counts.iter().filter(|it| it.transfer() == Transfer::Collective);
        let attends =
            |it: &Actor| matches!(it.stance, Stance::Mpi | Stance::Polling) && it.has_lasted();
        Some(Self {
            message_counts,
            groups: &member.part.checkpoint.groups,
            operations: message_counts.pending.iter().chain(open).collect(),
            backlogs: Vec::new(),
            collectives: collectives.map(|it| (it.channel.communicator, it.count)).collect(),
            is_attentive: actors.iter().any(attends),
        })
    }

    pub fn group(&self, communicator: u64) -> Option<&'a Group> {
        let known =
            self.message_counts.memberships.iter().find(|it| it.communicator == communicator)?;
        self.groups.get(known.group as usize).filter(|group| !group.local.is_empty())
    }

    pub fn collectives_on(&self, communicator: u64) -> Option<u64> {
        let none = (!is_abridged(self.message_counts, Transfer::Collective)).then_some(0);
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

impl<'a> Accounts<'a> {
    pub fn of(scene: &Scene<'a>) -> Self {
        let account = |(rank, member): (&u32, _)| Some((*rank, Account::new(member, scene)?));
        let mut accounts: FxHashMap<_, _> = scene.members.iter().filter_map(account).collect();
        let mut sent = FxHashMap::<u32, Vec<(Channel, i64)>>::default();
        for (&sender, account) in &accounts {
            for it in
                account.message_counts.counts.iter().filter(|it| it.transfer() == Transfer::Send)
            {
                let channel = Channel { peer: sender as i32, ..it.channel };
                sent.entry(it.channel.peer as u32).or_default().push((channel, it.count as i64));
            }
        }
        let sums_sends: FxHashMap<_, _> = (accounts.iter())
            .map(|(rank, account)| {
                (*rank as i32, is_abridged(account.message_counts, Transfer::Send))
            })
            .collect();
        for (rank, account) in &mut accounts {
            let sums_receives = is_abridged(account.message_counts, Transfer::Receive);
            let received = (account.message_counts.counts.iter())
                .filter(|it| it.transfer() == Transfer::Receive)
                .map(|it| (it.channel, (it.count as i64).wrapping_neg()));
            let mut balances = FxHashMap::<Channel, i64>::default();
            for (channel, change) in sent.remove(rank).into_iter().flatten().chain(received) {
                let Some(&sums_sends) = sums_sends.get(&channel.peer) else { continue };
                let whole = Channel { communicator: Channel::UNKNOWN, tag: ANY, ..channel };
                let channel = if sums_sends || sums_receives { whole } else { channel };
                let balance = balances.entry(channel).or_default();
                *balance = balance.saturating_add(change);
            }
            let uneven = balances.into_iter().filter(|(_, count)| *count != 0);
            account.backlogs = uneven.map(|(channel, count)| Backlog { channel, count }).collect();
            account.backlogs.sort_by_key(|it| (it.channel.peer, it.channel.tag));
        }
        Self(accounts)
    }

    pub fn get(&self, rank: u32) -> Option<&Account<'a>> {
        self.0.get(&rank)
    }

    /// The target is the source, which may be [`ANY`].
    pub fn of_receive(&self, waiter: &Actor, own: &Account, receive: &Operation) -> Need<i32> {
        let channel = receive.channel;
        if channel.peer < ANY || own.backlog(channel).any(|count| count < 0) {
            return Need::Open;
        }
        // MPI serves receives in the order in which they were posted.
        let is_ahead = |it: &&Operation| {
            it.transfer == receive.transfer && it.channel == channel && it.number < receive.number
        };
        let ahead = own.message_counts.pending.iter().filter(is_ahead).count();
        if own.backlog(channel).fold(0, i64::saturating_add) <= ahead as i64 {
            return Need::Certain(channel.peer);
        }
        let has_arrived = self.get(channel.peer as u32).is_some_and(|sender| {
            let mut sends =
                sender.started(Transfer::Send, Channel { peer: waiter.rank() as i32, ..channel });
            sender.is_attentive && sends.all(|send| has_had_time(waiter, send.bytes))
        });
        if has_arrived { Need::Met } else { Need::Open }
    }

    pub fn of_send(&self, waiter: &Actor, send: &Operation) -> Need<i32> {
        let Some(receiver) = self.get(send.channel.peer as u32) else { return Need::Open };
        let channel = Channel { peer: waiter.rank() as i32, ..send.channel };
        if receiver.backlog(channel).all(|count| count < 0) {
            Need::Met
        } else if receiver.started(Transfer::Receive, channel).next().is_none() {
            Need::Likely(send.channel.peer)
        } else if receiver.is_attentive && has_had_time(waiter, send.bytes) {
            Need::Met
        } else {
            Need::Open
        }
    }
}
