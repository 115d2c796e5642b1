//! Who is missing from the collectives that ranks are in.

use rexec_record::stored::schema::{Channel, Operation, RankRange, Transfer};
use rustc_hash::FxHashMap;

use super::MAX_RANKS;
use super::accounts::{Account, Accounts, Need, has_had_time};
use super::scene::{Actor, Scene, Stance};

pub const FINALIZE: &str = "MPI_Finalize";
/// No member can leave these before all have come.
const FULL: [&str; 7] = [
    "MPI_Barrier",
    "MPI_Allreduce",
    "MPI_Allgather",
    "MPI_Alltoall",
    "MPI_Reduce_scatter_block",
    "MPI_Comm_split",
    FINALIZE,
];
/// Nor can the root leave these.
const FULL_FOR_ROOT: [&str; 2] = ["MPI_Reduce", "MPI_Gather"];

/// One collective, as those who agree on it see it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub communicator: u64,
    /// Its place among the communicator's collectives.
    pub ordinal: u64,
    /// The function and the root, unless it is a request.
    pub form: Option<(&'a str, i32)>,
    sides: [&'a [RankRange]; 2],
}

pub struct Meeting<'a> {
    pub key: Key<'a>,
    /// Actors.
    pub waiters: Vec<usize>,
    /// Ranks that have not started it, or have started another in its place.
    pub missing: Vec<u32>,
    /// All other members are known to have done their part.
    lacks_only_them: bool,
}

#[derive(Default)]
pub struct Meetings<'a> {
    pub all: Vec<Meeting<'a>>,
    by_key: FxHashMap<Key<'a>, usize>,
}

/// A member outside the job's world gets a rank that nobody has.
pub fn ranks_in(ranges: &[RankRange]) -> impl Iterator<Item = u32> {
    let ranks = ranges.iter().flat_map(|range| (0..range.count).map(|at| range.at(at) as u32));
    ranks.take(MAX_RANKS)
}

/// Of the blocking collective on `communicator` that `actor` is in.
fn form<'a>(actor: &Actor<'a>, communicator: u64, has_sides: bool) -> Option<(&'a str, i32)> {
    let function = actor.function();
    let call = actor.call.filter(|_| actor.stance == Stance::Mpi && !function.contains("Wait"))?;
    let is_it = |it: &&Operation| {
        it.transfer() == Transfer::Collective && it.channel.communicator == communicator
    };
    let root = call.operations.iter().find(is_it)?.channel.peer;
    // The members of an inter-communicator rightly name different roots.
    Some((function.trim_end_matches("_c"), if has_sides { -1 } else { root }))
}

impl<'a> Meetings<'a> {
    fn join(
        &mut self,
        key: Key<'a>,
        waiter: usize,
        roll: impl FnOnce() -> (Vec<u32>, bool),
    ) -> usize {
        let index = *self.by_key.entry(key).or_insert_with(|| {
            let (mut missing, lacks_only_them) = roll();
            missing.sort_unstable();
            self.all.push(Meeting { key, waiters: Vec::new(), missing, lacks_only_them });
            self.all.len() - 1
        });
        self.all[index].waiters.push(waiter);
        index
    }

    /// It counts as a barrier. Where a library has none, the rank still sends nothing more.
    pub fn of_finalize(&mut self, scene: &Scene, waiter: usize) -> Need<usize> {
        let key = Key { form: Some((FINALIZE, -1)), ..Key::default() };
        let roll = || {
            let late = scene.members.iter().filter(|(_, member)| {
                member.process.stored.world.is_some_and(|it| it.size > 1) && !member.has_finalized()
            });
            (late.map(|(rank, _)| *rank).collect(), false)
        };
        let index = self.join(key, waiter, roll);
        if self.all[index].missing.is_empty() { Need::Open } else { Need::Certain(index) }
    }

    /// The target is an index into `all`.
    pub fn of_collective(
        &mut self,
        (scene, accounts): (&Scene<'a>, &Accounts<'a>),
        waiter: usize,
        own: &Account<'a>,
        collective: &Operation,
    ) -> Need<usize> {
        let (actor, Channel { communicator, .. }) = (&scene.actors[waiter], collective.channel);
        let Some((group, count)) = own.group(communicator).zip(own.collectives_on(communicator))
        else {
            return Need::Open;
        };
        let is_later = |it: &&Operation| {
            it.transfer == collective.transfer
                && it.channel.communicator == communicator
                && it.number > collective.number
        };
        let later = own.message_counts.pending.iter().filter(is_later).count();
        let (ordinal, has_sides) = (count.saturating_sub(later as u64), !group.remote.is_empty());
        let own_form = form(actor, communicator, has_sides);
        let key =
            Key { communicator, ordinal, form: own_form, sides: [&group.local, &group.remote] };
        let roll = || {
            let (mut missing, mut lacks_only_them) = (Vec::new(), true);
            for rank in key.sides.into_iter().flat_map(ranks_in) {
                let account = accounts.get(rank);
                let differs = || {
                    let mut forms = (scene.actors_in(&scene.members[&rank].actors))
                        .filter_map(|(_, it)| form(it, communicator, has_sides));
                    own_form.is_some_and(|own| forms.any(|other| other != own))
                };
                match account.and_then(|it| it.collectives_on(communicator)) {
                    Some(count) if count < ordinal || (count == ordinal && differs()) => {
                        missing.push(rank)
                    }
                    Some(_) => lacks_only_them &= account.is_some_and(|it| it.is_attentive),
                    None => lacks_only_them = false,
                }
            }
            (missing, lacks_only_them)
        };
        let index = self.join(key, waiter, roll);
        let is_full = own_form.filter(|_| !has_sides).is_some_and(|(function, root)| {
            FULL.contains(&function)
                || (FULL_FOR_ROOT.contains(&function) && root == actor.rank() as i32)
        });
        let meeting = &self.all[index];
        // A request's ordinal may be too high, so a long transfer could look like an absence.
        let is_settled = own_form.is_some() || has_had_time(actor, collective.bytes);
        match () {
            _ if meeting.missing.is_empty() => Need::Open,
            _ if is_full => Need::Certain(index),
            _ if meeting.lacks_only_them && is_settled => Need::Likely(index),
            _ => Need::Open,
        }
    }
}
