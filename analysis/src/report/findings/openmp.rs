//! Threads that wait at the barriers of an OpenMP region. Totals tell it all.

use std::collections::BTreeMap;

use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::duration;
use crate::report::Cause;
use crate::report::amounts::share;
use crate::report::openmp::{Member, teams};
use crate::report::samples;

const OPENMP_IMBALANCE: Kind = Kind {
    key: "openmp_imbalance",
    title: "OpenMP imbalance",
    cause: Cause::UnevenWork,
    who: sentences::threads_wait,
    meanwhile: Some("The busiest thread's extra time goes to"),
    advice: "Even out the threads' work, as with schedule(dynamic), or use fewer barriers.",
    ..Kind::BASE
};

/// Totals that differ by less say nothing about which thread is the slow one.
const MIN_DIFFERENCE: f64 = 0.1;

pub(super) fn find(&Evidence { locations, .. }: &Evidence) -> Vec<Candidate> {
    let mut sites = BTreeMap::new();
    for ((site, _), team) in teams(locations) {
        let new = || (Candidate::new(OPENMP_IMBALANCE, Some(site)), 0.0);
        let (found, worst) = sites.entry(site).or_insert_with(new);
        // In an MPI job, a rank's workers are no part of all time. The rank loses their mean.
        let counted = team.iter().filter(|member| member.location.is_counted).count() as f64;
        let lost =
            team.iter().map(|member| member.waiting).sum::<f64>() * counted / team.len() as f64;
        found.losers.add(team[0].location.rank(), lost);
        found.culprits.add(team[0].location.rank(), lost);
        if lost > *worst {
            *worst = lost;
            compare(found, &team);
        }
    }
    sites.into_values().map(|(found, _)| found).collect()
}

/// Says how the busiest thread of a team differs from the idlest.
fn compare(found: &mut Candidate, team: &[Member]) {
    let by_work = |a: &&Member, b: &&Member| a.working().total_cmp(&b.working());
    let extremes = team.iter().max_by(by_work).zip(team.iter().min_by(by_work));
    let Some((busiest, idlest)) = extremes else { return };
    let [most, least] = [busiest, idlest].map(Member::working);
    found.meanwhile.0.clear();
    if share(most - least, most) < MIN_DIFFERENCE {
        let alike = "They work about equally long in all, but not between each two barriers.";
        found.details = vec![alike.into()];
        return;
    }
    let [most, least] = [most, least].map(duration);
    let [first, last] = [busiest, idlest].map(|member| member.location.thread.number);
    found.details =
        vec![format!("Thread {first} works for {most} there, and thread {last} for {least}.")];
    for (Member { location, paths, .. }, sign) in [(busiest, 1.0), (idlest, -1.0)] {
        let is_inside = |path: u32| paths.binary_search(&path).is_ok();
        for sample in location.own_samples().filter(|it| it.context.path.is_some_and(is_inside)) {
            let function = samples::function(location.recording, sample.context.frame);
            found.meanwhile.extend(function.map(|name| (name, sign * samples::seconds(sample))));
        }
    }
}
