//! What totals alone say about late ranks: those with less work wait for the one with the most.

use std::collections::BTreeMap;

use super::{Candidate, Evidence, Kind};
use crate::locations::Role;
use crate::report::Cause;
use crate::report::amounts::Amounts;
use crate::report::samples::Sampled;
use crate::report::totals::loads_of_ranks;

const LOAD_IMBALANCE: Kind = Kind {
    key: "load_imbalance",
    title: "Load imbalance",
    cause: Cause::UnevenWork,
    advice: "Even out the work. From a timeline, 'rexec report' can say more.",
    ..Kind::BASE
};

pub(super) fn find(&Evidence { locations, has_timeline, .. }: &Evidence) -> Vec<Candidate> {
    if has_timeline {
        return Vec::new();
    }
    let loads = loads_of_ranks(locations);
    let useful: Amounts<u32> = loads.iter().map(|(rank, load)| (*rank, load.useful)).collect();
    let spread = useful.spread();
    let mut sites = BTreeMap::<_, Amounts<u32>>::new();
    for location in locations.counted() {
        for (call, share) in locations.calls_by_caller(location) {
            if call.role.is_mpi() && call.role != Role::MpiInit {
                sites.entry(share.site).or_default().add(location.rank(), share.seconds);
            }
        }
    }
    let beyond_the_busiest = |(site, seconds): (_, Amounts<u32>)| {
        (site, seconds.total() - seconds.0.len() as f64 * seconds.get(&spread.max_rank))
    };
    let excesses: Amounts<_> = sites.into_iter().map(beyond_the_busiest).collect();
    let groups = locations.sites.group(&excesses.0, 0.0, super::MIN_OF_SITE);
    let excesses: Amounts<_> = excesses.0.iter().map(|(site, it)| (groups[site], *it)).collect();

    let mut found = Candidate::new(LOAD_IMBALANCE, excesses.largest().map(|(site, _)| *site));
    for (&rank, load) in &loads {
        found.losers.add(rank, (spread.max - load.useful).min(load.runtime - load.useful));
        found.culprits.add(rank, load.useful - spread.mean);
    }
    for (rank, sign) in [(spread.max_rank, 1.0), (spread.min_rank, -1.0)] {
        let threads = locations.programs().filter(|it| it.rank() == rank);
        let functions = Sampled::of(locations, threads).functions.0;
        found.meanwhile.extend(functions.into_iter().map(|(name, it)| (name, sign * it)));
    }
    vec![found]
}
