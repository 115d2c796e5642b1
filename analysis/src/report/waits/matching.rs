//! Finding whom each long call waited for, in two walks: one keeps the needs, and the other gives
//! each the latest offer that came before its call ended. A part whose offers are few enough to
//! keep needs only the first.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use super::spans::Spans;
use super::walk::{Call, Key, Offer, Visitor, join_key, walk};
use super::{Reason, Wait, Waits};
use crate::Excerpt;
use crate::report::cast::{ActorId, Cast, length};

/// A call this short is doing its work.
const SHORTEST: f64 = 5e-6;
/// At 56 bytes each.
pub const MAX_NEEDS: usize = 3_000_000;
/// At 24 bytes each, in equal shares for the parts.
const MAX_OFFERS: usize = 1_000_000;
const SLICES: u32 = 1024;
const BATCH: usize = 4096;

/// Where there are too many needs, the run is cut into slices, and one in `stride` is kept.
#[derive(Clone, Copy)]
pub struct Thinning {
    slice: f64,
    pub stride: u32,
}

impl Thinning {
    /// How many calls this one stands for: 0 if it is left out. All long ones are kept.
    fn weight(self, call: Call) -> u32 {
        // Away from the run's start, at every stride.
        const KEPT: u32 = SLICES / 3;
        match (call.start / self.slice) as u32 % self.stride == KEPT % self.stride {
            _ if call.end - call.start >= self.slice => 1,
            is_kept => self.stride * u32::from(is_kept),
        }
    }

    /// Since when all waits before `time` are known.
    pub fn whole_since(self, time: f64) -> f64 {
        if self.stride == 1 { 0.0 } else { time - time % self.slice }
    }
}

struct Need {
    key: Key,
    reason: Reason,
    call: Call,
    /// The call's own start, until a later offer comes.
    latest: Offer,
}

struct Needs {
    needs: Vec<Need>,
    most: usize,
    thinning: Thinning,
}

/// One part's visitor. What is kept in the end does not depend on the order of the batches.
struct Gatherer<'a> {
    all: &'a Mutex<Needs>,
    first_actor: ActorId,
    batch: Vec<Need>,
    /// `None` once they are more than `most_offers`.
    offers: Option<Vec<(Key, Offer)>>,
    most_offers: usize,
    stalls: Vec<(ActorId, Range<f64>)>,
    gaps: Vec<Range<f64>>,
    /// Each with the shortest call that it is sure to have.
    thinned: Vec<(Range<f64>, f64)>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Gatherer<'_> {
    fn keep(&mut self, need: Need) {
        self.batch.extend((need.call.end - need.call.start >= SHORTEST).then_some(need));
        if self.batch.len() >= BATCH {
            self.hand_in();
        }
    }

    fn hand_in(&mut self) {
        let mut all = lock(self.all);
        self.batch.drain(..).for_each(|need| all.keep(need));
    }
}

impl Needs {
    fn keep(&mut self, need: Need) {
        if self.thinning.weight(need.call) == 0 {
            return;
        }
        self.needs.push(need);
        while self.needs.len() > self.most && self.thinning.stride < SLICES {
            self.thinning.stride *= 2;
            self.needs.retain(|need| self.thinning.weight(need.call) > 0);
        }
    }
}

impl Visitor for Gatherer<'_> {
    fn need(&mut self, key: Key, reason: Reason, call: Call) {
        let latest = Offer { actor: call.actor, site: call.site, time: call.start };
        self.keep(Need { key, reason, call, latest });
    }

    fn offer(&mut self, key: Key, offer: Offer) {
        match &mut self.offers {
            Some(offers) if offers.len() < self.most_offers => offers.push((key, offer)),
            Some(_) => self.offers = None,
            None => {}
        }
    }

    fn lock_wait(&mut self, call: Call, holder: ActorId) {
        let latest = Offer { actor: holder, site: call.site, time: call.end };
        self.keep(Need { key: 0, reason: Reason::Lock, call, latest });
    }

    fn stall(&mut self, actor: ActorId, span: Range<f64>) {
        self.stalls.push((actor, span));
    }

    fn gap(&mut self, span: Range<f64>) {
        self.gaps.push(span);
    }

    fn thinned(&mut self, span: Range<f64>, min_seconds: f64) {
        self.thinned.push((span, min_seconds));
    }
}

struct Offers<'a> {
    /// By key, and then by their ends.
    needs: &'a [Need],
    /// For each of those.
    latest: Vec<Mutex<Offer>>,
    by_key: FxHashMap<Key, Range<u32>>,
    /// How far the hosts' clocks may be apart.
    slack: f64,
}

impl<'a> Offers<'a> {
    fn new(needs: &'a mut [Need], slack: f64) -> Self {
        // Times are not negative, so their bits are in order.
        needs.sort_unstable_by_key(|it| {
            (it.key, it.call.end.to_bits(), it.call.actor, it.call.start.to_bits())
        });
        let mut by_key = FxHashMap::default();
        for (place, need) in (0..).zip(&*needs).filter(|(_, need)| need.reason != Reason::Lock) {
            by_key.entry(need.key).or_insert(place..place).end += 1;
        }
        Self {
            latest: needs.iter().map(|need| Mutex::new(need.latest)).collect(),
            needs,
            by_key,
            slack,
        }
    }

    /// An offer went only to the first need that it was in time for. It was for the later ones too.
    fn pass_on(self) -> Vec<Offer> {
        let mut latest: Vec<_> = self.latest.into_iter().map(|it| *lock(&it)).collect();
        for Range { start, end } in self.by_key.into_values() {
            for place in start as usize + 1..end as usize {
                if latest[place - 1].time > latest[place].time {
                    latest[place] = latest[place - 1];
                }
            }
        }
        latest
    }

