//! What totals alone say about late ranks: those with less work wait for the one with the most.

use std::collections::BTreeMap;

use super::Draft;
use crate::report::Kind;
use crate::report::cast::Cast;
use crate::report::samples::Sampled;
use crate::report::sites::Role;
use crate::report::tally::Tally;
use crate::report::totals::loads_of_ranks;

pub fn find(cast: &Cast) -> Draft {
    let loads = loads_of_ranks(cast);
    let useful: Tally<u32> = loads.iter().map(|(rank, load)| (*rank, load.useful)).collect();
    let spread = useful.spread();
    let mut sites = BTreeMap::<_, Tally<u32>>::new();
    for actor in cast.counted() {
        for call in actor.calls.iter().filter(|it| it.role.is_mpi() && it.role != Role::MpiInit) {
            sites.entry(call.site).or_default().add(actor.rank(), call.seconds);
        }
    }
    let beyond_the_busiest = |(site, seconds): (_, Tally<u32>)| {
        (site, seconds.total() - seconds.0.len() as f64 * seconds.get(&spread.max_rank))
    };
    let excesses: Tally<_> = sites.into_iter().map(beyond_the_busiest).collect();

    let mut draft = Draft::new(Kind::LoadImbalance, excesses.largest().map(|(site, _)| *site));
    for (&rank, load) in &loads {
        draft.losers.add(rank, (spread.max - load.useful).min(load.runtime - load.useful));
        draft.culprits.add(rank, load.useful - spread.mean);
    }
    for (rank, sign) in [(spread.max_rank, 1.0), (spread.min_rank, -1.0)] {
        let actors = cast.actors.iter().filter(|it| it.is_program && it.rank() == rank);
        let functions = Sampled::of(cast, actors).functions.0;
        draft.meanwhile.extend(functions.into_iter().map(|(name, it)| (name, sign * it)));
    }
    draft
}
