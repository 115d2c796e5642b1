//! Waits for a late partner, by kind and site, with the ranks where their chains began.

use std::collections::BTreeMap;

use super::Draft;
use super::floods::Floods;
use crate::report::Kind;
use crate::report::cast::Cast;
use crate::report::tally::Tally;
use crate::report::waits::blame::{self, Blame, WaitId};
use crate::report::waits::{Reason, Waits};

const MAX_CHAIN: usize = 10_000;

fn kind_of(reason: Reason) -> Option<Kind> {
    match reason {
        Reason::LateSender => Some(Kind::LateSender),
        Reason::LateReceiver => Some(Kind::LateReceiver),
        Reason::Collective => Some(Kind::CollectiveWait),
        Reason::Barrier => Some(Kind::BarrierWait),
        Reason::Lock | Reason::Join => None,
    }
}

/// Leaves out those that cost less than `least`.
pub fn find(cast: &Cast, waits: &Waits, floods: &Floods, least: f64) -> Vec<Draft> {
    let blames = blame::assign(waits);
    let (mut groups, mut stalls) =
        (BTreeMap::<_, Vec<WaitId>>::new(), Draft::new(Kind::RexecStall, None));
    for ((id, wait), blame) in (0..).zip(&waits.all).zip(&blames) {
        if let Some(kind) = kind_of(wait.reason)
            && cast[wait.actor].is_counted
            && !cast.sites[wait.site].category.is_openmp()
            && !floods.explains(wait)
        {
            groups.entry((kind, wait.site)).or_default().push(id);
            for (_, seconds) in blame.parts(id, &blames).iter().filter(|part| part.0.is_none()) {
                stalls.losers.add(cast[wait.actor].rank(), seconds * f64::from(wait.weight));
            }
        }
    }
    let cost = |ids: &[WaitId]| ids.iter().map(|id| waits.all[*id as usize].cost()).sum::<f64>();
    let costly = groups.into_iter().filter(|(_, ids)| cost(ids) >= least);
    let draft = |((kind, site), ids): (_, Vec<_>)| {
        gather(Draft::new(kind, Some(site)), &ids, cast, waits, &blames)
    };
    costly.map(draft).chain([stalls]).collect()
}

fn gather(mut draft: Draft, ids: &[WaitId], cast: &Cast, waits: &Waits, blames: &[Blame]) -> Draft {
    let (mut origins, mut late_calls) = (Tally::default(), Tally::default());
    // By culprit: the merit of the wait that shows its chain best, that wait, and its origin.
    let mut examples = BTreeMap::<u32, (f64, WaitId, WaitId)>::new();
    for &id in ids {
        let wait = &waits.all[id as usize];
        for (origin, seconds) in blames[id as usize].parts(id, blames) {
            let Some(origin) = origin.filter(|_| seconds > 0.0) else { continue };
            let (first, cost) = (&waits.all[origin as usize], seconds * f64::from(wait.weight));
            let culprit = cast[first.partner].rank();
            draft.losers.add(cast[wait.actor].rank(), cost);
            draft.culprits.add(culprit, cost);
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
        draft.question.add(wait.partner, blame.since..wait.span.end, weight);
        draft.question.add(wait.actor, blame.since..wait.span.start, -weight);
    }
    if let Some((&culprit, _)) = draft.culprits.largest() {
        late_calls.0.retain(|(rank, _), _| *rank == culprit);
        draft.culprit_site = late_calls.largest().map(|((_, site), _)| *site);
        let (_, last, origin) = examples[&culprit];
        let earlier = |id: &WaitId| blames[*id as usize].through.filter(|_| *id != origin);
        let links = std::iter::successors(Some(last), earlier).take(MAX_CHAIN);
        draft.chain = links.map(|id| cast[waits.all[id as usize].actor].rank()).collect();
        draft.chain.push(culprit);
        draft.chain.reverse();
        draft.chain.dedup();
    }
    draft
}
