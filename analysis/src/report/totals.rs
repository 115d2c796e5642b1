//! The parts of a report that come from exact totals, and need no timeline.

use std::collections::BTreeMap;

use super::amounts::{Amounts, share};
pub use super::call_sites::call_sites;
use super::{Efficiency, Memory, RankTime};
use crate::locations::{Location, Locations, Role, Split};

pub fn time_by_rank(locations: &Locations) -> Vec<RankTime> {
    let mut ranks = BTreeMap::new();
    for location in locations.counted() {
        let time = ranks.entry(location.rank()).or_insert_with(|| RankTime {
            rank: location.rank(),
            host: location.recording.launch.host.clone(),
            threads: 0,
            split: Split::default(),
            peak_resident_bytes: 0,
            peak_heap_bytes: 0,
        });
        time.threads += 1;
        time.split += location.split;
        time.peak_resident_bytes =
            time.peak_resident_bytes.max(location.process.peak_resident_bytes);
        time.peak_heap_bytes = time.peak_heap_bytes.max(location.process.heap.peak_bytes);
    }
    ranks.into_values().collect()
}

pub fn memory(ranks: &[RankTime]) -> Memory {
    let spread = |bytes: fn(&RankTime) -> u64| {
        ranks.iter().map(|it| (it.rank, bytes(it) as f64)).collect::<Amounts<_>>().spread()
    };
    Memory { resident: spread(|it| it.peak_resident_bytes), heap: spread(|it| it.peak_heap_bytes) }
}

/// Of a rank or a thread.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub runtime: f64,
    pub useful: f64,
}

/// Without MPI's start-up. A rank is in MPI for as long as the thread that is there the most.
pub fn loads_of_ranks(locations: &Locations) -> BTreeMap<u32, Load> {
    let mut ranks = BTreeMap::<u32, [f64; 3]>::new();
    for location in locations.counted() {
        let own = [location.recorded(), location.split.mpi_startup, location.split.mpi];
        let most = ranks.entry(location.rank()).or_default();
        *most = std::array::from_fn(|index| most[index].max(own[index]));
    }
    let load = |[life, startup, mpi]: [f64; 3]| Load {
        runtime: (life - startup).max(0.0),
        useful: (life - startup - mpi).max(0.0),
    };
    ranks.into_iter().map(|(rank, times)| (rank, load(times))).collect()
}

/// Of those that share the work: neither short-lived ones, nor one that only joins the others.
fn loads_of_threads(locations: &Locations) -> Vec<Load> {
    let works = |location: &&Location| 2.0 * location.seconds_in(Role::Join) < location.recorded();
    let load = |location @ Location { split, .. }: &Location| Load {
        runtime: split.total() - split.mpi_startup + location.seconds_in(Role::Idle),
        useful: split.compute + split.io + split.gpu,
    };
    let mut loads: Vec<_> = locations.counted().filter(works).map(load).collect();
    let longest = loads.iter().map(|load| load.runtime).fold(0.0, f64::max);
    loads.retain(|load| 2.0 * load.runtime >= longest);
    loads
}

pub fn efficiency(locations: &Locations) -> Option<Efficiency> {
    let (across, loads) = match loads_of_ranks(locations) {
        ranks if ranks.len() > 1 => ("ranks", ranks.into_values().collect()),
        _ => ("threads", loads_of_threads(locations)),
    };
    let most = |of: fn(&Load) -> f64| loads.iter().map(of).fold(0.0, f64::max);
    let ratio = |some, all| if all > 0.0 { share(some, all) } else { 1.0 };
    let (all_useful, most_useful) = (loads.iter().map(|it| it.useful).sum(), most(|it| it.useful));
    let load_balance = ratio(all_useful, most_useful * loads.len() as f64);
    let communication = ratio(most_useful, most(|it| it.runtime));
    let efficiency =
        Efficiency { parallel: load_balance * communication, load_balance, communication, across };
    locations.ranks_with_unseen_mpi.is_empty().then_some(efficiency)
}
