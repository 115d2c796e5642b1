//! What threads ran during chosen stretches of time, for several questions in one walk.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::walk::{Call, Visitor, walk};
use super::{Reason, Waits};
use crate::report::cast::{ActorId, Cast, pauses_of};
use crate::report::samples;
use crate::report::sites::SiteId;
use crate::report::tally::Tally;

#[derive(Default)]
pub struct Question {
    /// By actor: the times at which the weight of its activity changes, and by how much.
    changes: BTreeMap<ActorId, Vec<(f64, f64)>>,
    /// Waits for locks are then left out, as those for late partners always are.
    pub is_about_locks: bool,
}

impl Question {
    pub fn add(&mut self, actor: ActorId, span: Range<f64>, weight: f64) {
        if span.start < span.end {
            self.changes
                .entry(actor)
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

/// One actor's weight in one question, over time.
struct Curve {
    question: usize,
    /// The first is since ever.
    steps: Vec<Step>,
    /// Events come almost in time order, so the next one's step is near.
    cursor: usize,
}

impl Curve {
    /// The weight is 0 during `masks`.
    fn new(question: usize, changes: Vec<(f64, f64)>, masks: Vec<&Range<f64>>) -> Self {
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
        Self { question, steps, cursor: 0 }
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
    Sample(ActorId, u32),
}

/// For one part.
struct Answers {
    first_actor: ActorId,
    /// By actor, from that one on.
    curves: Vec<Vec<Curve>>,
    /// By actor and frame, for those outside calls.
    seconds_per_period: FxHashMap<(ActorId, u32), f64>,
    seconds: Vec<FxHashMap<Activity, f64>>,
}

impl Answers {
    fn new(
        cast: &Cast,
        actors: Range<ActorId>,
        curves: Vec<Vec<Curve>>,
        question_count: usize,
    ) -> Self {
        let mut seconds_per_period = FxHashMap::default();
        for (id, _) in actors.clone().zip(&curves).filter(|(_, curves)| !curves.is_empty()) {
            for sample in cast[id].samples().iter().filter(|sample| !cast[id].is_in_call(sample)) {
                let period = samples::seconds(sample) / sample.share.count.max(1) as f64;
                seconds_per_period.insert((id, sample.context.frame), period);
            }
        }
        Self {
            first_actor: actors.start,
            curves,
            seconds_per_period,
            seconds: vec![FxHashMap::default(); question_count],
        }
    }
}

impl Visitor for Answers {
    fn is_interested(&self) -> bool {
        self.curves.iter().any(|curves| !curves.is_empty())
    }

    fn call(&mut self, call: Call) {
        for curve in &mut self.curves[(call.actor - self.first_actor) as usize] {
            let seconds = curve.over(call.start, call.end);
            if seconds != 0.0 {
                *self.seconds[curve.question].entry(Activity::Call(call.site)).or_default() +=
                    seconds;
            }
        }
    }

    fn sample(&mut self, actor: ActorId, time: f64, frame: u32, periods: u64) {
        let Some(period) = self.seconds_per_period.get(&(actor, frame)) else { return };
        for curve in &mut self.curves[(actor - self.first_actor) as usize] {
            let seconds = curve.at(time).weight * period * periods as f64;
            *self.seconds[curve.question].entry(Activity::Sample(actor, frame)).or_default() +=
                seconds;
        }
    }
}

/// For each question, the weighted seconds by function or call.
pub fn answer(cast: &Cast, waits: &Waits, questions: Vec<Question>) -> Vec<Tally<String>> {
    let mut waits_by_actor = vec![Vec::new(); cast.actors.len()];
    waits.all.iter().for_each(|wait| waits_by_actor[wait.actor as usize].push(wait));
    let mut all = vec![Tally::default(); questions.len()];
    let remainder = samples::remainder_name(cast);
    let curves_of = |actor: ActorId| {
        let asked = questions
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it, it.changes.get(&actor)?)));
        let curve = |(index, question, changes): (_, &Question, &Vec<_>)| {
            let is_left_out =
                |it: Reason| it.is_lateness() || (question.is_about_locks && it == Reason::Lock);
            let own = waits_by_actor[actor as usize].iter().filter(|it| is_left_out(it.reason));
            let pauses = Vec::from_iter(pauses_of(cast.job, cast[actor].part, cast[actor].process));
            Curve::new(
                index,
                changes.clone(),
                own.map(|wait| &wait.span).chain(waits.gaps.iter()).chain(&pauses).collect(),
            )
        };
        asked.map(curve).collect()
    };
    let visitor = |actors: Range<_>| {
        Answers::new(cast, actors.clone(), actors.map(curves_of).collect(), questions.len())
    };
    let name = |activity| match activity {
        Activity::Call(site) => Some(cast.sites[site].call.clone()),
        Activity::Sample(actor, frame) => samples::function(cast[actor].part, frame),
    };
    walk("explaining waits", cast, &cast.job.excerpt(), &|| {}, visitor, |part| {
        for (actor, curves) in (part.first_actor..).zip(part.curves) {
            for mut curve in curves {
                all[curve.question].add(
                    remainder.into(),
                    curve.over(cast[actor].life.start, cast[actor].life.end),
                );
            }
        }
        for (tally, seconds) in all.iter_mut().zip(part.seconds) {
            tally.add(remainder.into(), -seconds.values().sum::<f64>());
            tally.extend(
                seconds.into_iter().filter_map(|(activity, it)| Some((name(activity)?, it))),
            );
        }
    });
    all
}
