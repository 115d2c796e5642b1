//! Waits for a late partner, by their causes, with the ranks where their chains began.

use std::collections::BTreeMap;

use super::delays::Party;
use super::floods::Floods;
use super::stragglers::{Lateness, Part};
use super::{Candidate, Evidence, Kind, sentences};
use crate::dependencies::{WaitKind, Waits};
use crate::humanize::{arrows, counted};
use crate::locations::{LocationId, Locations, SiteId};
use crate::report::amounts::Amounts;
use crate::report::waits::activity::{self, Query};
use crate::report::waits::blame::{self, Blame, WaitId};
use crate::report::{Cause, WaitSite};

const LATE_SENDER: Kind = Kind { key: "late_sender", title: "Late sender", ..LATENESS };
const LATE_RECEIVER: Kind = Kind { key: "late_receiver", title: "Late receiver", ..LATENESS };
const COLLECTIVE_WAIT: Kind =
    Kind { key: "collective_wait", title: "Waiting at a collective", ..LATENESS };
const BARRIER_WAIT: Kind = Kind {
    key: "barrier_wait",
    title: "Waiting at a thread barrier",
    who: sentences::threads_wait,
    meanwhile: Some("The last thread's extra time goes to"),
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

/// So many sites have their causes found one by one. Each makes that pass slower.
const MAX_SITES: usize = 7;

/// The waits at one site, or at all the lesser ones.
struct Group {
    kind: Kind,
    site: SiteId,
    lateness: Lateness,
    query: Query,
    culprit_site: Option<SiteId>,
    chain: Vec<u32>,
}

/// The waits that have one cause.
struct Caused<'a> {
    lateness: Lateness,
    meanwhile: Amounts<String>,
    sites: Vec<WaitSite>,
    /// The costliest site's.
    lead: (f64, &'a Group, Part),
}

/// Costliest first, and rexec's stalls.
fn groups(evidence: &Evidence) -> (Vec<Group>, Candidate) {
    let &Evidence { locations, waits, min_seconds, .. } = evidence;
    let (blames, floods) = (blame::assign(waits), Floods::of(evidence));
    let (mut sites, mut stalls) = (BTreeMap::<_, Vec<_>>::new(), Candidate::new(REXEC_STALL, None));
    for ((id, wait), blame) in (0..).zip(&waits.all).zip(&blames) {
        let is_openmps = locations.sites[wait.site].category.is_openmp();
        let waiter = &locations[wait.location];
        if wait.kind.is_lateness() && waiter.is_counted && !is_openmps && !floods.explains(wait) {
            sites.entry((wait.kind, wait.site)).or_default().push(id);
            stalls.losers.add(waiter.rank(), blame.stalled * f64::from(wait.weight));
        }
    }
    let sites = by_caller(sites, evidence);
    let cost = |ids: &[WaitId]| ids.iter().map(|id| waits.all[*id as usize].cost()).sum::<f64>();
    let mut sites = Vec::from_iter(sites.into_iter().map(|(key, ids)| (cost(&ids), key, ids)));
    if sites.iter().map(|it| it.0).sum::<f64>() < min_seconds {
        sites.clear();
    }
    sites.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, _, ids) in sites.split_off(sites.len().min(MAX_SITES + 1)) {
        sites[MAX_SITES].2.extend(ids);
    }
    let group = |(_, (kind, site), ids): (f64, _, Vec<WaitId>)| {
        let kind = match kind {
            WaitKind::LateSender => LATE_SENDER,
            WaitKind::LateReceiver => LATE_RECEIVER,
            WaitKind::Collective => COLLECTIVE_WAIT,
            WaitKind::Barrier | WaitKind::Lock | WaitKind::Join => BARRIER_WAIT,
        };
        gather((kind, site), &ids, locations, waits, &blames)
    };
    (sites.into_iter().map(group).collect(), stalls)
}

/// Its share of the waits. If the cause is always with the same threads, the turns that others take
/// at being late are not its own.
fn weigh(evidence: &Evidence, lateness: &Lateness, part: &Part) -> Lateness {
    let Lateness { late, waiting } = lateness;
    let scale = |all: &Amounts<LocationId>, weight: &dyn Fn(LocationId, f64) -> f64| {
        let weights =
            Amounts::from_iter(all.0.iter().map(|(id, it)| (*id, weight(*id, *it).max(0.0))));
        let weights = if weights.total() > 0.0 { &weights } else { all };
        let factor = part.share * all.total() / weights.total().max(1e-12);
        weights.0.iter().map(|(id, it)| (*id, it * factor)).collect()
    };
    let (is_steady, accounts) = (part.culprit.is_some(), evidence.accounts);
    let blame = |id, seconds: f64| match part.cause {
        _ if Some(id) == part.culprit => seconds,
        Cause::ForeignLoad | Cause::CpuQuota => seconds * accounts[id].starved_share(),
        Cause::Sleep => seconds * accounts[id].own.asleep.min(seconds),
        _ if is_steady && waiting.get(&id) > seconds => 0.0,
        _ => seconds,
    };
    let loss = |id, seconds| {
        if Some(id) == part.culprit && late.get(&id) > 2.0 * seconds { 0.0 } else { seconds }
    };
    Lateness { late: scale(late, &blame), waiting: scale(waiting, &loss) }
}

