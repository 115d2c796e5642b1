//! Where a recording cannot tell, and what its answers leave out.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Simulator;
use super::change::Change;
use super::graph::Graph;
use super::pools::Activity;
use crate::humanize::{counted, duration, name_rank_ranges, name_ranks, percent};
use crate::locations::{Location, LocationId, Locations};
use crate::spans::{Spans, length};

/// With fewer samples of the program's own work, no function's share is known.
const MIN_SAMPLES: f64 = 100.0;
const MIN_COVERAGE: f64 = 0.01;
/// Of the program's own work: the most that may be time in a CPU's queue.
const MAX_QUEUED: f64 = 0.2;
/// Of the run's length: the most that may hang on what the replay does not follow.
pub const MAX_DOUBT: f64 = 0.1;
/// Of that, for a child process's CPU time.
const MIN_WORKER: f64 = 0.1;

/// Any program queues for so long, behind its collector's start and the system's own work.
const USUAL_QUEUED_SECONDS: f64 = 0.03;

/// The part of its own work for which it was ready, but had no CPU.
pub(super) fn queued_seconds(location: &Location) -> f64 {
    let Some(reading) = &location.thread.scheduling else { return 0.0 };
    let running = location.own_samples().map(|it| it.share.amount as f64 / 1e9).sum::<f64>();
    let all_running = location.thread.sampled().amount as f64 / 1e9;
    let running = if all_running > 0.0 {
        running
    } else {
        location.split.compute.min(reading.running_ns as f64 / 1e9)
    };
    let queued = running * reading.queued_ns as f64 / reading.running_ns.max(1) as f64;
    queued.min(location.split.compute - running).max(0.0)
}

/// Why no question has an answer, if the totals show that.
pub fn refusal_from_totals(locations: &Locations) -> Option<String> {
    if !locations.job.is_traced() {
        return Some("the run has no timeline; record it without --no-trace".into());
    }
    if let Some(ranks) = name_ranks(locations.ranks_with_unseen_mpi.iter().copied()) {
        return Some(format!("the MPI calls of {ranks} were not recorded"));
    }
    let queued: f64 = locations.programs().map(queued_seconds).sum();
    let share = queued / locations.programs().map(|it| it.split.compute).sum::<f64>();
    (share > MAX_QUEUED && queued > USUAL_QUEUED_SECONDS).then(|| {
        format!(
            "the cores are crowded: threads queue for a CPU for {} of their work, and a change \
             would move that to others; record with a core for each busy thread",
            percent(share)
        )
    })
}

/// The same, from the timeline, of which `read_ns` were read.
pub fn refusal_from_graph(graph: &Graph, length_ns: f64, read_ns: f64) -> Option<String> {
    if length_ns - graph.gaps.total() <= MIN_COVERAGE * read_ns {
        let ranks =
            name_ranks(graph.ranks_with_gaps.iter().copied()).unwrap_or("some ranks".into());
        return Some(format!("the timeline of {ranks} is missing, or nearly so"));
    }
    let spans = graph.work_queues.iter().map(|it| it.span.start as f64..it.span.end as f64);
    let ranks = name_ranks(graph.work_queues.iter().map(|it| it.rank))?;
    (Spans::union_of(spans.collect()).total() > MAX_DOUBT * read_ns).then(|| {
        format!(
            "the job is a work queue: {ranks} answers whichever rank asks first, so after a \
             change the work would go elsewhere"
        )
    })
}

/// The first rank with child processes that run one command side by side for much of the run.
fn rank_with_process_pool(locations: &Locations) -> Option<u32> {
    let least = MAX_DOUBT * locations.job.seconds();
    let has_pool = |ids: &&Range<LocationId>| {
        let children = Range::clone(ids).skip(1).map(|id| &locations[id]);
        let children = children.filter(|it| it.thread.number == 0 && it.process.world.is_none());
        let busy =
            children.filter(|it| it.thread.sampled().amount as f64 / 1e9 >= MIN_WORKER * least);
        let mut by_command = BTreeMap::<_, Vec<_>>::new();
        for it in busy {
            by_command
                .entry(it.process.metadata("Command Line"))
                .or_default()
                .push(it.life.clone());
        }
        by_command.into_values().any(|lives| {
            lives.iter().map(length).sum::<f64>() - Spans::union_of(lives).total() > least
        })
    };
    Some(locations[locations.by_recording.iter().find(has_pool)?.start].rank())
}

impl Simulator<'_> {
    pub(super) fn too_few_samples(&self) -> Option<String> {
        let work = self.graph.pools.iter().filter(|pool| pool.class.activity == Activity::Compute);
        let samples: f64 = work.map(|pool| pool.periods()).sum();
        (samples < MIN_SAMPLES).then(|| {
            format!(
                "there are too few samples ({}, and it takes {MIN_SAMPLES}): run for longer, \
                 lower --ebs-period, or use --instrument",
                samples as u64
            )
        })
    }

    /// Why this one has no answer, as far as that shows before its replay.
    pub(super) fn reason_against(&self, change: &Change) -> Option<String> {
        let uncertainty =
            self.locations.job.alignment.filter(|_| change.latency != 0.0).map(|it| {
                it.uncertainty_ns
                    .map_or(f64::MAX, |ns| ns.max(it.conflict_ns.unwrap_or(0)) as f64 / 1e9)
            });
        let for_clocks = uncertainty.filter(|seconds| *seconds > change.latency).map(|_| {
            let verdict = self.locations.job.alignment.map(|it| it.verdict()).unwrap_or_default();
            format!("the hosts' clocks cannot show {}: {verdict}", duration(change.latency))
        });
        let for_samples = || change.savings.is_sampled.then(|| self.too_few_samples()).flatten();
        let for_pool = || {
            let rank = change.is_balanced.then(|| rank_with_process_pool(self.locations))??;
            Some(format!("rank {rank} has a pool of processes, and its tasks are not recorded"))
        };
        self.refusal.clone().or(for_clocks).or_else(for_samples).or_else(for_pool)
    }

    /// The share of the job's ranks that it has.
    pub(super) fn share_of_ranks(&self) -> f64 {
        let job = self.locations.job;
        let missing: usize = job.missing_ranks.iter().map(ExactSizeIterator::len).sum();
        1.0 - missing as f64 / f64::from(job.size().max(1))
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let (job, mut notes) = (self.locations.job, Vec::new());
        let covered = percent(self.share_of_time() * self.share_of_ranks());
        if let Some(ranks) = name_rank_ranges(job.missing_ranks.iter().cloned()) {
            notes.push(format!(
                "The recording lacks {ranks}, so this covers {covered} of the run. What is missing may limit the job."
            ));
        }
        if let Some(ranks) =
            name_ranks(self.graph.ranks_with_gaps.iter().copied()).filter(|_| job.is_traced())
        {
            let gaps = counted(self.graph.gaps.iter().count() as u64, "gap");
            notes.push(format!(
                "The timeline of {ranks} has {gaps}, so this covers {covered} of the run. The rest \
                 keeps its length; an interval's far end has it change alike."
            ));
        }
        if self.read_ns < self.length_ns() {
            notes.push(format!(
                "This is extrapolated from {} in the middle of the run. 'rexec whatif' replays it all.",
                duration(self.read_ns / 1e9)
            ));
        }
        notes
    }
}
