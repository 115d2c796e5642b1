//! Threads that wait at the barriers of an OpenMP region. Totals tell it all.

use std::collections::BTreeMap;

use super::teams::Team;
use super::{Candidate, Evidence, Kind, sentences};
use crate::recording::Context;
use crate::report::Cause;
use crate::report::amounts::Amounts;
use crate::report::openmp::{Member, behind_locks, teams};

const OPENMP_IMBALANCE: Kind = Kind {
    key: "openmp_imbalance",
    title: "OpenMP imbalance",
    cause: Cause::UnevenWork,
    who: sentences::threads_wait,
    meanwhile: Some("The busiest thread's extra time goes to"),
    advice: "Even out the threads' work, as with schedule(dynamic), or use fewer barriers.",
    ..Kind::BASE
};

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let mut sites = BTreeMap::<_, (Amounts<u32>, f64, Vec<Member>)>::new();
    for ((site, _), team) in teams(evidence.locations) {
        let (losers, worst, worst_team) = sites.entry(site).or_default();
        // In an MPI job, a rank's workers are no part of all time. The rank loses their mean.
        let counted = team.iter().filter(|member| member.location.is_counted).count() as f64;
        let waiting = team.iter().map(|member| member.waiting).sum::<f64>() - behind_locks(&team);
        losers.add(team[0].location.rank(), waiting * counted / team.len() as f64);
        if waiting > *worst {
            (*worst, *worst_team) = (waiting, team);
        }
    }
    // Regions that are too small to be findings may still add up to one of chance.
    sites.retain(|_, (losers, ..)| losers.total() >= 0.1 * evidence.min_seconds);
    let explain = |(site, (losers, waiting, members)): (_, (_, _, Vec<Member>))| {
        let is_inside = |id, context: Context| {
            let member = &members[members.partition_point(|it| it.id < id)];
            context.path.is_some_and(|path| member.paths.binary_search(&path).is_ok())
        };
        let team = Team {
            members: members.iter().map(|it| it.id).collect(),
            waiting,
            is_inside: &is_inside,
        };
        team.explain(evidence, (OPENMP_IMBALANCE, Some(site)), &losers)
    };
    sites.into_iter().flat_map(explain).collect()
}
