//! Who is missing from the collectives that ranks are in.

use rexec_record::sources::WhoWaits;
use rustc_hash::FxHashMap;

use super::MAX_RANKS;
use super::matching::{Blocker, Matching, RankCounts, has_had_time};
use super::snapshot::{BlockedOn, LiveThread, Snapshot};
use crate::recording::{Action, Channel, Operation, RankRange, Transfer};

/// One collective, as those who agree on it see it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub communicator: u64,
    /// Its place among the communicator's collectives.
    pub ordinal: u64,
    /// The function and the root, unless it is a request.
    pub form: Option<(&'a str, i32)>,
    sides: [&'a [RankRange]; 2],
}

impl Key<'_> {
    /// No real collective has the ordinal 0 and no members.
    pub const FINALIZE: Self = Self { communicator: 0, ordinal: 0, form: None, sides: [&[]; 2] };
}

/// A collective that some ranks are in.
pub struct PendingCollective<'a> {
    pub key: Key<'a>,
    /// The indices of the threads that wait in it.
    pub waiters: Vec<usize>,
    /// Ranks that have not started it, or have started another in its place.
    pub missing: Vec<u32>,
    /// All other members are known to have done their part.
    lacks_only_them: bool,
}

#[derive(Default)]
pub struct Collectives<'a> {
    pub all: Vec<PendingCollective<'a>>,
    by_key: FxHashMap<Key<'a>, usize>,
}

/// A member outside the job's world gets a rank that nobody has.
pub fn ranks_in(ranges: &[RankRange]) -> impl Iterator<Item = u32> {
    let ranks = ranges.iter().flat_map(|range| (0..range.count).map(|at| range.at(at) as u32));
    ranks.take(MAX_RANKS)
}

/// The function and the root of the blocking collective on `communicator` that `live` is in.
fn form<'a>(live: &LiveThread<'a>, communicator: u64, has_sides: bool) -> Option<(&'a str, i32)> {
    let site =
        live.site().filter(|it| live.blocked_on == BlockedOn::Mpi && !it.completes_requests())?;
    let is_it = |it: &&Operation| {
        it.transfer() == Transfer::Collective && it.channel.communicator == communicator
    };
    let root = live.call?.operations.iter().find(is_it)?.channel.peer;
    // The members of an inter-communicator rightly name different roots.
    Some((site.base_name(), if has_sides { -1 } else { root }))
}

impl<'a> Collectives<'a> {
    fn join(
        &mut self,
        key: Key<'a>,
        waiter: usize,
        find_missing: impl FnOnce() -> (Vec<u32>, bool),
    ) -> usize {
        let index = *self.by_key.entry(key).or_insert_with(|| {
            let (mut missing, lacks_only_them) = find_missing();
            missing.sort_unstable();
            self.all.push(PendingCollective { key, waiters: Vec::new(), missing, lacks_only_them });
            self.all.len() - 1
        });
        self.all[index].waiters.push(waiter);
        index
    }

    /// It counts as a barrier. Where a library has none, the rank still sends nothing more.
    pub fn of_finalize(&mut self, snapshot: &Snapshot, waiter: usize) -> Blocker<usize> {
        let find_missing = || {
            let late = snapshot
                .members
                .iter()
                .filter(|(_, it)| it.process.has_peers() && !it.has_finalized());
            (late.map(|(rank, _)| *rank).collect(), false)
        };
        let index = self.join(Key::FINALIZE, waiter, find_missing);
        if self.all[index].missing.is_empty() { Blocker::Unknown } else { Blocker::Certain(index) }
    }

    /// The target is an index into `all`.
    pub fn of_collective(
        &mut self,
        (snapshot, matching): (&Snapshot<'a>, &Matching<'a>),
        waiter: usize,
        own: &RankCounts<'a>,
        collective: &Operation,
    ) -> Blocker<usize> {
        let (live, Channel { communicator, .. }) = (&snapshot.threads[waiter], collective.channel);
        let Some((group, count)) = own.group(communicator).zip(own.collectives_on(communicator))
        else {
            return Blocker::Unknown;
        };
        let is_later = |it: &&Operation| {
            it.transfer == collective.transfer
                && it.channel.communicator == communicator
                && it.number > collective.number
        };
        let later = own.counts.pending.iter().filter(is_later).count();
        let (ordinal, has_sides) = (count.saturating_sub(later as u64), !group.remote.is_empty());
        let own_form = form(live, communicator, has_sides);
        let key =
            Key { communicator, ordinal, form: own_form, sides: [&group.local, &group.remote] };
        let find_missing = || {
            let (mut missing, mut lacks_only_them) = (Vec::new(), true);
            for rank in key.sides.into_iter().flat_map(ranks_in) {
                let counts = matching.get(rank);
                let differs = || {
                    let mut forms = (snapshot.threads_in(&snapshot.members[&rank].threads))
                        .filter_map(|(_, it)| form(it, communicator, has_sides));
                    own_form.is_some_and(|own| forms.any(|other| other != own))
                };
                match counts.and_then(|it| it.collectives_on(communicator)) {
                    Some(count) if count < ordinal || (count == ordinal && differs()) => {
                        missing.push(rank)
                    }
                    Some(_) => lacks_only_them &= counts.is_some_and(|it| it.has_progressed),
                    None => lacks_only_them = false,
                }
            }
            (missing, lacks_only_them)
        };
        let index = self.join(key, waiter, find_missing);
        // Whether the call cannot return before every member has come.
        let needs_all = match (live.action(), own_form.filter(|_| !has_sides)) {
            (Action::Collective(operation), Some((_, root))) => match operation.who_waits() {
                WhoWaits::All => true,
                WhoWaits::Root => root == live.rank() as i32,
                WhoWaits::Unknown => false,
            },
            _ => false,
        };
        let pending = &self.all[index];
        // A request's ordinal may be too high, so a long transfer could look like an absence.
        let is_settled = own_form.is_some() || has_had_time(live, collective.bytes);
        if pending.missing.is_empty() {
            Blocker::Unknown
        } else if needs_all {
            Blocker::Certain(index)
        } else if pending.lacks_only_them && is_settled {
            Blocker::Likely(index)
        } else {
            Blocker::Unknown
        }
    }
}
