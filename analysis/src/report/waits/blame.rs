//! Why each wait's partner was late.
//!
//! Since the two threads last met, the partner has taken longer than the waiter, by the length of
//! the wait. Where it spent the difference waiting itself, the blame passes on; where rexec
//! stalled it, the blame is rexec's; and the rest is its own work.

use rustc_hash::FxHashMap;

use crate::dependencies::{WaitKind, Waits};
use crate::spans::{Spans, length};

/// An index into [`Waits::all`].
pub type WaitId = u32;

/// How one wait divides into three causes, in seconds.
#[derive(Default)]
pub struct Blame {
    /// When the two last met.
    pub since: f64,
    /// The partner's own work.
    pub own: f64,
    /// rexec's stalls.
    pub stalled: f64,
    /// The partner's waiting for others.
    pub passed_on: f64,
    /// The partner's wait that `passed_on` goes to.
    pub through: Option<WaitId>,
    /// How many waits lead from `origin` to this one.
    pub links: u32,
    /// The wait at the start of the chain that explains most of this one, stalls apart.
    pub origin: WaitId,
}

#[derive(Clone, Default)]
struct History {
    waits: Spans,
    /// The part of each that is rexec's fault.
    stalled: Spans,
    /// When the latest of the stalls ended that those come from.
    last_stall: f64,
    ids: Vec<WaitId>,
    last_collective: f64,
}

/// One for each wait.
pub fn assign(waits: &Waits) -> Vec<Blame> {
    let mut histories = vec![History::default(); waits.stalls.len()];
    let mut last_met = FxHashMap::default();
    let mut blames = Vec::<Blame>::with_capacity(waits.all.len());
    for (id, wait) in (0..).zip(&waits.all) {
        let (start, end, seconds) = (wait.span.start, wait.span.end, length(&wait.span));
        let [waiter, partner] = [wait.location, wait.partner].map(|location| location as usize);
        if !wait.kind.is_lateness() {
            blames.push(Blame { since: start, own: seconds, origin: id, ..Blame::default() });
            continue;
        }
        let met = last_met.insert((waiter.min(partner), waiter.max(partner)), end);
        let known_since = waits.gaps.end_before(start).max(waits.thinning.whole_since(start));
        let since = met.unwrap_or(0.0).max(histories[waiter].last_collective);
        let since = since.max(known_since).min(start);
        let excess = |theirs: &Spans, ours: &Spans| {
            (theirs.within(since..end) - ours.within(since..start)).max(0.0)
        };

        let stalled = excess(&waits.stalls[partner], &waits.stalls[waiter]).min(seconds);
        let theirs = &histories[partner];
        let passed_on = excess(&theirs.waits, &histories[waiter].waits).min(seconds - stalled);
        // A stall is passed on as what it is, and so never grows beyond its own length. One from
        // before the two met has cost the waiter already, and must not go round a ring for ever.
        let is_new = theirs.last_stall > since;
        let inherited = if is_new {
            excess(&theirs.stalled, &histories[waiter].stalled).min(passed_on)
        } else {
            0.0
        };
        let own_stall = if stalled > 0.0 { waits.stalls[partner].end_before(end) } else { 0.0 };
        let last_stall = if inherited > 0.0 { own_stall.max(theirs.last_stall) } else { own_stall };
        let (stalled, passed_on) = (stalled + inherited, passed_on - inherited);
        let through = theirs.waits.median(since..end).filter(|_| passed_on > 0.0);
        let through = through.map(|place| theirs.ids[place]);
        let own = seconds - stalled - passed_on;
        let (links, origin) = match through.map(|through| &blames[through as usize]) {
            Some(earlier) if passed_on > own => (earlier.links + 1, earlier.origin),
            _ => (0, id),
        };
        blames.push(Blame { since, own, stalled, passed_on, through, links, origin });

        let history = &mut histories[waiter];
        history.waits.push(wait.span.clone());
        history.stalled.push(end - stalled..end);
        history.last_stall = history.last_stall.max(last_stall);
        history.ids.push(id);
        if matches!(wait.kind, WaitKind::Collective | WaitKind::Barrier) {
            history.last_collective = end;
        }
    }
    blames
}

impl Blame {
    /// Its seconds that are some partner's own work, each with the wait for that partner.
    pub fn parts(&self, id: WaitId, all: &[Self]) -> [(Option<WaitId>, f64); 2] {
        let root = self.through.map(|through| all[through as usize].origin);
        [(Some(id), self.own), (root, self.passed_on)]
    }
}
