//! Threads that get no core for a reason outside the job: other processes, the hypervisor, or a quota.

use super::{Candidate, Evidence, Kind, MIN_BLAME, sentences};
use crate::humanize::duration;
use crate::report::Cause;
use crate::report::placement::{Group, Host, name_cpus};

const FOREIGN_LOAD: Kind = Kind {
    key: "foreign_load",
    title: "Foreign load",
    cause: Cause::ForeignLoad,
    who: |it| {
        format!(
            "{} for a core that is taken from outside the job.",
            sentences::subject(&it.caused_by, "wait")
        )
    },
    advice: "The program is not to blame. Stop what else runs there, or ask for nodes of your own.",
    ..Kind::BASE
};
const CPU_QUOTA: Kind = Kind {
    key: "cpu_quota",
    title: "Throttling by a CPU quota",
    cause: Cause::CpuQuota,
    who: |it| {
        format!("{} while a cgroup holds it back.", sentences::subject(&it.caused_by, "stop"))
    },
    advice: "Raise the container's or the job's CPU limit, or run no more threads than it allows.",
    ..Kind::BASE
};

/// Every machine has some other work.
const MIN_OF_RUN: f64 = 0.05;

fn evidence_of(
    &Evidence { locations, accounts, .. }: &Evidence,
    host: &Host,
    group: &Group,
) -> String {
    let (name, cpus) = (host.name, name_cpus(&group.list));
    let stolen: f64 = group.busy.iter().map(|id| accounts[*id].own.stolen).sum();
    let queued: f64 = group.busy.iter().map(|id| accounts[*id].own.queued).sum();
    let quota = group.busy.iter().find_map(|id| locations[*id].recording.cpus()?.quota);
    match (quota.filter(|_| group.is_throttled), group.foreign) {
        (Some(quota), _) => {
            let (limit, threads) = (quota.cpus, group.rivals.len());
            format!(
                "On {name}, its limit in CPUs is {limit:.1}, and its busy threads number {threads}."
            )
        }
        _ if stolen > queued => {
            format!("On {name}, the hypervisor takes {} from {cpus}.", duration(stolen))
        }
        (_, Some(foreign)) => {
            format!("On {name}, other processes run for {} on {cpus}.", duration(foreign))
        }
        _ => format!("On {name}, the job has {cpus} to itself, and still queues there."),
    }
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, accounts, placement, .. } = evidence;
    let mut all = [FOREIGN_LOAD, CPU_QUOTA].map(|kind| Candidate::new(kind, None));
    for (host, group) in placement.groups() {
        let found = &mut all[usize::from(group.is_throttled)];
        let (mut sum, mut count) = (0.0, 0.0);
        for &id in group.busy.iter().filter(|id| locations[**id].is_program) {
            let (location, own) = (&locations[id], accounts[id].own);
            let collector = accounts[id].behind_rexec;
            let lost = match group.is_throttled {
                // Some kernels do not count a throttled thread as queued.
                true => own.queued + own.unknown,
                false => {
                    (own.queued - collector).max(0.0) * (1.0 - group.crowded_share) + own.stolen
                }
            };
            found.losers.add(location.rank(), lost);
            (sum, count) = (sum + lost, count + 1.0);
        }
        if sum > found.gain() * count {
            (found.gain, found.details) =
                (Some(sum / count), vec![evidence_of(evidence, host, group)]);
        }
    }
    let finish = |mut found: Candidate| {
        let least = found.losers.largest().map_or(0.0, |(_, most)| MIN_BLAME * most);
        found.culprits.extend(found.losers.0.clone().into_iter().filter(|(_, it)| *it >= least));
        Candidate { whole: Some(evidence.program_time), ..found }
    };
    all.into_iter()
        .filter(|it| it.gain() >= MIN_OF_RUN * evidence.run_seconds)
        .map(finish)
        .collect()
}
