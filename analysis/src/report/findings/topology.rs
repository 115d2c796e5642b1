//! Placements that slow threads down without making them queue. Their costs are rules of thumb.

use std::collections::BTreeSet;

use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::percent;
use crate::recording::Cpus;
use crate::report::Cause;
use crate::report::amounts::share;
use crate::report::placement::{Host, advice, cpu_list, name_cpus};

const SIBLING_THREADS: Kind = Kind {
    key: "sibling_threads",
    title: "Sharing of cores",
    cause: Cause::CrowdedCores,
    who: |it| {
        format!(
            "Threads of {} run on sibling CPUs while whole cores are idle.",
            sentences::ranks(&it.ranks)
        )
    },
    ..Kind::BASE
};
const FAR_MEMORY: Kind = Kind {
    key: "far_memory",
    title: "Far memory",
    cause: Cause::FarMemory,
    who: |it| {
        format!("{} with memory on another NUMA node.", sentences::subject(&it.ranks, "work"))
    },
    ..Kind::BASE
};

/// The share of a thread's time that a busy sibling costs it, and that far memory does.
const SIBLING_COST: f64 = 0.3;
const FAR_COST: f64 = 0.2;
const MIN_FAR_SHARE: f64 = 0.3;
/// Less fits in the caches.
const MIN_FAR_BYTES: u64 = 32 << 20;

fn add_siblings(
    found: &mut Candidate,
    &Evidence { locations, accounts, .. }: &Evidence,
    host: &Host,
) {
    let busy =
        || host.groups.iter().flat_map(|it| &it.busy).map(|id| (&locations[*id], &accounts[*id]));
    let lists = busy().filter_map(|(it, _)| it.recording.cpus()).flat_map(|it| &it.siblings);
    let cores =
        BTreeSet::from_iter(lists).into_iter().map(|it| Vec::from_iter(Cpus::parse_list(it)));
    let (cores, mut idle) = (Vec::from_iter(cores), host.idle_cpus());
    idle.retain(|cpu| !cores.iter().any(|core| core.contains(cpu)));
    let Some(first) = cores.first().filter(|core| idle.len() >= core.len()) else { return };
    // A core's threads: each set of CPUs spreads its own evenly.
    let threads_on = |core: &Vec<u16>| {
        let on_it = |cpus: &[u16]| cpus.iter().filter(|it| core.contains(it)).count() as f64;
        let spread = host
            .groups
            .iter()
            .map(|it| it.busy.len() as f64 * on_it(&it.cpus) / it.cpus.len() as f64);
        spread.sum::<f64>()
    };
    let shared = Vec::from_iter(cores.iter().filter(|core| threads_on(core) > 1.5));
    for group in &host.groups {
        let is_shared = |cpu: &&u16| shared.iter().any(|core| core.contains(cpu));
        let part =
            share(group.cpus.iter().filter(is_shared).count() as f64, group.cpus.len() as f64);
        // One CPU alone is crowded, and a set with only that leaves the sibling free.
        let others_use = |core: &&Vec<u16>| {
            core.iter().filter(|cpu| host.groups.iter().any(|it| it.cpus.contains(cpu))).count() > 1
        };
        if part == 0.0 || !shared.iter().any(others_use) {
            continue;
        }
        for &id in &group.busy {
            found.losers.add(locations[id].rank(), SIBLING_COST * part * accounts[id].work);
        }
        if found.details.is_empty() {
            let [core, idle] =
                [shared.first().unwrap_or(&first), &idle].map(|it| name_cpus(&cpu_list(it)));
            found.details.push(format!(
                "On {}, {core} are one core, and nothing runs on {idle}.",
                host.name
            ));
            let location = &locations[group.busy[0]];
            let each = busy().filter(|(it, _)| it.rank() == location.rank()).count();
            found.advice = Some(format!(
                "Give each thread a whole core ({}).",
                advice::binding(location, each)
            ));
        }
    }
}

fn far_memory(&Evidence { locations, accounts, .. }: &Evidence) -> Candidate {
    let (mut found, mut worst) = (Candidate::new(FAR_MEMORY, None), 0.0);
    for (_, location, account) in accounts.programs(locations) {
        let Some(cpus) = location.recording.cpus().filter(|it| it.far_bytes >= MIN_FAR_BYTES)
        else {
            continue;
        };
        let far = share(cpus.far_bytes as f64, cpus.far_bytes as f64 + cpus.near_bytes as f64);
        if far >= MIN_FAR_SHARE {
            found.losers.add(location.rank(), FAR_COST * far * account.work);
        }
        if far > worst {
            worst = far;
            found.details =
                vec![format!("On rank {}, that is {} of it.", location.rank(), percent(far))];
            found.advice = Some(format!(
                "Bind the rank before it allocates, and keep its memory local ({}).",
                advice::local_memory(location)
            ));
        }
    }
    found
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let mut siblings = Candidate::new(SIBLING_THREADS, None);
    evidence.placement.hosts.iter().for_each(|host| add_siblings(&mut siblings, evidence, host));
    let finish = |found: Candidate| Candidate {
        culprits: found.losers.clone(),
        whole: Some(evidence.program_time),
        ..found
    };
    [siblings, far_memory(evidence)].map(finish).into()
}
