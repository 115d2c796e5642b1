//! How a program's time changes with its size. These are also the keys of `rexec report --json`
//! for several runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::amounts::Amounts;
use super::diff::concurrency;
use super::samples::Sampled;
use super::{Efficiency, MAX_HOT, SCHEMA, command, totals, verdict};
use crate::Job;
use crate::locations::{Locations, Role};

/// Several runs.
#[derive(Serialize)]
pub struct Scaling {
    /// The version of these keys.
    pub schema: u32,
    /// Smallest first.
    pub runs: Vec<ScalingRun>,
    /// Functions and calls, by their time in the largest run.
    pub parts: Vec<ScalingPart>,
}

/// One of the runs.
#[derive(Serialize)]
pub struct ScalingRun {
    /// The name of its folder.
    pub run: String,
    /// The program's command line.
    pub command: String,
    /// How many ranks were recorded.
    pub rank_count: u32,
    /// How many of the program's threads are alive at a time.
    pub thread_count: u32,
    /// Its length.
    pub seconds: f64,
    /// The length of the smallest complete run over its own. Absent unless it is complete.
    pub speedup: Option<f64>,
    /// That, over how many times as many threads it has.
    pub scaling_efficiency: Option<f64>,
    /// As in its report.
    pub efficiency: Option<Efficiency>,
    /// False if it has failed, or has not ended.
    pub is_complete: bool,
    #[serde(skip)]
    parts: Amounts<String>,
}

/// A function or a call.
#[derive(Serialize)]
pub struct ScalingPart {
    /// What it is.
    pub name: String,
    /// For each run, the mean over its threads.
    pub seconds: Vec<f64>,
}

impl ScalingRun {
    /// Keeps nothing of the job, so that runs can be read one by one.
    pub fn of(job: &Job) -> Self {
        let locations = &Locations::of(job);
        let threads = concurrency(locations, locations.programs());
        let callers = concurrency(locations, locations.counted());
        let functions = Sampled::of(locations, locations.programs()).functions.0.into_iter();
        let mut parts = Amounts::from_iter(functions.map(|(name, it)| (name, it / threads)));
        for (_, call) in locations.counted_calls().filter(|(_, it)| it.role != Role::Idle) {
            parts.add(locations.sites[call.site].call.clone(), call.seconds / callers);
        }
        let window = job.window_ns();
        Self {
            run: job.name.clone(),
            command: command(locations),
            rank_count: totals::loads_of_ranks(locations).len() as u32,
            thread_count: threads as u32,
            seconds: window.end.saturating_sub(window.start) as f64 / 1e9,
            speedup: None,
            scaling_efficiency: None,
            efficiency: totals::efficiency(locations),
            is_complete: verdict::ending(locations).is_none(),
            parts,
        }
    }
}

impl Scaling {
    /// Runs of one size stay in their order.
    pub fn of(mut runs: Vec<ScalingRun>) -> Self {
        runs.sort_by_key(|run| (run.thread_count, run.rank_count));
        let counts = |run: &ScalingRun| run.is_complete && run.seconds > 0.0;
        if let Some(base) = runs.iter().find(|run| counts(run)) {
            let (seconds, threads) = (base.seconds, f64::from(base.thread_count));
            for run in runs.iter_mut().filter(|run| counts(run)) {
                let speedup = seconds / run.seconds;
                run.speedup = Some(speedup);
                run.scaling_efficiency = Some(speedup * threads / f64::from(run.thread_count));
            }
        }
        let mut by_name = BTreeMap::<&String, Vec<f64>>::new();
        for (index, run) in runs.iter().enumerate() {
            for (name, seconds) in run.parts.0.iter().filter(|(_, seconds)| **seconds > 0.0) {
                by_name.entry(name).or_insert_with(|| vec![0.0; runs.len()])[index] = *seconds;
            }
        }
        let part = |(name, seconds): (&String, _)| ScalingPart { name: name.clone(), seconds };
        let mut parts = Vec::from_iter(by_name.into_iter().map(part));
        parts.sort_by(|a, b| b.seconds[runs.len() - 1].total_cmp(&a.seconds[runs.len() - 1]));
        parts.truncate(MAX_HOT);
        Self { schema: SCHEMA, runs, parts }
    }
}
