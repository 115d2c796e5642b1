//! Choosing a few ranks to stand for a large job.

use std::collections::BTreeSet;

use super::totals;
use crate::Job;
use crate::locations::Locations;

/// Up to `count` ranks: those that died first, those that compute most and least, the first, the one
/// with the most memory, and others from evenly across the range of computing times.
pub fn representative_ranks(job: &Job, count: usize) -> BTreeSet<u32> {
    let locations = Locations::of(job);
    let mut loads = Vec::from_iter(totals::loads_of_ranks(&locations));
    let first = loads.first().map(|(rank, _)| *rank);
    loads.sort_by(|a, b| a.1.useful.total_cmp(&b.1.useful));
    let by_load: Vec<_> = loads.into_iter().map(|(rank, _)| rank).collect();
    let dead = job
        .processes()
        .filter(|(recording, it)| recording.is_principal(it) && it.death().is_some());
    let mut dead = Vec::from_iter(dead);
    dead.sort_by_key(|(recording, it)| (it.crash.is_none(), recording.timebase.wall_ns(it.ended)));
    let few = count.div_ceil(6);
    let extremes =
        by_load.iter().rev().zip(&by_load).take(few).flat_map(|(most, least)| [*most, *least]);
    let largest =
        job.processes().max_by_key(|(_, it)| it.peak_resident_bytes).map(|(_, it)| it.rank);
    let dead = dead.into_iter().take(few).map(|(_, it)| it.rank);
    let mut chosen = BTreeSet::new();
    let mut offer = |ranks: &mut dyn Iterator<Item = u32>| {
        ranks.for_each(|rank| _ = chosen.len() < count && chosen.insert(rank));
        count - chosen.len()
    };
    let room = offer(&mut dead.chain(extremes).chain(first).chain(largest));
    let spread = (1..=room).filter_map(|step| by_load.get(step * by_load.len() / (room + 1)));
    offer(&mut spread.chain(&by_load).copied());
    chosen
}
