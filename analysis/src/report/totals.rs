//! The parts of a report that come from exact totals, and need no timeline.

use std::collections::BTreeMap;

use super::amounts::{Amounts, share};
pub use super::call_sites::call_sites;
use super::wall_time::{Account, Accounts, WallTime};
use super::{Efficiency, Memory, RankTime};
use crate::locations::{Location, Locations, Role, Split};
use crate::recording::Action;

pub fn time_by_rank(locations: &Locations, accounts: &Accounts) -> Vec<RankTime> {
    let mut ranks = BTreeMap::new();
    for (_, location, account) in accounts.programs(locations).filter(|it| it.1.is_counted) {
        let time = ranks.entry(location.rank()).or_insert_with(|| RankTime {
            rank: location.rank(),
            host: location.recording.launch.host.clone(),
            threads: 0,
            split: Split::default(),
            compute_parts: WallTime::default(),
            peak_resident_bytes: 0,
            peak_heap_bytes: 0,
        });
        time.threads += 1;
        time.split += location.split;
        time.compute_parts += account.own;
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

fn is_in_a_team(locations: &Locations, location: &Location) -> bool {
    let action = |path| locations.sites[locations.site_of(location, path)].action;
    location.thread.paths.iter().any(|path| action(path) == Action::Parallel)
}

/// Those that share the work: an OpenMP team's, and any that neither is short-lived, nor only joins
/// or assists the others.
fn workers<'a>(
    locations: &'a Locations,
    accounts: &'a Accounts,
) -> Vec<(&'a Location<'a>, &'a Account)> {
    let works = |it: &Location, account: &Account| {
        it.is_counted && !account.is_helper && 2.0 * it.seconds_in(Role::Join) < it.recorded()
    };
    let all = accounts.programs(locations).map(|(_, location, account)| (location, account));
    let longest =
        all.clone().filter(|(it, account)| works(it, account)).map(|(it, _)| it.recorded());
    let longest = longest.fold(0.0, f64::max);
    let shares_the_work = |(it, account): &(&Location, &Account)| {
        is_in_a_team(locations, it) || (works(it, account) && 2.0 * it.recorded() >= longest)
    };
    all.filter(shares_the_work).collect()
}

/// A thread that spins, or blocks on a pipe or a futex, is waiting for another.
fn load_of(&(location @ Location { split, .. }, account): &(&Location, &Account)) -> Load {
    Load {
        runtime: split.total() - split.mpi_startup + location.seconds_in(Role::Idle),
        useful: split.compute + split.io + split.gpu - account.own.spinning - account.own.blocked,
    }
}

/// The share of the ranks' time outside MPI in which their OpenMP threads work, on average.
fn within_ranks(locations: &Locations, workers: &[(&Location, &Account)]) -> f64 {
    let (loads, mut useful, mut offered) = (loads_of_ranks(locations), 0.0, 0.0);
    for worker in workers.iter().filter(|(it, _)| is_in_a_team(locations, it)) {
        useful += load_of(worker).useful;
        offered += loads.get(&worker.0.rank()).map_or(0.0, |it| it.useful);
    }
    if offered > 0.0 { share(useful, offered) } else { 1.0 }
}

pub fn efficiency(locations: &Locations) -> Option<Efficiency> {
    efficiency_by(locations, &Accounts::of(locations))
}

pub fn efficiency_by(locations: &Locations, accounts: &Accounts) -> Option<Efficiency> {
    let workers = workers(locations, accounts);
    let (across, loads): (_, Vec<_>) = match loads_of_ranks(locations) {
        ranks if ranks.len() > 1 => ("ranks", ranks.into_values().collect()),
        _ => ("threads", workers.iter().map(load_of).collect()),
    };
    let threads = if across == "ranks" { within_ranks(locations, &workers) } else { 1.0 };
    let (mut stopped, mut useful) = (0.0, 0.0);
    for worker @ (_, Account { own, .. }) in &workers {
        let waits =
            if across == "ranks" && threads == 1.0 { own.spinning + own.blocked } else { 0.0 };
        stopped += own.queued + own.stolen + own.asleep + own.disk + waits;
        useful += load_of(worker).useful + waits;
    }
    let running = 1.0 - share(stopped, useful);
    let most = |of: fn(&Load) -> f64| loads.iter().map(of).fold(0.0, f64::max);
    let ratio = |some, all| if all > 0.0 { share(some, all) } else { 1.0 };
    let (all_useful, most_useful) = (loads.iter().map(|it| it.useful).sum(), most(|it| it.useful));
    let load_balance = ratio(all_useful, most_useful * loads.len() as f64);
    let communication = ratio(most_useful, most(|it| it.runtime));
    let parallel = load_balance * communication;
    let efficiency = Efficiency {
        parallel,
        load_balance,
        communication,
        across,
        threads,
        running,
        overall: parallel * threads * running,
        serialisation: None,
        transfer: None,
    };
    locations.ranks_with_unseen_mpi.is_empty().then_some(efficiency)
}
