//! The time in MPI that is no wait for a late partner.

use super::sentences::{place, subject};
use super::{Candidate, Evidence, Kind};
use crate::humanize::counted;
use crate::locations::Role;
use crate::report::Cause;
use crate::report::amounts::{Amounts, share};

const MPI_TRANSFER: Kind = Kind {
    key: "mpi_transfer",
    title: "Communication",
    cause: Cause::Communication,
    who: |it| {
        format!("{} data with no partner late, mostly{}.", subject(&it.ranks, "move"), place(it))
    },
    advice: "Send less or less often, overlap it with work, or use fewer ranks.",
    needs_timeline: true,
    ..Kind::BASE
};

/// Every parallel program communicates.
const MIN_SHARE: f64 = 0.15;
/// Waits must be known for so much of the run.
const MIN_EXAMINED: f64 = 0.5;

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, waits, accounts, .. } = evidence;
    let examined = share(waits.examined(0.0..locations.job.seconds()), locations.job.seconds());
    let floods = super::floods::Floods::of(evidence);
    let counts = |site| {
        let role = locations.sites[site].role;
        role.is_mpi() && !matches!(role, Role::MpiInit | Role::MpiFinalize) && !floods.has(site)
    };
    let (mut ranks, mut sites, mut calls) =
        (Amounts::default(), Amounts::default(), Amounts::default());
    for (rank, call) in locations.counted_calls().filter(|(_, it)| counts(it.site)) {
        ranks.add(rank, call.seconds);
        sites.add(call.site, call.seconds);
        calls.add(call.site, call.path.calls as f64);
    }
    for wait in waits.all.iter().filter(|it| counts(it.site)) {
        ranks.add(locations[wait.location].rank(), -wait.cost() / examined.max(MIN_EXAMINED));
        sites.add(wait.site, -wait.cost() / examined.max(MIN_EXAMINED));
    }
    // A rank that loses its core inside a call holds its partners up there too.
    let counted_threads = accounts.programs(locations).filter(|it| it.1.is_counted);
    let starved = counted_threads.map(|(_, _, it)| it.queued - it.own.queued).fold(0.0, f64::max);
    ranks.0.values_mut().for_each(|seconds| *seconds -= 2.0 * starved);
    let Some((&site, _)) = sites.largest() else { return Vec::new() };
    if examined < MIN_EXAMINED || ranks.total() < MIN_SHARE * evidence.all_time {
        return Vec::new();
    }
    let mut found = Candidate::new(MPI_TRANSFER, Some(site));
    found.details.push(format!("That line makes {}.", counted(calls.get(&site) as u64, "call")));
    (found.culprits, found.losers) = (ranks.clone(), ranks);
    vec![found]
}