fn candidate(locations: &Locations, party: Party, caused: Caused) -> Candidate {
    let Caused { lateness, meanwhile, mut sites, lead: (_, group, part) } = caused;
    let by_rank = |all: &Amounts<LocationId>| {
        all.0.iter().map(|(id, it)| (locations[*id].rank(), *it)).collect()
    };
    let mut found = Candidate::new(group.kind, Some(group.site));
    (found.losers, found.culprits) = (by_rank(&lateness.waiting), by_rank(&lateness.late));
    (found.culprit_site, found.chain, found.meanwhile) =
        (group.culprit_site, group.chain.clone(), meanwhile);
    // Work that is spread still has to be done. A sleep that is removed does not.
    if !matches!(part.cause, Cause::UnevenWork | Cause::SerialCode | Cause::Noise) {
        found.gain = lateness.waiting.largest().map(|(_, most)| most);
    }
    found.put_down_to(part.cause, part.frames, party);
    if part.cause == Cause::SerialCode && part.culprit.is_none() {
        found.kind.title = group.kind.title;
        found.lead = Some(format!(
            "The ranks work one after the other{}.",
            sentences::inside(&found.frames)
        ));
        found.advice = Some(
            "Pass on a part of the result early, so that several ranks can work at once.".into(),
        );
    }
    sites.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    let elsewhere =
        sites.iter().skip(1).filter(|it| it.seconds >= 0.05 * found.losers.total()).count();
    if elsewhere > 0 {
        found.details.push(format!(
            "That includes the waits at {}.",
            counted(elsewhere as u64, "other line")
        ));
    }
    found.waits = sites;
    found.details.extend(part.detail);
    if !part.cause.is_outside_the_code() {
        found.details.extend(chain_sentence(&found.chain));
        let is_for_a_message = [LATE_SENDER.key, LATE_RECEIVER.key].contains(&group.kind.key);
        let is_news =
            |site: &SiteId| *site != group.site && (is_for_a_message || found.chain.len() > 2);
        if let Some(site) = found.culprit_site.filter(is_news) {
            found.details.push(format!("The late call is {}.", locations.sites[site]));
        }
    }
    found
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, waits, accounts, timeline, .. } = evidence;
    let (mut groups, stalls) = groups(evidence);
    let queries = groups.iter_mut().map(|it| std::mem::take(&mut it.query)).collect();
    let answers = activity::answer(
        locations,
        (waits, accounts),
        timeline.excerpt,
        queries,
        timeline.progress,
    );
    let mut causes = BTreeMap::<_, Caused>::new();
    for (group, answer) in groups.iter().zip(answers) {
        for part in group.lateness.explain(evidence, &answer.profile, answer.subtracted_work) {
            let (own, site) =
                (weigh(evidence, &group.lateness, &part), &locations.sites[group.site]);
            let (seconds, key) =
                (own.waiting.total(), (part.cause, group.kind.key == BARRIER_WAIT.key));
            let functions =
                answer.functions.0.iter().map(|(name, it)| (name.clone(), it * part.share));
            let meanwhile = Amounts::from_iter(functions);
            let sites = vec![WaitSite {
                kind: group.kind.key,
                call: site.call.clone(),
                site: site.place.clone(),
                seconds,
            }];
            let Some(all) = causes.get_mut(&key) else {
                causes.insert(
                    key,
                    Caused { lateness: own, meanwhile, sites, lead: (seconds, group, part) },
                );
                continue;
            };
            all.lateness.late.extend(own.late.0);
            all.lateness.waiting.extend(own.waiting.0);
            all.meanwhile.extend(meanwhile.0);
            match all
                .sites
                .last_mut()
                .filter(|it| (it.kind, &it.site) == (group.kind.key, &site.place))
            {
                Some(same) => same.seconds += seconds,
                None => all.sites.extend(sites),
            }
            if seconds > all.lead.0 {
                all.lead = (seconds, group, part);
            }
        }
    }
    let finish = |((_, is_threads), caused)| {
        candidate(locations, if is_threads { Party::Threads } else { Party::Ranks }, caused)
    };
    causes.into_iter().map(finish).chain([stalls]).collect()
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

/// The waits `ids`, with the ranks at which their chains began.
fn gather(
    (kind, site): (Kind, SiteId),
    ids: &[WaitId],
    locations: &Locations,
    waits: &Waits,
    blames: &[Blame],
) -> Group {
    let (lateness, query) = Default::default();
    let mut found = Group { kind, site, lateness, query, culprit_site: None, chain: Vec::new() };
    let (mut origins, mut late_calls) = (Amounts::default(), Amounts::default());
    // By culprit: the merit of the wait that shows its chain best, that wait, and its origin.
    let mut examples = BTreeMap::<u32, (f64, WaitId, WaitId)>::new();
    for &id in ids {
        let wait = &waits.all[id as usize];
        for (origin, seconds) in blames[id as usize].parts(id, blames) {
            let Some(origin) = origin.filter(|_| seconds > 0.0) else { continue };
            let (first, cost) = (&waits.all[origin as usize], seconds * f64::from(wait.weight));
            let culprit = locations[first.partner].rank();
            found.lateness.waiting.add(wait.location, cost);
            found.lateness.late.add(first.partner, cost);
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
    if let Some(culprit) = found.lateness.late.largest().map(|(id, _)| locations[*id].rank()) {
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
