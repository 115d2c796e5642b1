//! What totals alone say about late ranks: those with less work wait for the one with the most.

use std::collections::BTreeMap;

use super::delays::Party;
use super::stragglers::Lateness;
use super::{Candidate, Evidence, Kind};
use crate::locations::Role;
use crate::report::Cause;
use crate::report::amounts::Amounts;
use crate::report::samples::Sampled;
use crate::report::totals::loads_of_ranks;
use crate::report::wall_time::{Account, Difference, State};

const LOAD_IMBALANCE: Kind = Kind {
    key: "load_imbalance",
    title: "Load imbalance",
    cause: Cause::UnevenWork,
    advice: "Even out the work. From a timeline, 'rexec report' can say more.",
    ..Kind::BASE
};

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, accounts, has_timeline, .. } = evidence;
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
    let threads =
        accounts.programs(locations).filter(|(_, it, _)| it.is_counted && it.thread.number == 0);
    let by_thread = |ranks: &Amounts<u32>| {
        threads
            .clone()
            .map(|(id, it, _)| (id, ranks.get(&it.rank())))
            .filter(|it| it.1 > 0.0)
            .collect()
    };
    let lateness = Lateness { late: by_thread(&found.culprits), waiting: by_thread(&found.losers) };
    let Some(((&late, _), (&early, _))) = lateness.late.largest().zip(lateness.waiting.largest())
    else {
        return vec![found];
    };
    let mut extra = Difference::between(locations, accounts, (late, &[early]), None).extra;
    let more = |of: fn(&Account) -> f64| of(&accounts[late]) - of(&accounts[early]);
    extra.states.add(State::NoCore, more(Account::without_a_core));
    extra.states.add(State::Io, locations[late].split.io - locations[early].split.io);
    if accounts.is_sampled {
        extra.states.add(State::Unknown, more(|it| it.own.unknown));
    }
    let parts = lateness.explain(evidence, &extra, accounts[early].work);
    if let Some(part) = parts.into_iter().max_by(|a, b| a.share.total_cmp(&b.share)) {
        found.put_down_to(part.cause, part.frames, Party::Ranks);
        found.details.extend(part.detail);
        if !matches!(part.cause, Cause::UnevenWork | Cause::SerialCode) {
            found.gain = Some(spread.max - spread.min);
        }
    }
    vec![found]
}
