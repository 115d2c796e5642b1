//! Threads that queue for a CPU because the job has more of them there than it can run.

use std::collections::BTreeMap;

use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::counted;
use crate::report::Cause;
use crate::report::placement::{Group, Host, advice, cpu_list, name_cpus, ranks_of};
use crate::report::samples::{self, Sampled};

const CROWDED_CORES: Kind = Kind {
    key: "crowded_cores",
    title: "Crowding on cores",
    cause: Cause::CrowdedCores,
    who: |it| format!("Threads of {} queue for a CPU.", sentences::ranks(&it.ranks)),
    meanwhile: Some("They run"),
    ..Kind::BASE
};

/// Where there is a CPU for each thread, less queueing is the scheduler's usual lag.
const MIN_BY_CHANCE: f64 = 0.1;

/// The wall time that a CPU for each thread would gain, and the seconds that they lose in all.
/// Queueing inside a call costs nothing if the thread would only have waited there anyway.
fn cost(&Evidence { accounts, .. }: &Evidence, group: &Group) -> (f64, f64) {
    let rivals = || group.rivals.iter().map(|id| &accounts[*id]);
    let [work, queued, outside_calls] = [
        rivals().map(|it| it.work).sum::<f64>(),
        rivals().map(|it| it.queued).sum(),
        rivals().map(|it| it.own.queued).sum(),
    ];
    let (count, most) = (group.rivals.len() as f64, rivals().map(|it| it.work).fold(0.0, f64::max));
    let backlog = (work / group.cpus.len() as f64 - most).min(queued / count);
    let lost = (group.crowded_share * outside_calls).max(backlog * count);
    (lost / count, lost)
}

/// Says who has made the threads, and what mends it.
fn advise(
    found: &mut Candidate,
    &Evidence { locations, .. }: &Evidence,
    host: &Host,
    group: &Group,
) {
    let (ranks, first) = (ranks_of(locations, &group.rivals).len(), &locations[group.busy[0]]);
    let (threads, cpus, idle) = (group.rivals.len(), group.cpus.len(), host.idle_cpus());
    let mut pools = BTreeMap::<_, usize>::new();
    for pool in group.rivals.iter().filter_map(|id| advice::pool_of(&locations[*id])) {
        *pools.entry(pool).or_default() += 1;
    }
    let pool = pools.into_iter().max_by_key(|(_, count)| *count);
    if let Some(((name, _), count)) = pool {
        found.details.push(format!("{name} has started {count} of them."));
    }
    let each = threads.div_ceil(ranks);
    let binding = advice::binding(first, each);
    let fewer = match pool {
        _ if ranks > cpus => format!("Run at most {} there", counted(cpus as u64, "rank")),
        Some(((_, variable), _)) => format!("Set {variable}={}", cpus / ranks),
        None => format!("Run at most {} in a rank", counted((cpus / ranks) as u64, "thread")),
    };
    let cores = counted(each as u64, "core");
    found.advice = Some(if threads <= cpus {
        format!("Bind each to a core of its own ({binding}).")
    } else if idle.is_empty() {
        format!("{fewer}, or get {cores} for each rank ({binding}).")
    } else {
        found.details.push(format!("Nothing runs on {}.", name_cpus(&cpu_list(&idle))));
        format!("{fewer}, or give each rank {cores} ({binding}).")
    });
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, accounts, placement, .. } = evidence;
    let (mut found, mut worst, mut crowded) =
        (Candidate::new(CROWDED_CORES, None), None, Vec::new());
    for (host, group) in placement.groups().filter(|(_, it)| !it.is_throttled) {
        let (gain, lost) = cost(evidence, group);
        let is_full = group.rivals.len() > group.cpus.len();
        let least = if is_full { 0.0 } else { MIN_BY_CHANCE * evidence.run_seconds };
        if group.crowded_share == 0.0 || gain <= least {
            continue;
        }
        let all_queued: f64 = group.rivals.iter().map(|id| accounts[*id].queued).sum();
        for &id in &group.busy {
            found.losers.add(locations[id].rank(), lost * accounts[id].queued / all_queued);
        }
        crowded.extend(group.busy.iter().map(|id| &locations[*id]));
        if gain > found.gain() {
            (found.gain, worst) = (Some(gain), Some((host, group)));
        }
    }
    let Some((host, group)) = worst else { return Vec::new() };
    let (threads, cpus) =
        (counted(group.rivals.len() as u64, "busy thread"), name_cpus(&group.list));
    let elsewhere = match crowded.len().saturating_sub(group.rivals.len()) {
        0 => String::new(),
        others => format!(", and {others} more share other CPUs"),
    };
    found.details.push(format!("On {}, {threads} share {cpus}{elsewhere}.", host.name));
    advise(&mut found, evidence, host, group);
    (found.culprits, found.whole) = (found.losers.clone(), Some(evidence.program_time));
    let mut sampled = Sampled::of(locations, crowded.into_iter());
    sampled.functions.0.remove(samples::remainder_name(locations));
    found.place = sampled.lines.largest().map(|(line, _)| line.clone());
    found.meanwhile = sampled.functions;
    vec![found]
}
