//! What threads ran during chosen stretches of time, for several queries in one pass over the trace.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::dependencies::{Item, WaitKind, Waits, scan};
use crate::locations::{LocationId, Locations, SiteId};
use crate::recording::Blocker;
use crate::report::amounts::Amounts;
use crate::report::culprit_code::{add_call, frames_of};
use crate::report::samples;
use crate::report::wall_time::{Accounts, Profile, State};
use crate::spans::length;
use crate::trace::Excerpt;
use crate::{Progress, parallel};

/// Stretches of time on some threads, each with a weight. Its answer is what ran in them.
#[derive(Default)]
pub struct Query {
    /// By location: the times at which the weight of its activity changes, and by how much.
    changes: BTreeMap<LocationId, Vec<(f64, f64)>>,
    /// Waits for locks are then left out, as those for late partners always are.
    pub is_about_locks: bool,
}

impl Query {
    pub fn add(&mut self, location: LocationId, span: Range<f64>, weight: f64) {
        if span.start < span.end {
            self.changes
                .entry(location)
                .or_default()
                .extend([(span.start, weight), (span.end, -weight)]);
        }
    }
}

/// What ran in a query's stretches of time, in weighted seconds.
#[derive(Clone, Default)]
pub struct Answer {
    /// By function or call.
    pub functions: Amounts<String>,
    pub profile: Profile,
    /// The sampled time that had a negative weight.
    pub subtracted_work: f64,
}

/// A blocked span of this length stands for shorter stays, of which the last has just ended.
const SAMPLED_STAY: Range<f64> = 0.003_999..0.004_001;
/// Of each recording, so many stacks get their names.
const MAX_STACKS: usize = 64;

struct Step {
    since: f64,
    weight: f64,
    /// The integral of the weight up to `since`.
    before: f64,
}

/// One location's weight in one query, over time.
struct Curve {
    query: usize,
    /// The first has no start.
    steps: Vec<Step>,
    /// Events come almost in time order, so the next one's step is near.
    cursor: usize,
    /// The weighted seconds of its calls, samples and blocked time.
    explained: f64,
    subtracted_work: f64,
    /// The weighted seconds that fall in the timeline's gaps.
    in_gaps: f64,
}

impl Curve {
    /// The weight is 0 during `masks`.
    fn new(query: usize, changes: Vec<(f64, f64)>, masks: Vec<&Range<f64>>) -> Self {
        let mut edges: Vec<_> = changes.into_iter().map(|(time, by)| (time, by, 0)).collect();
        edges.extend(masks.into_iter().flat_map(|it| [(it.start, 0.0, 1), (it.end, 0.0, -1)]));
        edges.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut steps = vec![Step { since: f64::MIN, weight: 0.0, before: 0.0 }];
        let (mut weight, mut masked) = (0.0, 0);
        for (since, change, mask) in edges {
            (weight, masked) = (weight + change, masked + mask);
            let before = steps[steps.len() - 1].integral(since);
            steps.push(Step { since, weight: if masked > 0 { 0.0 } else { weight }, before });
        }
        Self { query, steps, cursor: 0, explained: 0.0, subtracted_work: 0.0, in_gaps: 0.0 }
    }

    fn at(&mut self, time: f64) -> &Step {
        while self.steps[self.cursor].since > time {
            self.cursor -= 1;
        }
        while self.steps.get(self.cursor + 1).is_some_and(|next| next.since <= time) {
            self.cursor += 1;
        }
        &self.steps[self.cursor]
    }

    fn over(&mut self, start: f64, end: f64) -> f64 {
        let before = self.at(start).integral(start);
        self.at(end).integral(end) - before
    }
}

