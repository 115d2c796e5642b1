//! What threads ran during chosen stretches of time, for several queries in one pass over the trace.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::dependencies::{Item, WaitKind, Waits, scan};
use crate::locations::{LocationId, Locations, SiteId};
use crate::report::amounts::Amounts;
use crate::report::samples;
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
        Self { query, steps, cursor: 0 }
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
    Sample(LocationId, u32),
}

/// For each query, the weighted seconds of one recording's calls and samples. `curves` are by thread.
fn measure(
    locations: &Locations,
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
    for (id, _) in ids.clone().zip(&*curves).filter(|(_, curves)| !curves.is_empty()) {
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
                    *totals[curve.query].entry(Activity::Call(call.site)).or_default() += seconds;
                }
            }
        }
        Item::Sample(id, time, frame, count) => {
            let Some(period) = periods.get(&(id, frame)) else { return };
            for curve in &mut curves[(id - ids.start) as usize] {
                let seconds = curve.at(time).weight * period * count as f64;
                *totals[curve.query].entry(Activity::Sample(id, frame)).or_default() += seconds;
            }
        }
        _ => {}
    };
    scan(locations, index, excerpt, progress, add);
    totals
}

/// For each query, the weighted seconds by function or call.
pub fn answer(
    locations: &Locations,
    waits: &Waits,
    excerpt: &Excerpt,
    queries: Vec<Query>,
    progress: Progress,
) -> Vec<Amounts<String>> {
    let mut waits_by_location = vec![Vec::new(); locations.all.len()];
    waits.all.iter().for_each(|wait| waits_by_location[wait.location as usize].push(wait));
    let curves_of = |id: LocationId| {
        let curve = |(index, query): (usize, &Query)| {
            let (changes, pauses) =
                (query.changes.get(&id)?, Vec::from_iter(locations[id].pauses()));
            let is_left_out =
                |it: WaitKind| it.is_lateness() || (query.is_about_locks && it == WaitKind::Lock);
            let own = waits_by_location[id as usize].iter().filter(|it| is_left_out(it.kind));
            let masks = own.map(|wait| &wait.span).chain(waits.gaps.iter()).chain(&pauses);
            Some(Curve::new(index, changes.clone(), masks.collect()))
        };
        Vec::from_iter(queries.iter().enumerate().filter_map(curve))
    };
    let read = |index: usize, progress: Progress| {
        let mut curves = Vec::from_iter(locations.by_recording[index].clone().map(curves_of));
        let totals = measure(locations, (index, &mut curves), excerpt, queries.len(), progress);
        (locations.by_recording[index].clone().zip(curves), totals)
    };
    let name = |activity| match activity {
        Activity::Call(site) => Some(locations.sites[site].call.clone()),
        Activity::Sample(id, frame) => samples::function(locations[id].recording, frame),
    };
    let (mut answers, remainder) =
        (vec![Amounts::default(); queries.len()], samples::remainder_name(locations));
    let count = locations.by_recording.len();
    parallel::each("explaining waits", count, progress, read, |(curves, totals)| {
        for (id, curves) in curves {
            let life = &locations[id].life;
            for mut curve in curves {
                answers[curve.query].add(remainder.into(), curve.over(life.start, life.end));
            }
        }
        for (answer, totals) in answers.iter_mut().zip(totals) {
            answer.add(remainder.into(), -totals.values().sum::<f64>());
            answer
                .extend(totals.into_iter().filter_map(|(it, seconds)| Some((name(it)?, seconds))));
        }
    });
    answers
}
