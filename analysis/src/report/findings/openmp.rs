//! Threads that wait at the barriers of an OpenMP region. Totals tell it all.

use std::collections::BTreeMap;

use super::Draft;
use crate::report::cast::{Cast, share};
use crate::report::openmp::{Member, communicators};
use crate::report::{Kind, samples};
use crate::words::duration;

/// Totals that differ by less say nothing about which thread is the slow one.
const MIN_DIFFERENCE: f64 = 0.1;

pub fn find(cast: &Cast) -> Vec<Draft> {
    let mut drafts = BTreeMap::new();
    for ((site, _), team) in communicators(cast) {
        let (draft, worst) = drafts
            .entry(site)
            .or_insert_with(|| (Draft::new(Kind::OpenmpImbalance, Some(site)), 0.0));
        // In an MPI job, a rank's workers are no part of all time. The rank loses their mean.
        let counted = team.iter().filter(|member| member.actor.is_counted).count() as f64;
        let lost =
            team.iter().map(|member| member.waiting).sum::<f64>() * counted / team.len() as f64;
        draft.losers.add(team[0].actor.rank(), lost);
        draft.culprits.add(team[0].actor.rank(), lost);
        if lost > *worst {
            *worst = lost;
            compare(draft, &team);
        }
    }
    drafts.into_values().map(|(draft, _)| draft).collect()
}

fn compare(draft: &mut Draft, team: &[Member]) -> Option<()> {
    let by_work = |a: &&Member, b: &&Member| a.working().total_cmp(&b.working());
    let (busiest, idlest) = (team.iter().max_by(by_work)?, team.iter().min_by(by_work)?);
    let [most, least] = [busiest, idlest].map(Member::working);
    draft.meanwhile.0.clear();
    if share(most - least, most) < MIN_DIFFERENCE {
        draft.detail =
            Some("They work about equally long in all, but not between each two barriers.".into());
        return None;
    }
    let [most, least] = [most, least].map(duration);
    let [first, last] = [busiest, idlest].map(|member| member.number);
    draft.detail =
        Some(format!("Thread {first} works for {most} there, and thread {last} for {least}."));
    for (member, sign) in [(busiest, 1.0), (idlest, -1.0)] {
        let is_inside =
            |path: Option<u32>| path.is_some_and(|path| member.paths.binary_search(&path).is_ok());
        for sample in member
            .actor
            .samples()
            .iter()
            .filter(|it| is_inside(it.context.path) && !member.actor.is_in_call(it))
        {
            let function = samples::function(member.actor.part, sample.context.frame);
            draft.meanwhile.extend(function.map(|name| (name, sign * samples::seconds(sample))));
        }
    }
    Some(())
}