impl Step {
    fn integral(&self, time: f64) -> f64 {
        self.before + self.weight * (time - self.since)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Activity {
    Call(SiteId),
    Sample(u32),
    Blocked(u32, Blocker),
}

/// For each query, the weighted seconds of one recording's calls and samples. `curves` are by thread.
fn measure(
    (locations, accounts): (&Locations, &Accounts),
    (index, curves): (usize, &mut [Vec<Curve>]),
    excerpt: &Excerpt,
    query_count: usize,
    progress: Progress,
) -> Vec<FxHashMap<Activity, f64>> {
    let (ids, mut totals) =
        (&locations.by_recording[index], vec![FxHashMap::default(); query_count]);
    if curves.iter().all(Vec::is_empty) {
        return totals;
    }
    // By location and frame, for the samples outside calls: the seconds of one period.
    let mut periods = FxHashMap::default();
    // The blocked seconds of the totals that the timeline has not shown.
    let mut own_blocked = Amounts::default();
    for (id, _) in ids.clone().zip(&*curves).filter(|(_, curves)| !curves.is_empty()) {
        for it in locations[id].own_blocked() {
            own_blocked.add((id, it.context.frame, it.blocker()), it.share.amount as f64 / 1e9);
        }
        for sample in locations[id].own_samples() {
            let period = samples::seconds(sample) / sample.share.count.max(1) as f64;
            periods.insert((id, sample.context.frame), period);
        }
    }
    let add = |item| match item {
        Item::Call(call) => {
            for curve in &mut curves[(call.location - ids.start) as usize] {
                let seconds = curve.over(call.start, call.end);
                if seconds != 0.0 {
                    curve.explained += seconds;
                    *totals[curve.query].entry(Activity::Call(call.site)).or_default() += seconds;
                }
            }
        }
        Item::Sample(id, time, frame, count) => {
            let Some(period) = periods.get(&(id, frame)) else { return };
            for curve in &mut curves[(id - ids.start) as usize] {
                let seconds = curve.at(time).weight * period * count as f64;
                curve.explained += seconds;
                curve.subtracted_work -= seconds.min(0.0);
                *totals[curve.query].entry(Activity::Sample(frame)).or_default() += seconds;
            }
        }
        Item::Blocked(id, span, frame, blocker) => {
            let Some(unseen) = own_blocked.0.get_mut(&(id, frame, blocker)) else { return };
            *unseen -= length(&span);
            for curve in &mut curves[(id - ids.start) as usize] {
                let seconds = match length(&span) {
                    stay if SAMPLED_STAY.contains(&stay) => curve.at(span.end).weight * stay,
                    _ => curve.over(span.start, span.end),
                };
                let seconds = accounts[id].fitted(blocker, seconds);
                curve.explained += seconds;
                *totals[curve.query].entry(Activity::Blocked(frame, blocker)).or_default() +=
                    seconds;
            }
        }
        _ => {}
    };
    scan(locations, index, excerpt, progress, add);
    // A thread that was late in a gap, and was also blocked in one, was likely late for that.
    for key @ (id, frame, blocker) in own_blocked.top(MAX_STACKS) {
        let mut unseen = accounts[id].fitted(blocker, own_blocked.get(&key)).max(0.0);
        let curves = &mut curves[(id - ids.start) as usize];
        curves.sort_by(|a, b| b.in_gaps.total_cmp(&a.in_gaps));
        for curve in curves.iter_mut().filter(|it| it.in_gaps > 0.0) {
            let seconds = unseen.min(curve.in_gaps);
            unseen -= seconds;
            curve.in_gaps -= seconds;
            *totals[curve.query].entry(Activity::Blocked(frame, blocker)).or_default() += seconds;
        }
    }
    totals
}

/// Gives one recording's `totals` their names.
fn name(locations: &Locations, index: usize, totals: FxHashMap<Activity, f64>) -> Answer {
    let (recording, mut answer) = (&locations.job.recordings[index], Answer::default());
    let mut totals = Vec::from_iter(totals.into_iter().filter(|(_, seconds)| *seconds != 0.0));
    totals.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
    for (place, (activity, seconds)) in totals.into_iter().enumerate() {
        let (state, function) = match activity {
            Activity::Call(site) => {
                let site = &locations.sites[site];
                (State::in_call(site.role), Some(site.call.clone()))
            }
            Activity::Sample(frame) => {
                (State::sampled_in(recording, frame), samples::function(recording, frame))
            }
            Activity::Blocked(_, blocker) => (State::blocked_on(blocker), None),
        };
        answer.functions.extend(function.map(|name| (name, seconds)));
        answer.profile.states.add(state, seconds);
        match activity {
            _ if place >= MAX_STACKS => {}
            Activity::Sample(frame) | Activity::Blocked(frame, _) => {
                answer.profile.code_mut(state).add(frames_of(recording, frame), seconds)
            }
            Activity::Call(site) => {
                let threads = locations.by_recording[index].clone().map(|id| &locations[id]);
                let calls = threads.flat_map(|it| it.calls.iter().map(move |call| (it, call)));
                let calls = calls.filter(|(_, call)| call.site == site);
                if let Some((location, call)) =
                    calls.max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))
                {
                    add_call(answer.profile.code_mut(state), location, call, seconds);
                }
            }
        }
    }
    answer
}

