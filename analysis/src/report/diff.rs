//! What got slower or faster between two runs. These are also the keys of `rexec diff --json`.
//!
//! Times are means over ranks, so that runs of different sizes compare. Calls are matched by the
//! function that makes them, since lines move when the code changes.

use std::collections::BTreeMap;

use serde::Serialize;

use super::cast::Cast;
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
    pub seconds: f64,
    pub efficiency: Efficiency,
    /// False if it died, or has not ended.
    pub is_complete: bool,
}

/// Per rank.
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

impl Diff {
    /// Both jobs' code has its names.
    pub fn of(before: &Job, after: &Job) -> Self {
        let [mut time, mut functions, mut calls, mut kernels, mut timers]: [Changes; 5] =
            Default::default();
        let mut are_sampled = true;
        // TAU's profiles do not say where a call was made.
        let has_sites = [before, after].iter().all(|job| !job.is_from_profiles);
        let [before, after] = [(0, before), (1, after)].map(|(side, job)| {
            let cast = &Cast::of(job);
            let rank_count = totals::loads_of_ranks(cast).len() as u32;
            let ranks = f64::from(rank_count.max(1));
            for (name, seconds) in all_time(cast).parts() {
                time.add(side, name.into(), seconds / ranks, None);
            }
            let sampled = Sampled::of(cast, cast.programs());
            are_sampled &= !sampled.lines.0.is_empty();
            for (name, seconds) in sampled.functions.0 {
                functions.add(side, name, seconds / ranks, None);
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
                timers.add(side, name, timer.seconds / ranks, Some(timer.calls as f64 / ranks));
            }
            Side {
                run: job.name.clone(),
                command: command(cast),
                rank_count,
                seconds: cast.seconds(),
                efficiency: totals::efficiency(cast),
                is_complete: verdict::ending(cast).is_none(),
            }
        });
        Self {
            schema: SCHEMA,
            change_percent: 100.0 * (after.seconds - before.seconds) / before.seconds.max(1e-9),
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
