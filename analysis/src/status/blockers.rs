//! Whom each thread's MPI operations wait for.

use super::collectives::Collectives;
use super::matching::{Blocker, Matching, RankCounts};
use super::snapshot::{BlockedOn, LiveThread, Snapshot};
use crate::recording::{ANY, Action, Channel, Operation, RankRange, Site, Transfer};

/// Judging an operation takes a pass over the others.
const MAX_JUDGED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target<'a> {
    Rank(u32),
    AnyOf(&'a [RankRange]),
    /// An index into [`Collectives::all`].
    PendingCollective(usize),
}

#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    /// Absent for `MPI_Finalize`.
    pub operation: Option<&'a Operation>,
    pub blocker: Blocker<Target<'a>>,
}

pub struct Blockers<'a> {
    pub matching: Matching<'a>,
    pub collectives: Collectives<'a>,
    pub by_thread: Vec<Vec<Awaited<'a>>>,
}

/// Whether one operation's end is enough for it to go on.
pub fn waits_for_any(live: &LiveThread) -> bool {
    live.blocked_on == BlockedOn::Polling || live.action() == Action::CompleteAny
}

fn operations<'a>(live: &LiveThread<'a>) -> &'a [Operation] {
    // Where a call does not list all its requests, any that is pending may be the one.
    let is_unlisted = match live.blocked_on {
        BlockedOn::Polling => live.site().is_some_and(Site::completes_requests),
        _ => waits_for_any(live) && live.thread.activity.awaits_more,
    };
    match (&live.process.message_counts, live.call) {
        (Some(message_counts), _) if is_unlisted => &message_counts.pending,
        (_, Some(call)) => &call.operations,
        _ => &[],
    }
}

impl<'a> Blockers<'a> {
    pub fn of(snapshot: &Snapshot<'a>) -> Self {
        let (matching, mut collectives) = (Matching::of(snapshot), Collectives::default());
        let judge = |(index, live): (usize, &LiveThread<'a>)| {
            let is_judged = live.awaits_messages()
                && snapshot.members[&live.rank()].threads.contains(&index)
                && operations(live).len() <= MAX_JUDGED;
            let own = matching.get(live.rank()).filter(|_| is_judged);
            if own.is_some() && live.process.has_peers() && live.action() == Action::Finalize {
                let blocker =
                    collectives.of_finalize(snapshot, index).map(Target::PendingCollective);
                return vec![Awaited { operation: None, blocker }];
            }
            let awaited = |operation| {
                let judge =
                    |own| blocker((snapshot, &matching), &mut collectives, index, own, operation);
                Awaited { operation: Some(operation), blocker: own.map_or(Blocker::Unknown, judge) }
            };
            operations(live).iter().take(MAX_JUDGED).map(awaited).collect()
        };
        let by_thread = snapshot.threads.iter().enumerate().map(judge).collect();
        Self { matching, collectives, by_thread }
    }
}

fn blocker<'a>(
    (snapshot, matching): (&Snapshot<'a>, &Matching<'a>),
    collectives: &mut Collectives<'a>,
    waiter: usize,
    own: &RankCounts<'a>,
    operation: &Operation,
) -> Blocker<Target<'a>> {
    let (live, rank) = (&snapshot.threads[waiter], |peer| Target::Rank(peer as u32));
    match operation.transfer() {
        _ if operation.channel.communicator == Channel::UNKNOWN => Blocker::Unknown,
        Transfer::Send => matching.of_send(live, operation).map(rank),
        Transfer::Receive => match matching.of_receive(live, own, operation) {
            Blocker::Certain(ANY) => match own.group(operation.channel.communicator) {
                Some(group) if group.remote.is_empty() => {
                    Blocker::Certain(Target::AnyOf(&group.local))
                }
                Some(group) => Blocker::Certain(Target::AnyOf(&group.remote)),
                None => Blocker::Unknown,
            },
            blocker => blocker.map(rank),
        },
        Transfer::Collective => collectives
            .of_collective((snapshot, matching), waiter, own, operation)
            .map(Target::PendingCollective),
        _ => Blocker::Unknown,
    }
}
