//! The job's communicators, from what each process knows of its own.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::IndexSet;
use rexec_analysis::recording::{Channel, RankRange};
use rustc_hash::FxHashMap;

use super::part::{Communicator, Part};

/// The members that are in the archive, in their order.
pub struct Group {
    pub ranks: Vec<u32>,
    /// The inverse, unless each rank is its own place.
    places: Option<FxHashMap<u32, u32>>,
}

impl Group {
    fn new(ranks: Vec<u32>) -> Self {
        let is_plain = ranks.iter().zip(0..).all(|(rank, place)| *rank == place);
        Self { places: (!is_plain).then(|| ranks.iter().copied().zip(0..).collect()), ranks }
    }

    /// Whether the job's ranks, which the parts' events have, are right for it.
    pub fn is_plain(&self) -> bool {
        self.places.is_none()
    }

    pub fn place_of(&self, rank: u32) -> Option<u32> {
        match &self.places {
            Some(places) => places.get(&rank).copied(),
            None => Some(rank).filter(|rank| (*rank as usize) < self.ranks.len()),
        }
    }
}

#[derive(Default)]
pub struct Communicators {
    /// The first has all ranks.
    pub groups: Vec<Group>,
    /// Each one's name and group. Only `MPI_COMM_SELF` and its copies share their names.
    pub all: IndexSet<(u64, u32)>,
    /// For each of those: the ordinals of the collectives that all its members have.
    whole: Vec<Vec<Range<u64>>>,
    /// By part: what its own ids stand for.
    pub ids: Vec<Vec<u32>>,
}

impl Communicators {
    pub fn of(parts: &[Part]) -> Self {
        let mut ranks = Vec::from_iter(parts.iter().filter(|it| it.number == 0).map(|it| it.rank));
        ranks.sort_unstable();
        let mut lists = IndexSet::from([ranks]);
        let (mut groups, mut all) = (FxHashMap::default(), IndexSet::from([(Channel::WORLD, 0)]));
        let mut named = FxHashMap::default();
        for Communicator { name, members, .. } in parts.iter().flat_map(|it| &it.communicators) {
            let Some(members) = members else { continue };
            let group = *groups.entry(members).or_insert_with(|| {
                let ranks = members.iter().flat_map(|&(first, stride, count)| {
                    (0..count).map(move |index| RankRange { first, stride, count }.at(index) as u32)
                });
                let present = ranks.filter(|rank| lists[0].binary_search(rank).is_ok()).collect();
                lists.insert_full(present).0 as u32
            });
            named.insert(*name, group);
        }
        let groups_by_members = groups;
        let groups = Vec::from_iter(lists.into_iter().map(Group::new));
        // Messages reach the right rank through any group that has both ends.
        let mut id_of = |rank: u32, own: &Communicator| {
            let anothers = || {
                let has_it = |group: &&u32| groups[**group as usize].place_of(rank).is_some();
                named.get(&own.name).filter(has_it)
            };
            let group = own.members.as_ref().and_then(|it| groups_by_members.get(it));
            all.insert_full((own.name, group.or_else(anothers).copied().unwrap_or(0))).0 as u32
        };
        let ids =
            parts.iter().map(|it| it.communicators.iter().map(|own| id_of(it.rank, own)).collect());
        let mut new = Self { ids: ids.collect(), groups, all, whole: Vec::new() };
        new.whole = new.find_whole_collectives(parts);
        new
    }

    pub fn group(&self, id: u32) -> &Group {
        &self.groups[self.all[id as usize].1 as usize]
    }

    fn find_whole_collectives(&self, parts: &[Part]) -> Vec<Vec<Range<u64>>> {
        // By communicator and ordinal: how the number of members that have it changes there.
        let mut steps = vec![BTreeMap::<u64, isize>::new(); self.all.len()];
        for (part, ids) in parts.iter().zip(&self.ids) {
            for (own, id) in part.communicators.iter().zip(ids) {
                for done in &own.collectives {
                    *steps[*id as usize].entry(done.start).or_default() += 1;
                    *steps[*id as usize].entry(done.end).or_default() -= 1;
                }
            }
        }
        let whole = |(steps, id): (BTreeMap<u64, isize>, u32)| {
            let (size, mut members) = (self.group(id).ranks.len() as isize, 0);
            let spans =
                steps.iter().zip(steps.keys().skip(1)).filter_map(|((start, step), end)| {
                    members += step;
                    (members == size).then_some(*start..*end)
                });
            spans.collect()
        };
        steps.into_iter().zip(0..).map(whole).collect()
    }

    /// Whether all members have all those collectives.
    pub fn are_whole(&self, id: u32, ordinals: Range<u64>) -> bool {
        let whole = &self.whole[id as usize];
        let span = whole.get(whole.partition_point(|span| span.end <= ordinals.start));
        span.is_some_and(|span| span.start <= ordinals.start && ordinals.end <= span.end)
    }
}
