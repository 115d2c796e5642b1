//! What got slower or faster between two runs. These are also the keys of `rexec diff --json`.
//!
//! Times are means over ranks or, where those differ in their threads, over threads.
//! Calls are matched by the function that makes them, since lines move when the code changes.

use std::collections::BTreeMap;

use serde::Serialize;

use super::samples::Sampled;
use super::{Efficiency, SCHEMA, all_time, command, gpu, totals, user_code, verdict};
use crate::Job;
use crate::locations::{Location, Locations, Role};

/// How two runs differ.
#[derive(Serialize)]
pub struct Diff {
    /// The version of these keys.
    pub schema: u32,
    /// The first run.
    pub before: Side,
    /// The second run.
    pub after: Side,
    /// Of the run's length; positive if the second is slower.
    pub change_percent: f64,
    /// What the times below are means over: `rank` or `thread`.
    pub per: &'static str,
    /// The parts of [`Split`](crate::locations::Split).
    pub time: Vec<Change>,
    /// Largest change first. Empty unless both runs have samples.
    pub functions: Vec<Change>,
    /// The names are such as `MPI_Recv in solve`.
    pub calls: Vec<Change>,
    /// By the devices' own times.
    pub kernels: Vec<Change>,
    /// With the time of what they call.
    pub timers: Vec<Change>,
}

/// One of the two runs.
#[derive(Serialize)]
pub struct Side {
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
    /// As in its report.
    pub efficiency: Option<Efficiency>,
    /// False if it has failed, or has not ended.
    pub is_complete: bool,
}

/// One thing's time in both runs.
#[derive(Clone, Default, Serialize)]
pub struct Change {
    /// What it is.
    pub name: String,
    /// In the first run.
    pub before_seconds: f64,
    /// In the second.
    pub after_seconds: f64,
    /// Positive if it has become slower.
    pub change_seconds: f64,
    /// Before and after; not for `time` and `functions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub counts: Option<[f64; 2]>,
}

#[derive(Default)]
struct Changes(BTreeMap<String, Change>);

impl Changes {
    /// `side` is 0 for before and 1 for after.
    fn add(&mut self, side: usize, name: String, seconds: f64, count: Option<f64>) {
        let change = self.0.entry(name.clone()).or_insert(Change { name, ..Change::default() });
        *[&mut change.before_seconds, &mut change.after_seconds][side] += seconds;
        change.change_seconds = change.after_seconds - change.before_seconds;
        if let Some(count) = count {
            change.counts.get_or_insert_default()[side] += count;
        }
    }

    fn largest_first(self) -> Vec<Change> {
        let mut changes: Vec<_> = self.0.into_values().collect();
        changes.retain(|change| change.before_seconds + change.after_seconds > 0.0);
        changes.sort_by(|a, b| b.change_seconds.abs().total_cmp(&a.change_seconds.abs()));
        changes
    }
}

/// How many of `threads` are alive on average, but at least one for each rank.
fn concurrency<'a>(locations: &Locations, threads: impl Iterator<Item = &'a Location<'a>>) -> f64 {
    let mut ranks = BTreeMap::<u32, [f64; 2]>::new();
    for location in threads {
        let [sum, longest] = ranks.entry(location.rank()).or_default();
        let life = location.recorded();
        // One that only joins the others is no worker.
        (*sum, *longest) =
            (*sum + (life - location.seconds_in(Role::Join)).max(0.0), longest.max(life));
    }
    let threads = ranks.values().map(|[sum, longest]| (sum / longest).round().max(1.0));
    threads.sum::<f64>().max(totals::loads_of_ranks(locations).len().max(1) as f64)
}

impl Diff {
    /// Compares two jobs whose code has its names.
    pub fn of(before: &Job, after: &Job) -> Self {
        let [mut time, mut functions, mut calls, mut kernels, mut timers]: [Changes; 5] =
            Default::default();
        let mut are_sampled = true;
        // TAU's profiles do not say where a call was made.
        let has_sites = [before, after].iter().all(|job| !job.is_from_profiles);
        let both = [before, after].map(Locations::of);
        let sizes = both.each_ref().map(|locations| {
            (totals::loads_of_ranks(locations).len(), concurrency(locations, locations.programs()))
        });
        let is_per_rank = sizes[0].1 * sizes[1].0 as f64 == sizes[1].1 * sizes[0].0 as f64;
        let [before, after] = [(0, before), (1, after)].map(|(side, job)| {
            let (locations, (rank_count, threads)) = (&both[side], sizes[side]);
            let [ranks, workers] = match is_per_rank {
                true => [rank_count.max(1) as f64; 2],
                false => [concurrency(locations, locations.counted()), threads],
            };
            for (name, seconds) in all_time(locations).parts() {
                time.add(side, name.into(), seconds / ranks, None);
            }
            let sampled = Sampled::of(locations, locations.programs());
            are_sampled &= !sampled.lines.0.is_empty();
            for (name, seconds) in sampled.functions.0 {
                functions.add(side, name, seconds / workers, None);
            }
            for (_, call) in locations.counted_calls().filter(|(_, it)| it.role != Role::Idle) {
                let (site, count) = (&locations.sites[call.site], call.path.calls as f64 / ranks);
                let caller = if has_sites { format!(" in {}", site.caller) } else { String::new() };
                calls.add(
                    side,
                    format!("{}{caller}", site.call),
                    call.seconds / ranks,
                    Some(count),
                );
            }
            for it in gpu::kernels(job) {
                kernels.add(side, it.name, it.seconds / ranks, Some(it.calls as f64 / ranks));
            }
            for timer in user_code::timers(locations) {
                // A Python function's line moves too.
                let function = timer.name.rsplit_once(':').filter(|_| timer.kind == "python");
                let name = function.map(|(name, _)| format!("{name})")).unwrap_or(timer.name);
                timers.add(side, name, timer.seconds / workers, Some(timer.calls as f64 / workers));
            }
            Side {
                run: job.name.clone(),
                command: command(locations),
                rank_count: rank_count as u32,
                thread_count: threads as u32,
                seconds: job.seconds(),
                efficiency: totals::efficiency(locations),
                is_complete: verdict::ending(locations).is_none(),
            }
        });
        Self {
            schema: SCHEMA,
            change_percent: 100.0 * (after.seconds - before.seconds) / before.seconds.max(1e-9),
            per: if is_per_rank { "rank" } else { "thread" },
            before,
            after,
            time: time.largest_first(),
            functions: if are_sampled { functions.largest_first() } else { Vec::new() },
            calls: calls.largest_first(),
            kernels: kernels.largest_first(),
            timers: timers.largest_first(),
        }
    }
}
