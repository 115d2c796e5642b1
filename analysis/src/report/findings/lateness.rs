//! Waits for a late partner, by kind and site, with the ranks where their chains began.

use std::collections::BTreeMap;

use super::floods::Floods;
use super::{Candidate, Evidence, Kind, sentences};
use crate::dependencies::{WaitKind, Waits};
use crate::humanize::arrows;
use crate::locations::{Locations, SiteId};
use crate::report::Cause;
use crate::report::amounts::Amounts;
use crate::report::waits::blame::{self, Blame, WaitId};

const LATE_SENDER: Kind = Kind {
    key: "late_sender",
    title: "Late sender",
    advice: "Even out the work, send earlier, or do other work before receiving.",
    ..LATENESS
};
const LATE_RECEIVER: Kind = Kind {
    key: "late_receiver",
    title: "Late receiver",
    advice: "Even out the work, receive earlier, or use MPI_Isend.",
    ..LATENESS
};
const COLLECTIVE_WAIT: Kind = Kind {
    key: "collective_wait",
    title: "Waiting at a collective",
    advice: "Even out the work before the collective.",
    ..LATENESS
};
const BARRIER_WAIT: Kind = Kind {
    key: "barrier_wait",
    title: "Waiting at a thread barrier",
    who: sentences::threads_wait,
    meanwhile: Some("The last thread's extra time goes to"),
    advice: "Even out the threads' work before the barrier.",
    ..LATENESS
};
const REXEC_STALL: Kind = Kind {
    key: "rexec_stall",
    title: "Stalling by rexec",
    cause: Cause::Rexec,
    who: |it| format!("{} for ranks that rexec held up.", sentences::subject(&it.ranks, "wait")),
    advice: "Give the collector a core with --collector-cpus, or use --no-trace.",
    ..LATENESS
};
const LATENESS: Kind = Kind { needs_timeline: true, ..Kind::BASE };

/// How many ranks of a chain are followed, and how many are shown.
const MAX_CHAIN: usize = 10_000;
const MAX_SHOWN: usize = 6;

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, waits, min_seconds, .. } = evidence;
    let (blames, floods) = (blame::assign(waits), Floods::of(evidence));
    let (mut groups, mut stalls) =
        (BTreeMap::<_, Vec<_>>::new(), Candidate::new(REXEC_STALL, None));
    for ((id, wait), blame) in (0..).zip(&waits.all).zip(&blames) {
        let is_openmps = locations.sites[wait.site].category.is_openmp();
        let waiter = &locations[wait.location];
        if wait.kind.is_lateness() && waiter.is_counted && !is_openmps && !floods.explains(wait) {
            groups.entry((wait.kind, wait.site)).or_default().push(id);
            stalls.losers.add(waiter.rank(), blame.stalled * f64::from(wait.weight));
        }
    }
    let groups = by_caller(groups, evidence);
    let cost = |ids: &[WaitId]| ids.iter().map(|id| waits.all[*id as usize].cost()).sum::<f64>();
    let mut all = Vec::new();
    for ((kind, site), ids) in groups.into_iter().filter(|(_, ids)| cost(ids) >= min_seconds) {
        let (kind, is_for_a_message) = match kind {
            WaitKind::LateSender => (LATE_SENDER, true),
            WaitKind::LateReceiver => (LATE_RECEIVER, true),
            WaitKind::Collective => (COLLECTIVE_WAIT, false),
            WaitKind::Barrier => (BARRIER_WAIT, false),
            WaitKind::Lock | WaitKind::Join => continue,
        };
        let mut found = gather(Candidate::new(kind, Some(site)), &ids, locations, waits, &blames);
        found.is_symptom = true;
        found.details.extend(chain_sentence(&found.chain));
        if let Some(site) = found.culprit_site.filter(|_| is_for_a_message || found.chain.len() > 2)
        {
            found.details.push(format!("The late call is {}.", locations.sites[site]));
        }
        all.push(found);
    }
    all.into_iter().chain([stalls]).collect()
}

/// Splits the waits at each site where callers of their own account for much.
fn by_caller(
    groups: BTreeMap<(WaitKind, SiteId), Vec<WaitId>>,
    &Evidence { locations, waits, min_seconds, .. }: &Evidence,
) -> BTreeMap<(WaitKind, SiteId), Vec<WaitId>> {
    let mut split = BTreeMap::<_, Vec<_>>::new();
    for ((kind, _), ids) in groups {
        let members = || ids.iter().map(|id| (*id, &waits.all[*id as usize]));
        let costs: Amounts<_> = members().map(|(_, it)| (it.full_site, it.cost())).collect();
        let sites = locations.sites.group(&costs.0, min_seconds, super::MIN_OF_SITE);
        members()
            .for_each(|(id, it)| split.entry((kind, sites[&it.full_site])).or_default().push(id));
    }
    split
}

fn chain_sentence(ranks: &[u32]) -> Option<String> {
    (ranks.len() > 2).then(|| format!("The delay passes along ranks {}.", arrows(ranks, MAX_SHOWN)))
}

/// Adds the waits `ids` to a finding, with the ranks at which their chains began.
fn gather(
    mut found: Candidate,
    ids: &[WaitId],
    locations: &Locations,
    waits: &Waits,
    blames: &[Blame],
) -> Candidate {
    let (mut origins, mut late_calls) = (Amounts::default(), Amounts::default());
    // By culprit: the merit of the wait that shows its chain best, that wait, and its origin.
    let mut examples = BTreeMap::<u32, (f64, WaitId, WaitId)>::new();
    for &id in ids {
        let wait = &waits.all[id as usize];
        for (origin, seconds) in blames[id as usize].parts(id, blames) {
            let Some(origin) = origin.filter(|_| seconds > 0.0) else { continue };
            let (first, cost) = (&waits.all[origin as usize], seconds * f64::from(wait.weight));
            let culprit = locations[first.partner].rank();
            found.losers.add(locations[wait.location].rank(), cost);
            found.culprits.add(culprit, cost);
            late_calls.add((culprit, first.partner_site), cost);
            origins.add(origin, cost);
            let example = examples.entry(culprit).or_default();
            // Of waits that cost about the same, the one at the chain's far end shows the most.
            let merit = seconds * (1.0 + 0.1 * f64::from(blames[id as usize].links.min(10)));
            if merit > example.0 {
                *example = (merit, id, origin);
            }
        }
    }
    for (origin, cost) in origins.0 {
        let (wait, blame) = (&waits.all[origin as usize], &blames[origin as usize]);
        let weight = cost / blame.own.max(1e-9);
        found.query.add(wait.partner, blame.since..wait.span.end, weight);
        found.query.add(wait.location, blame.since..wait.span.start, -weight);
    }
    if let Some((&culprit, _)) = found.culprits.largest() {
        late_calls.0.retain(|(rank, _), _| *rank == culprit);
        found.culprit_site = late_calls.largest().map(|((_, site), _)| *site);
        let (_, last, origin) = examples[&culprit];
        let earlier = |id: &WaitId| blames[*id as usize].through.filter(|_| *id != origin);
        let links = std::iter::successors(Some(last), earlier).take(MAX_CHAIN);
        found.chain = links.map(|id| locations[waits.all[id as usize].location].rank()).collect();
        found.chain.push(culprit);
        found.chain.reverse();
        found.chain.dedup();
    }
    found
}