/// One for each query.
pub fn answer(
    locations: &Locations,
    (waits, accounts): (&Waits, &Accounts),
    excerpt: &Excerpt,
    queries: Vec<Query>,
    progress: Progress,
) -> Vec<Answer> {
    if queries.is_empty() {
        return Vec::new();
    }
    let mut waits_by_location = vec![Vec::new(); locations.all.len()];
    waits.all.iter().for_each(|wait| waits_by_location[wait.location as usize].push(wait));
    let curves_of = |id: LocationId| {
        let curve = |(index, query): (usize, &Query)| {
            let (changes, pauses) =
                (query.changes.get(&id)?, Vec::from_iter(locations[id].pauses()));
            let is_left_out =
                |it: WaitKind| it.is_lateness() || (query.is_about_locks && it == WaitKind::Lock);
            let own = waits_by_location[id as usize].iter().filter(|it| is_left_out(it.kind));
            let masks = own.map(|wait| &wait.span).chain(&pauses);
            let mut curve = Curve::new(
                index,
                changes.clone(),
                masks.clone().chain(waits.gaps.iter()).collect(),
            );
            if waits.gaps.iter().any(|gap| !gap.is_empty()) {
                let mut whole = Curve::new(index, changes.clone(), masks.collect());
                curve.in_gaps = waits.gaps.iter().map(|gap| whole.over(gap.start, gap.end)).sum();
            }
            Some(curve)
        };
        Vec::from_iter(queries.iter().enumerate().filter_map(curve))
    };
    let remainder = samples::remainder_name(locations);
    let read = |index: usize, progress: Progress| {
        let ids = locations.by_recording[index].clone();
        let mut curves = Vec::from_iter(ids.clone().map(curves_of));
        let totals =
            measure((locations, accounts), (index, &mut curves), excerpt, queries.len(), progress);
        let mut answers = Vec::from_iter(totals.into_iter().map(|it| name(locations, index, it)));
        for answer in &mut answers {
            answer.functions.add(remainder.into(), -answer.functions.0.values().sum::<f64>());
        }
        for (id, curves) in ids.zip(curves) {
            for mut curve in curves {
                let (answer, life) = (&mut answers[curve.query], &locations[id].life);
                let all = curve.over(life.start, life.end);
                answer.functions.add(remainder.into(), all);
                answer.profile.states.add(accounts[id].likely_state(), all - curve.explained);
                answer.subtracted_work += curve.subtracted_work;
            }
        }
        answers
    };
    let (mut answers, count) =
        (vec![Answer::default(); queries.len()], locations.by_recording.len());
    parallel::each("explaining waits", count, progress, read, |more| {
        for (answer, more) in answers.iter_mut().zip(more) {
            answer.functions.extend(more.functions.0);
            answer.profile.add(&more.profile, 1.0);
            answer.subtracted_work += more.subtracted_work;
        }
    });
    answers
}
