//! Whom each thread's MPI operations wait for.

use rexec_record::stored::schema::{Channel, Operation, RankRange, Transfer};
use rexec_record::stored::timeline::ANY;

use super::accounts::{Account, Accounts, Need};
use super::meetings::{FINALIZE, Meetings};
use super::scene::{Actor, Scene, Stance};

/// Judging an operation takes a pass over the others.
const MAX_JUDGED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target<'a> {
    Rank(u32),
    AnyOf(&'a [RankRange]),
    /// An index into [`Meetings::all`].
    Meeting(usize),
}

#[derive(Clone, Copy)]
pub struct Awaited<'a> {
    /// Absent for `MPI_Finalize`.
    pub operation: Option<&'a Operation>,
    pub need: Need<Target<'a>>,
}

pub struct Needs<'a> {
    pub accounts: Accounts<'a>,
    pub meetings: Meetings<'a>,
    pub by_actor: Vec<Vec<Awaited<'a>>>,
}

/// Whether one operation's end is enough for it to go on.
pub fn waits_for_any(actor: &Actor) -> bool {
    actor.stance == Stance::Polling || matches!(actor.function(), "MPI_Waitany" | "MPI_Waitsome")
}

fn operations<'a>(actor: &Actor<'a>) -> &'a [Operation] {
    // Where a call does not list all its requests, any that is pending may be the one.
    let is_unlisted = match actor.stance {
        Stance::Polling => actor.function().starts_with("MPI_Test"),
        _ => waits_for_any(actor) && actor.activity().awaits_more,
    };
    match (&actor.process.stored.message_counts, actor.call) {
        (Some(message_counts), _) if is_unlisted => &message_counts.pending,
        (_, Some(call)) => &call.operations,
        _ => &[],
    }
}

impl<'a> Needs<'a> {
    pub fn of(scene: &Scene<'a>) -> Self {
        let (accounts, mut meetings) = (Accounts::of(scene), Meetings::default());
        let judge = |(index, actor): (usize, &Actor<'a>)| {
            let is_judged = matches!(actor.stance, Stance::Mpi | Stance::Polling)
                && scene.members[&actor.rank()].actors.contains(&index)
                && operations(actor).len() <= MAX_JUDGED;
            let own = accounts.get(actor.rank()).filter(|_| is_judged);
            let has_peers = actor.process.stored.world.is_some_and(|world| world.size > 1);
            if own.is_some() && has_peers && actor.function() == FINALIZE {
                let need = meetings.of_finalize(scene, index).map(Target::Meeting);
                return vec![Awaited { operation: None, need }];
            }
            let awaited = |operation| {
                let judge = |own| need((scene, &accounts), &mut meetings, index, own, operation);
                Awaited { operation: Some(operation), need: own.map_or(Need::Open, judge) }
            };
            operations(actor).iter().take(MAX_JUDGED).map(awaited).collect()
        };
        let by_actor = scene.actors.iter().enumerate().map(judge).collect();
        Self { accounts, meetings, by_actor }
    }
}

fn need<'a>(
    (scene, accounts): (&Scene<'a>, &Accounts<'a>),
    meetings: &mut Meetings<'a>,
    waiter: usize,
    own: &Account<'a>,
    operation: &Operation,
) -> Need<Target<'a>> {
    let (actor, rank) = (&scene.actors[waiter], |peer| Target::Rank(peer as u32));
    match operation.transfer() {
        _ if operation.channel.communicator == Channel::UNKNOWN => Need::Open,
        Transfer::Send => accounts.of_send(actor, operation).map(rank),
        Transfer::Receive => match accounts.of_receive(actor, own, operation) {
            Need::Certain(ANY) => {
                own.group(operation.channel.communicator).map_or(Need::Open, |it| {
                    Need::Certain(Target::AnyOf(if it.remote.is_empty() {
                        &it.local
                    } else {
                        &it.remote
                    }))
                })
            }
            need => need.map(rank),
        },
        Transfer::Collective => {
            meetings.of_collective((scene, accounts), waiter, own, operation).map(Target::Meeting)
        }
        _ => Need::Open,
    }
}
