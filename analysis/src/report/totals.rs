//! The parts of a report that come from exact totals, and need no timeline.

use std::collections::BTreeMap;

use rexec_record::stored::schema::Transfer;

use super::cast::{Actor, Cast, share};
use super::sites::{NamedSite, Role, SiteId};
use super::tally::Tally;
use super::{CallSite, Efficiency, Memory, RankTime, Split};

impl std::ops::AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        self.compute += other.compute;
        self.mpi += other.mpi;
        self.mpi_startup += other.mpi_startup;
        self.locks += other.locks;
        self.thread_waits += other.thread_waits;
        self.io += other.io;
        self.gpu += other.gpu;
    }
}

pub fn time_by_rank(cast: &Cast) -> Vec<RankTime> {
    let mut ranks = BTreeMap::new();
    for actor in cast.counted() {
        let time = ranks.entry(actor.rank()).or_insert_with(|| RankTime {
            rank: actor.rank(),
            host: actor.part.checkpoint.launch.host.clone(),
            threads: 0,
            split: Split::default(),
            peak_resident_bytes: 0,
            peak_heap_bytes: 0,
        });
        let stored = &actor.process.stored;
        time.threads += 1;
        time.split += actor.split;
        time.peak_resident_bytes = time.peak_resident_bytes.max(stored.peak_resident_bytes);
        time.peak_heap_bytes = time.peak_heap_bytes.max(stored.heap.peak_bytes);
    }
    ranks.into_values().collect()
}

pub fn memory(ranks: &[RankTime]) -> Memory {
    let spread = |bytes: fn(&RankTime) -> u64| {
        ranks.iter().map(|it| (it.rank, bytes(it) as f64)).collect::<Tally<_>>().spread()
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
pub fn loads_of_ranks(cast: &Cast) -> BTreeMap<u32, Load> {
    let mut ranks = BTreeMap::<u32, [f64; 3]>::new();
    for actor in cast.counted() {
        let own = [actor.recorded(), actor.split.mpi_startup, actor.split.mpi];
        let most = ranks.entry(actor.rank()).or_default();
        *most = std::array::from_fn(|index| most[index].max(own[index]));
    }
    let load = |[life, startup, mpi]: [f64; 3]| Load {
        runtime: (life - startup).max(0.0),
        useful: (life - startup - mpi).max(0.0),
    };
    ranks.into_iter().map(|(rank, times)| (rank, load(times))).collect()
}

/// Of those that share the work: neither short-lived ones, nor one that only joins the others.
fn loads_of_threads(cast: &Cast) -> Vec<Load> {
    let works = |actor: &&Actor| 2.0 * actor.seconds_in(Role::Join) < actor.recorded();
    let load = |actor @ Actor { split, .. }: &Actor| Load {
        runtime: split.total() - split.mpi_startup + actor.seconds_in(Role::Idle),
        useful: split.compute + split.io + split.gpu,
    };
    let mut loads: Vec<_> = cast.counted().filter(works).map(load).collect();
    let longest = loads.iter().map(|load| load.runtime).fold(0.0, f64::max);
    loads.retain(|load| 2.0 * load.runtime >= longest);
    loads
}

pub fn efficiency(cast: &Cast) -> Option<Efficiency> {
    let (across, loads) = match loads_of_ranks(cast) {
        ranks if ranks.len() > 1 => ("ranks", ranks.into_values().collect()),
        _ => ("threads", loads_of_threads(cast)),
    };
    let most = |of: fn(&Load) -> f64| loads.iter().map(of).fold(0.0, f64::max);
    let ratio = |part, whole| if whole > 0.0 { share(part, whole) } else { 1.0 };
    let (all_useful, most_useful) = (loads.iter().map(|it| it.useful).sum(), most(|it| it.useful));
    let load_balance = ratio(all_useful, most_useful * loads.len() as f64);
    let communication = ratio(most_useful, most(|it| it.runtime));
    let efficiency =
        Efficiency { parallel: load_balance * communication, load_balance, communication, across };
    cast.ranks_with_unseen_mpi.is_empty().then_some(efficiency)
}

/// Largest first.
pub fn call_sites(cast: &Cast, is_wanted: impl Fn(&NamedSite) -> bool) -> Vec<CallSite> {
    let mut sites = BTreeMap::<SiteId, (u64, u64, Tally<u32>)>::new();
    for actor in cast.counted() {
        for call in actor.calls.iter().filter(|it| is_wanted(&cast.sites[it.site])) {
            let (calls, bytes, seconds) = sites.entry(call.site).or_default();
            *calls = calls.saturating_add(call.path.calls);
            for traffic in &call.path.traffic {
                use Transfer::*;
                if let Send | Receive | Collective | Put | Get | FileRead | FileWrite
                | DeviceExchange = traffic.transfer()
                {
                    *bytes = bytes.saturating_add(traffic.bytes.sum);
                }
            }
            seconds.add(actor.rank(), call.seconds);
        }
    }
    let row = |(site, (calls, bytes, seconds)): (SiteId, (u64, u64, Tally<u32>))| CallSite {
        call: cast.sites[site].call.clone(),
        site: cast.sites[site].place.clone(),
        calls,
        bytes,
        seconds: seconds.total(),
        spread: seconds.spread(),
    };
    let mut rows: Vec<_> = sites.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    rows
}
