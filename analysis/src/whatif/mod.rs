//! How long a job would take after a change, from one recording.
//!
//! It keeps the measured costs and models only the change, so no machine has to be described.
//!
//! | Stage | Does | On |
//! |---|---|---|
//! | `extract` | Reduces each rank's trace to *steps*, and gathers like stretches of time in *pools* | All cores |
//! | `steps` | Sorts the steps of all ranks by time | Several |
//! | `link` | Joins waits to releases, which gives a straight-line *program* | One, beside the sort |
//! | `change`, `savings` | Turn a question into a factor for each pool | One |
//! | `replay` | Runs the program with 16 sets of factors at once | All cores |
//! | `predict`, `doubts` | Give the answer with its interval, or a reason for none | One |
//!
//! Steps and program stream through temporary files. Memory holds the pools, and the operations
//! that are in flight at one time.

mod change;
mod doubts;
mod extract;
mod graph;
mod link;
mod model;
mod names;
mod pools;
mod predict;
mod program;
mod protocol;
mod ranking;
mod remedy;
mod replay;
mod savings;
mod sentences;
mod spill;
mod steps;

use std::ops::Range;

use anyhow::{Context, Result};

use self::change::Change;
use self::graph::Graph;
pub use self::model::*;
pub use self::remedy::Remedy;
use crate::Progress;
use crate::locations::Locations;

const SCHEMA: u32 = 1;
const NO_ROOM: &str = "cannot keep the replay in the temporary folder; set TMPDIR to another";

/// How many calls a report replays. Of a job with more, it takes a stretch from the middle.
pub const MAX_CALLS_IN_REPORT: u64 = 2_000_000;

/// A job, ready for questions.
pub struct Simulator<'a> {
    locations: &'a Locations<'a>,
    graph: Graph,
    /// Why no question has an answer.
    refusal: Option<String>,
    startup_seconds: f64,
    /// How much of the run was read, and what a gain there is multiplied by.
    read_ns: f64,
    extrapolation: f64,
}

/// The stretch of the run after `startup_ns` that has about `max_calls`, if there are more.
fn middle(locations: &Locations, startup_ns: u64, max_calls: u64) -> Option<Range<u64>> {
    let timed = locations.programs().map(|it| {
        let calls: f64 = it.thread.paths.iter().map(|path| path.calls as f64).sum();
        calls - it.thread.untimed_calls as f64
    });
    let (share, job) = (max_calls as f64 / timed.sum::<f64>().max(1.0), locations.job);
    let start = job.span_ns.start.saturating_add(startup_ns);
    let margin = (job.span_ns.end.saturating_sub(start) as f64 * (1.0 - share) / 2.0) as u64;
    (share < 1.0).then(|| start + margin..job.span_ns.end - margin)
}

impl<'a> Simulator<'a> {
    /// Reads the timelines, or only about `max_calls` of them.
    pub fn new(
        locations: &'a Locations,
        max_calls: Option<u64>,
        progress: Progress,
    ) -> Result<Self> {
        let job = locations.job;
        let started = locations.programs().filter_map(|it| {
            it.process.world.filter(|world| world.init_end > 0).map(|world| it.time(world.init_end))
        });
        let startup_seconds = started.fold(0.0, f64::max).min(job.seconds());
        let refusal = doubts::refusal_from_totals(locations);
        let middle =
            max_calls.and_then(|max| middle(locations, (startup_seconds * 1e9) as u64, max));
        let (length_ns, bounds) =
            (job.seconds() * 1e9, middle.clone().unwrap_or(job.bounds_ns.clone()));
        let (read_ns, extrapolation) = middle.map_or((length_ns, 1.0), |middle| {
            let ns = middle.end.saturating_sub(middle.start).max(1) as f64;
            (ns, (length_ns - startup_seconds * 1e9) / ns)
        });
        let graph = Graph::of(locations, if refusal.is_none() { bounds } else { 0..0 }, progress);
        let graph = graph.context(NO_ROOM)?;
        let refusal = refusal.or_else(|| doubts::refusal_from_graph(&graph, length_ns, read_ns));
        Ok(Self { locations, graph, refusal, startup_seconds, read_ns, extrapolation })
    }

    fn length_ns(&self) -> f64 {
        self.locations.job.seconds() * 1e9
    }

    /// The share of the run in which all ranks were replayed.
    fn share_of_time(&self) -> f64 {
        (1.0 - self.graph.gaps.total() / self.length_ns().max(1.0)).clamp(0.0, 1.0)
    }

    fn answers(&self, changes: &[Change], progress: Progress) -> Result<Answers> {
        Ok(Answers {
            schema: SCHEMA,
            run: self.locations.job.name.clone(),
            seconds: self.locations.job.seconds(),
            startup_seconds: self.startup_seconds,
            coverage: self.share_of_time() * self.share_of_ranks(),
            scenarios: self.predict(changes, progress).context(NO_ROOM)?,
            notes: self.notes(),
        })
    }

    /// It fails for a pattern that matches nothing, and for ranks that the job lacks.
    pub fn answer(&self, question: &Question, progress: Progress) -> Result<Answers> {
        self.answers(&[self.change(question)?], progress)
    }

    /// The hot functions at twice their speed, balance and an ideal network, by their gains.
    pub fn rank(&self, progress: Progress) -> Result<Answers> {
        let mut answers = self.answers(&self.candidates(), progress)?;
        let gain = |it: &Scenario| it.gain.unwrap_or(f64::MIN);
        answers.scenarios.sort_by(|a, b| gain(b).total_cmp(&gain(a)));
        Ok(answers)
    }
}
