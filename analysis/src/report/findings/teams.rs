//! Threads that wait for each other, where only totals are known.

use super::delays::Party;
use super::{Candidate, Evidence, Kind};
use crate::humanize::duration;
use crate::locations::{LocationId, Locations, SiteId};
use crate::recording::Context;
use crate::report::amounts::{Amounts, share};
use crate::report::verdict::sentence;
use crate::report::wall_time::{Difference, State};
use crate::report::{Cause, samples};

/// A difference that explains so much of the waiting gets all of it.
const MIN_FOR_ALL: f64 = 0.6;
/// Work is named as the cause if it is so much of the difference.
const MIN_WORK: f64 = 0.3;
/// Sleeps and I/O that differ by less are alike.
const MIN_DIFFERENCE: f64 = 0.1;

pub struct Team<'a> {
    pub members: Vec<LocationId>,
    /// Their waits, added up.
    pub waiting: f64,
    /// Which of a member's contexts belong to the team's work.
    pub is_inside: &'a dyn Fn(LocationId, Context) -> bool,
}

impl Team<'_> {
    /// A member's time there, without waits of any kind.
    fn busy(&self, &Evidence { locations, accounts, .. }: &Evidence, id: LocationId) -> f64 {
        let (location, is_inside) = (&locations[id], |context| (self.is_inside)(id, context));
        let sampled = location.own_samples().filter(|it| is_inside(it.context));
        let working =
            sampled.filter(|it| State::spinning(location.recording, it.context.frame).is_none());
        let blocked = location.own_blocked().filter(|it| is_inside(it.context));
        // A pool's idle processes wait for their tasks at a pipe.
        let is_idle = |state| {
            state == State::Unknown || (state == State::Stream && self.is_of_processes(locations))
        };
        let blocked = blocked.filter(|it| !is_idle(State::blocked_on(it.blocker())));
        let blocked =
            blocked.map(|it| accounts[id].fitted(it.blocker(), it.share.amount as f64 / 1e9));
        // Without any blocked time, a sleep cannot be told from work.
        let unknown = if accounts.has_blocked { 0.0 } else { accounts[id].own.unknown };
        match accounts.is_sampled {
            true => working.map(samples::seconds).chain(blocked).sum::<f64>() + unknown,
            false => accounts[id].work,
        }
    }

    fn is_of_processes(&self, locations: &Locations) -> bool {
        self.members.iter().all(|id| locations[*id].thread.number == 0)
    }

    /// Divides `losers` between a lasting difference among the members, and chance.
    pub fn explain(
        &self,
        evidence: &Evidence,
        (kind, site): (Kind, Option<SiteId>),
        losers: &Amounts<u32>,
    ) -> Vec<Candidate> {
        let &Evidence { locations, accounts, placement, .. } = evidence;
        let busy =
            Amounts::from_iter(self.members.iter().map(|id| (*id, self.busy(evidence, *id))));
        let ordered = busy.top(usize::MAX);
        let [busiest, .., idlest] = ordered[..] else { return Vec::new() };
        let (most, least) = (busy.get(&busiest), busy.get(&idlest));
        let is_inside = accounts.is_sampled.then_some(self.is_inside);
        let difference = Difference::between(locations, accounts, (busiest, &[idlest]), is_inside);
        let blocked = [State::Sleep, State::Child, State::Io, State::Stream];
        let blocked = Amounts::from_iter(blocked.map(|it| (it, difference.extra.states.get(&it))));
        let cause = match blocked.largest() {
            _ if difference.in_all > MIN_WORK * (most - least) => {
                Some((Cause::UnevenWork, State::Work))
            }
            Some((&state, seconds)) if seconds > MIN_DIFFERENCE * most => {
                let is_sleep = matches!(state, State::Sleep | State::Child);
                Some((if is_sleep { Cause::Sleep } else { Cause::Io }, state))
            }
            _ => None,
        };
        let lasting = match share(most * ordered.len() as f64 - busy.total(), self.waiting) {
            _ if cause.is_none() => 0.0,
            MIN_FOR_ALL.. => 1.0,
            some => some,
        };
        let part = |share: f64| {
            let mut found = Candidate::new(kind, site);
            found.losers = losers.0.iter().map(|(rank, it)| (*rank, it * share)).collect();
            found.culprits = found.losers.clone();
            found
        };
        let (mut first, mut rest) = (part(lasting), part(1.0 - lasting));
        let starved = self.members.iter().find(|id| accounts[**id].is_starved());
        rest.put_down_to(
            starved.map_or(Cause::Noise, |id| placement.cause(*id)),
            Vec::new(),
            Party::Threads,
        );
        let Some((cause, state)) = cause else { return vec![rest] };
        first.put_down_to(cause, difference.extra.frames(state), Party::Threads);
        if cause == Cause::UnevenWork {
            (first.kind.title, first.advice, first.lead) = (kind.title, None, None);
        }
        let [most, least] = [most, least].map(duration);
        let [late, early] = [busiest, idlest].map(|id| match &locations[id] {
            it if it.main == locations[busiest].main && it.main == locations[idlest].main => {
                format!("thread {}", it.thread.number)
            }
            it => format!("process {}", it.process.pid),
        });
        first
            .details
            .push(sentence(&format!("{late} works for {most} there, and {early} for {least}")));
        for (id, sign) in [(busiest, 1.0), (idlest, -1.0)] {
            for sample in locations[id].own_samples().filter(|it| (self.is_inside)(id, it.context))
            {
                let is_work =
                    State::spinning(locations[id].recording, sample.context.frame).is_none();
                let function = samples::function(locations[id].recording, sample.context.frame)
                    .filter(|_| is_work);
                first
                    .meanwhile
                    .extend(function.map(|name| (name, sign * samples::seconds(sample))));
            }
        }
        vec![first, rest]
    }
}
