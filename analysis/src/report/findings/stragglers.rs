//! Why ranks or threads were late: what they did meanwhile, and whether they always do.

use std::collections::BTreeSet;

use super::{Evidence, MIN_BLAME, MIN_LOSS};
use crate::humanize::{duration, percent};
use crate::locations::LocationId;
use crate::report::Cause;
use crate::report::amounts::{Amounts, share};
use crate::report::wall_time::{Difference, Profile, State};

/// So many late threads are tried, each against so many of those that waited.
const MAX_LATE: usize = 3;
const MAX_EARLY: usize = 4;
/// Extra work explains no waiting below this share of it, and all from twice that.
const MIN_EXPLAINED: f64 = 0.3;
/// Code is serial if those who wait have had less than this share of the late rank's work.
const MAX_BESIDE_SERIAL: f64 = 0.05;
/// A smaller share of the waiting is put down to the other causes.
const MIN_PART: f64 = 0.1;

/// Some waits, in seconds by thread.
#[derive(Clone, Default)]
pub struct Lateness {
    pub late: Amounts<LocationId>,
    pub waiting: Amounts<LocationId>,
}

/// One cause of them.
pub struct Part {
    pub cause: Cause,
    /// Of the waits' cost.
    pub share: f64,
    pub frames: Vec<String>,
    /// The thread that shows it best, if only some have it.
    pub culprit: Option<LocationId>,
    pub detail: Option<String>,
}

/// Whether only about one rank works at any time, though none has most of the work.
fn ranks_take_turns(&Evidence { locations, accounts, .. }: &Evidence, waiting: f64) -> bool {
    let ranks =
        accounts.programs(locations).filter(|it| it.1.is_counted && it.1.process.has_peers());
    let run =
        ranks.clone().map(|(_, it, _)| it.recorded() - it.split.mpi_startup).fold(0.0, f64::max);
    let compute = Amounts::from_iter(ranks.clone().map(|(id, it, _)| (id, it.split.compute)));
    let is_shared = compute.largest().is_some_and(|(_, most)| most < 0.7 * compute.total());
    // Two ranks that keep losing their cores also wait for half of the time.
    let is_clear =
        compute.0.len() > 2 || ranks.clone().all(|(_, _, it)| it.own.queued < 0.2 * it.work);
    is_shared && is_clear && compute.total() < 1.1 * run && waiting > 0.2 * run
}

impl Lateness {
    /// The share of the waiting that is not the late threads' own at other times.
    fn one_sidedness(&self) -> f64 {
        let net = self.late.0.iter().map(|(id, it)| (it - self.waiting.get(id)).max(0.0));
        share(net.sum(), self.late.total())
    }

    /// The late thread that differs most from those who wait, and how.
    fn difference(&self, evidence: &Evidence) -> Option<(LocationId, Difference)> {
        let waiting = self.waiting.leaders(MIN_BLAME);
        let compare = |late: LocationId| {
            let others =
                if waiting == [late] { self.waiting.top(MAX_EARLY) } else { waiting.clone() };
            let spaced = others
                .iter()
                .filter(|it| **it != late)
                .step_by(others.len().div_ceil(MAX_EARLY).max(1));
            let early = Vec::from_iter(spaced.copied());
            let difference =
                || Difference::between(evidence.locations, evidence.accounts, (late, &early), None);
            (!early.is_empty()).then(|| (late, difference()))
        };
        let merit = |it: &Difference| (it.in_all, it.work[0] - it.work[1]);
        let all = self.late.top(MAX_LATE).into_iter().filter_map(compare);
        all.reduce(|best, it| if merit(&it.1) > merit(&best.1) { it } else { best })
    }

