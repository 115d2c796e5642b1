//! Waits for locks. Totals give their cost, and the timeline what the holders ran.

use std::collections::BTreeMap;

use super::{Candidate, Evidence, Kind, sentences};
use crate::dependencies::WaitKind;
use crate::humanize::counted;
use crate::locations::Role;
use crate::report::Cause;
use crate::report::amounts::Amounts;
use crate::report::openmp::{behind_locks, teams};

const LOCK_CONTENTION: Kind = Kind {
    key: "lock_contention",
    title: "Lock contention",
    cause: Cause::Lock,
    who: sentences::threads_wait,
    meanwhile: Some("Meanwhile the holder is in"),
    advice: "Hold the lock for less time, or split it.",
    ..Kind::BASE
};

/// With a thread that has no core, the same waits would come about at any lock.
const MIN_SHARE_IF_STARVED: f64 = 0.15;

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, waits, accounts, .. } = evidence;
    let (mut sites, mut by_thread) = (BTreeMap::new(), BTreeMap::<_, Amounts<_>>::new());
    for (id, location, _) in accounts.programs(locations) {
        for call in location.calls.iter().filter(|call| call.role == Role::Lock) {
            let new = || (Candidate::new(LOCK_CONTENTION, Some(call.site)), 0_u64);
            let (found, count) = sites.entry(call.site).or_insert_with(new);
            found.losers.add(location.rank(), call.seconds);
            by_thread.entry(call.site).or_default().add(id, call.seconds);
            *count = count.saturating_add(call.path.calls);
        }
    }
    for team in teams(locations).into_values() {
        let locks = Amounts::from_iter(team.iter().flat_map(|it| it.locked_out.0.clone()));
        if let Some((found, _)) = locks.largest().and_then(|(site, _)| sites.get_mut(site)) {
            found.losers.add(team[0].location.rank(), behind_locks(&team));
        }
    }
    for wait in waits.all.iter().filter(|wait| wait.kind == WaitKind::Lock) {
        if let Some((found, _)) = sites.get_mut(&wait.site) {
            found.query.add(wait.partner, wait.span.clone(), wait.weight.into());
        }
    }
    let finish = |(site, (mut found, count)): (_, (Candidate, _))| {
        let threads = &by_thread[&site];
        let starved = threads.0.keys().map(|id| accounts[*id].starved_share()).fold(0.0, f64::max);
        let gain = threads
            .largest()?
            .1
            .max(found.losers.total() / evidence.program_time * evidence.run_seconds);
        let is_starved = threads.0.keys().any(|id| accounts[*id].is_starved());
        let least = if is_starved { MIN_SHARE_IF_STARVED * evidence.run_seconds } else { 0.0 };
        found.gain = Some(gain * (1.0 - starved));
        (found.culprits, found.whole) = (found.losers.clone(), Some(evidence.program_time));
        found.query.is_about_locks = true;
        found.details.push(format!("They find the lock taken {}.", counted(count, "time")));
        if locations.sites[site].call == "omp_critical" {
            let advice = "Move work out of the critical section, or use a reduction or an atomic.";
            found.advice = Some(advice.into());
        }
        (found.gain() >= least).then_some(found)
    };
    sites.into_iter().filter_map(finish).collect()
}