    fn offer(&self, key: Key, offer: Offer) {
        let Some(places) = self.by_key.get(&key) else { return };
        let needs = &self.needs[places.start as usize..places.end as usize];
        let first = needs.partition_point(|need| need.call.end + self.slack < offer.time);
        if needs.get(first).is_some_and(|need| need.call.start < offer.time) {
            let mut latest = lock(&self.latest[places.start as usize + first]);
            // Of two at one time the same must win, whichever comes first.
            if (latest.time, offer.actor) < (offer.time, latest.actor) {
                *latest = offer;
            }
        }
    }
}

/// One part's visitor for the second walk, with the offers if it is to make any.
struct Offerer<'a>(Option<&'a Offers<'a>>);

impl Visitor for Offerer<'_> {
    fn is_interested(&self) -> bool {
        self.0.is_some()
    }

    fn offer(&mut self, key: Key, offer: Offer) {
        self.0.inspect(|offers| offers.offer(key, offer));
    }
}

/// Of one call's needs, the one that held it up.
fn wait_of(needs: &[Need], thinning: Thinning) -> Option<Wait> {
    // A rank that is late for an exchange is so both to send and to receive. It is a late sender.
    let claim = |need: &Need| {
        let waited = need.latest.time - need.call.start;
        waited * if need.reason == Reason::LateReceiver { 0.9 } else { 1.0 }
    };
    let others = needs.iter().filter(|need| need.latest.actor != need.call.actor);
    let &Need { call, reason, latest, .. } = others.max_by(|a, b| claim(a).total_cmp(&claim(b)))?;
    Some(Wait {
        actor: call.actor,
        site: call.site,
        reason,
        span: call.start..latest.time.min(call.end),
        partner: latest.actor,
        partner_site: latest.site,
        weight: thinning.weight(call) as f32,
    })
}

pub fn find(cast: &Cast, excerpt: &Excerpt, most_needs: usize, progress: &dyn Fn()) -> Waits {
    let since_start = |ns: u64| ns.saturating_sub(cast.job.span_ns.start) as f64 / 1e9;
    let left_out = excerpt.left_out.iter().map(|it| since_start(it.start)..since_start(it.end));
    let thinning = Thinning { slice: cast.seconds().max(1e-6) / f64::from(SLICES), stride: 1 };
    let all = Mutex::new(Needs { needs: Vec::new(), most: most_needs, thinning });
    let (mut stalls, mut gaps, mut thinned) =
        (vec![Vec::new(); cast.actors.len()], Vec::new(), Vec::new());
    let gatherer = |actors: Range<ActorId>| Gatherer {
        all: &all,
        first_actor: actors.start,
        batch: Vec::new(),
        offers: Some(Vec::new()),
        most_offers: MAX_OFFERS.min(most_needs) / cast.job.parts.len(),
        stalls: Vec::new(),
        gaps: Vec::new(),
        thinned: Vec::new(),
    };
    let (mut kept_offers, mut to_walk_again) = (Vec::new(), FxHashSet::default());
    walk("finding waits", cast, excerpt, progress, gatherer, |mut part| {
        part.hand_in();
        part.stalls.into_iter().for_each(|(actor, span)| stalls[actor as usize].push(span));
        gaps.extend(part.gaps);
        thinned.extend(part.thinned);
        match part.offers {
            Some(offers) => kept_offers.push(offers),
            None => _ = to_walk_again.insert(part.first_actor),
        }
    });
    let Needs { mut needs, thinning, .. } =
        all.into_inner().unwrap_or_else(PoisonError::into_inner);

    let slack = cast.job.alignment.map_or(0, |it| it.conflict_ns.unwrap_or(0) + 1000) as f64 / 1e9;
    let offers = Offers::new(&mut needs, slack);
    for (actor, it) in (0..).zip(&cast.actors) {
        let end = Offer { actor, site: Default::default(), time: it.life.end };
        offers.offer(join_key(it.main), end);
    }
    kept_offers.into_iter().flatten().for_each(|(key, offer)| offers.offer(key, offer));
    if !offers.by_key.is_empty() && !to_walk_again.is_empty() {
        let offerer = |actors: Range<ActorId>| {
            Offerer(to_walk_again.contains(&actors.start).then_some(&offers))
        };
        walk("matching waits", cast, excerpt, progress, offerer, drop);
    }
    let latest = offers.pass_on();
    needs.iter_mut().zip(latest).for_each(|(need, latest)| need.latest = latest);

    let call_of = |need: &Need| (need.call.actor, need.call.end.to_bits());
    needs.sort_unstable_by_key(|need| (call_of(need), need.key, need.call.start.to_bits()));
    let calls = needs.chunk_by(|a, b| call_of(a) == call_of(b));
    let mut all: Vec<_> = calls.filter_map(|needs| wait_of(needs, thinning)).collect();
    drop(needs);
    // Some ranks may have a timeline there, but to count their waits alone would mislead.
    let empty = Spans::union_of(gaps.clone());
    let min_long_wait = thinned.iter().map(|(_, seconds)| *seconds).reduce(f64::max);
    gaps.extend(thinned.into_iter().map(|(span, _)| span).chain(left_out));
    let gaps = Spans::union_of(gaps);
    all.retain(|wait| {
        let is_long = min_long_wait.is_some_and(|least| length(&wait.span) >= least);
        2.0 * if is_long { &empty } else { &gaps }.within(wait.span.clone()) < length(&wait.span)
    });
    all.sort_by(|a, b| a.span.end.total_cmp(&b.span.end));
    let (stalls, min_long_wait) = (
        stalls.into_iter().map(Spans::union_of).collect(),
        min_long_wait.filter(|_| empty.total() == 0.0),
    );
    Waits { all, stalls, gaps, min_long_wait, thinning }
}