    /// The one host of several whose ranks are late, if most of them are.
    fn late_host<'a>(
        &self,
        &Evidence { locations, placement, .. }: &Evidence<'a>,
    ) -> Option<&'a str> {
        let late = self.late.leaders(MIN_LOSS);
        let host_of = |id: &LocationId| &*locations[*id].recording.launch.host;
        let host = host_of(late.first()?);
        let ranks = BTreeSet::from_iter(
            locations.counted().filter(|it| it.recording.launch.host == host).map(|it| it.rank()),
        );
        let is_whole = late.len() > 1 && 2 * late.len() > ranks.len();
        let are_many = placement.hosts.len() > 2;
        (is_whole && are_many && late.iter().all(|id| host_of(id) == host)).then_some(host)
    }

    /// Divides the `part` of the waits in which the late threads worked.
    fn explain_work(
        &self,
        evidence: &Evidence,
        meanwhile: &Profile,
        part: f64,
        early_work: f64,
    ) -> Vec<Part> {
        let Evidence { locations, accounts, placement, .. } = evidence;
        let plain =
            |cause, share| Part { cause, share, frames: Vec::new(), culprit: None, detail: None };
        let Some((late, difference)) = self.difference(evidence) else {
            return vec![plain(Cause::Noise, part)];
        };
        if ranks_take_turns(evidence, part * self.waiting.total()) {
            let frames = Profile::whole(locations, accounts, late).frames(State::Work);
            return vec![Part { frames, ..plain(Cause::SerialCode, part) }];
        }
        let is_rank = locations[late].process.has_peers();
        let is_one_sided = self.one_sidedness() >= 0.5;
        let extra =
            difference.in_all.max(if is_rank && is_one_sided { difference.by_stack } else { 0.0 });
        let waiters = self.waiting.0.keys().filter(|id| **id != late).count() as f64;
        let explained = |extra: f64| match share(extra * waiters, part * self.waiting.total()) {
            ..MIN_EXPLAINED => 0.0,
            some if some < 2.0 * MIN_EXPLAINED => some,
            _ => 1.0,
        };
        let [most, usual] = difference.work;
        let host = self.late_host(evidence).filter(|_| most < 2.0 * usual);
        let (mut first, mut steady) = (plain(Cause::UnevenWork, 0.0), explained(extra));
        let name = &locations[late].recording.launch.host;
        if let Some(slowness) = difference.slowness.filter(|_| steady == 0.0) {
            (first.cause, steady) = (Cause::SlowHost, explained(most - usual));
            first.detail = Some(format!(
                "On its core on {name}, a fixed loop takes {} longer.",
                percent(slowness - 1.0)
            ));
        } else if let Some(host) = host {
            (first.cause, first.detail) =
                (Cause::SlowHost, Some(format!("All the late ranks are on {host}.")));
        } else {
            let is_alone = self.late.leaders(MIN_LOSS).len() == 1;
            let do_all_wait = self.waiting.leaders(0.5).len() + 1 >= locations.job.recordings.len();
            let is_serial = early_work < MAX_BESIDE_SERIAL * meanwhile.states.get(&State::Work);
            if is_rank && accounts.is_sampled && is_alone && do_all_wait && is_serial {
                first.cause = Cause::SerialCode;
            } else {
                let [most, usual] = difference.work.map(duration);
                first.detail = (difference.in_all > 0.0)
                    .then(|| format!("It computes for {most}, and those who wait for {usual}."));
            }
            first.frames = meanwhile.frames(State::Work);
            if first.frames.is_empty() {
                first.frames = difference.extra.frames(State::Work);
            }
        }
        // Threads that take turns on a core are late in turn.
        let rest = if accounts[late].is_starved() { placement.cause(late) } else { Cause::Noise };
        vec![
            Part { share: part * steady, culprit: Some(late), ..first },
            plain(rest, part * (1.0 - steady)),
        ]
    }

    /// `meanwhile` is what the late threads did beyond what the others did, and `early_work` what
    /// those others worked before they began to wait.
    pub fn explain(&self, evidence: &Evidence, meanwhile: &Profile, early_work: f64) -> Vec<Part> {
        let Evidence { accounts, placement, .. } = evidence;
        let starved = self.late.0.iter().map(|(id, it)| (*id, it * accounts[*id].starved_share()));
        let starved = Amounts::from_iter(starved).largest().map(|(id, _)| *id);
        let no_core = starved.filter(|id| accounts[*id].is_starved()).map(|id| placement.cause(id));
        let mut states = meanwhile.states.clone();
        let least = MIN_PART * states.total();
        states.0.retain(|_, it| *it >= least && *it > 0.0);
        if states.0.is_empty() {
            states.add(State::Work, 1.0);
        }
        let mut parts = Vec::new();
        for (&state, &seconds) in &states.0 {
            let share = share(seconds, states.total());
            let cause = match state {
                State::Work => {
                    parts.extend(self.explain_work(evidence, meanwhile, share, early_work));
                    continue;
                }
                State::Sleep | State::Child => Cause::Sleep,
                State::Io | State::Stream => Cause::Io,
                State::Lock => no_core.unwrap_or(Cause::Lock),
                State::Mpi => no_core.unwrap_or(Cause::Communication),
                State::NoCore | State::Spin | State::MpiStartup => no_core.unwrap_or(Cause::Noise),
                State::Unknown => Cause::Unknown,
            };
            parts.push(Part {
                cause,
                share,
                frames: meanwhile.frames(state),
                culprit: None,
                detail: None,
            });
        }
        parts.retain(|it| it.share > 0.0);
        parts
    }
}
