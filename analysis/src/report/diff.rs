//! What got slower or faster between two runs. These are also the keys of `rexec diff --json`.
//!
//! Times are means over ranks or, where those differ in their threads, over threads.
//! Calls are matched by the
//! function that makes them, since lines move when the code changes.

use std::collections::BTreeMap;

use serde::Serialize;

use super::cast::{Actor, Cast};
use super::samples::Sampled;
use super::sites::Role;
use super::{Efficiency, SCHEMA, all_time, command, gpu, own_code, totals, verdict};
use crate::Job;

#[derive(Serialize)]
pub struct Diff {
    pub schema: u32,
    pub before: Side,
    pub after: Side,
    /// Of the run's length; positive if the second is slower.
    pub change_percent: f64,
    /// What the times below are means over: `rank` or `thread`.
    pub per: &'static str,
    /// The parts of [`super::Split`].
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

#[derive(Serialize)]
pub struct Side {
    pub run: String,
    pub command: String,
    pub rank_count: u32,
    /// How many of the program's threads are alive at a time.
    pub thread_count: u32,
    pub seconds: f64,
    pub efficiency: Option<Efficiency>,
    /// False if it has failed, or has not ended.
    pub is_complete: bool,
}

#[derive(Clone, Default, Serialize)]
pub struct Change {
    pub name: String,
    pub before_seconds: f64,
    pub after_seconds: f64,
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
        let change = self.0.entry(name).or_default();
        *[&mut change.before_seconds, &mut change.after_seconds][side] += seconds;
        if let Some(count) = count {
            change.counts.get_or_insert_default()[side] += count;
        }
    }

    fn largest_first(self) -> Vec<Change> {
        let finish = |(name, it): (_, Change)| Change {
            name,
            change_seconds: it.after_seconds - it.before_seconds,
            ..it
        };
        let mut changes: Vec<_> = self.0.into_iter().map(finish).collect();
        changes.retain(|change| change.before_seconds + change.after_seconds > 0.0);
        changes.sort_by(|a, b| b.change_seconds.abs().total_cmp(&a.change_seconds.abs()));
        changes
    }
}

/// How many of `actors` are alive on average, but at least one for each rank.
fn concurrency<'a>(cast: &Cast, actors: impl Iterator<Item = &'a Actor<'a>>) -> f64 {
    let mut ranks = BTreeMap::<u32, [f64; 2]>::new();
    for actor in actors {
        let [sum, longest] = ranks.entry(actor.rank()).or_default();
        let life = actor.recorded();
        // One that only joins the others is no worker.
        (*sum, *longest) =
            (*sum + (life - actor.seconds_in(Role::Join)).max(0.0), longest.max(life));
    }
    let threads = ranks.values().map(|[sum, longest]| (sum / longest).round().max(1.0));
    threads.sum::<f64>().max(totals::loads_of_ranks(cast).len().max(1) as f64)
}

impl Diff {
    /// Both jobs' code has its names.
    pub fn of(before: &Job, after: &Job) -> Self {
        let [mut time, mut functions, mut calls, mut kernels, mut timers]: [Changes; 5] =
            Default::default();
        let mut are_sampled = true;
        // TAU's profiles do not say where a call was made.
        let has_sites = [before, after].iter().all(|job| !job.is_from_profiles);
        let casts = [before, after].map(Cast::of);
        let sizes = casts
            .each_ref()
            .map(|cast| (totals::loads_of_ranks(cast).len(), concurrency(cast, cast.programs())));
        let is_per_rank = sizes[0].1 * sizes[1].0 as f64 == sizes[1].1 * sizes[0].0 as f64;
        let [before, after] = [(0, before), (1, after)].map(|(side, job)| {
            let (cast, (rank_count, threads)) = (&casts[side], sizes[side]);
            let [ranks, workers] = match is_per_rank {
                true => [rank_count.max(1) as f64; 2],
                false => [concurrency(cast, cast.counted()), threads],
            };
            for (name, seconds) in all_time(cast).parts() {
                time.add(side, name.into(), seconds / ranks, None);
            }
            let sampled = Sampled::of(cast, cast.programs());
            are_sampled &= !sampled.lines.0.is_empty();
            for (name, seconds) in sampled.functions.0 {
                functions.add(side, name, seconds / workers, None);
            }
            for call in
                cast.counted().flat_map(|actor| &actor.calls).filter(|it| it.role != Role::Idle)
            {
                let (site, count) = (&cast.sites[call.site], call.path.calls as f64 / ranks);
                let name = if has_sites {
                    format!("{} in {}", site.call, site.caller)
                } else {
                    site.call.clone()
                };
                calls.add(side, name, call.seconds / ranks, Some(count));
            }
            for kernel in gpu::kernels(job) {
                kernels.add(
                    side,
                    kernel.name,
                    kernel.seconds / ranks,
                    Some(kernel.calls as f64 / ranks),
                );
            }
            for timer in own_code::timers(cast) {
                // A Python function's line moves too.
                let function = timer.name.rsplit_once(':').filter(|_| timer.kind == "python");
                let name = function.map(|(name, _)| format!("{name})")).unwrap_or(timer.name);
                timers.add(side, name, timer.seconds / workers, Some(timer.calls as f64 / workers));
            }
            Side {
                run: job.name.clone(),
                command: command(cast),
                rank_count: rank_count as u32,
                thread_count: threads as u32,
                seconds: cast.seconds(),
                efficiency: totals::efficiency(cast),
                is_complete: verdict::ending(cast).is_none(),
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
