//! Where a job's time went, and why.

mod cast;
pub mod diff;
mod findings;
mod gpu;
mod model;
pub mod ncu;
mod openmp;
mod outliers;
mod overhead;
mod own_code;
mod samples;
mod sites;
mod tally;
mod totals;
mod verdict;
mod waits;

use std::collections::BTreeSet;

use self::cast::{Cast, paused_within, share};
pub use self::model::*;
pub use self::outliers::telling_ranks;
use self::samples::Sampled;
use self::tally::Tally;
use self::waits::activity::{self, Question};
use self::waits::{Waits, critical, matching};
use crate::{Excerpt, Job, status};

const SCHEMA: u32 = 1;
const MAX_HOT: usize = 50;
/// Each finding that is asked what its culprit ran adds to the time of a walk.
const MAX_QUESTIONS: usize = 10;

fn command(cast: &Cast) -> String {
    cast.counted().find_map(|actor| actor.process.fact("Command Line")).unwrap_or_default().into()
}

fn all_time(cast: &Cast) -> Split {
    let mut all = Split::default();
    cast.counted().for_each(|actor| all += actor.split);
    all
}

fn coverage(cast: &Cast, waits: &Waits) -> f64 {
    // Rounding must not make a timeline out of none.
    (share(waits.examined(0.0..cast.seconds()), cast.seconds()) * 1e6).round() / 1e6
}

/// The costliest finding in an excerpt, without what its culprit ran, and the share of the run
/// that it rests on.
pub fn first_finding(job: &Job, excerpt: &Excerpt, progress: &dyn Fn()) -> Option<(Finding, f64)> {
    let cast = Cast::of(job);
    let waits = matching::find(&cast, excerpt, matching::MAX_NEEDS, progress);
    let (coverage, all_time) = (coverage(&cast, &waits), all_time(&cast).total());
    let first = findings::draft(&cast, &waits, coverage > 0.0, all_time).into_iter().next()?;
    let finding = first.finish(&cast, all_time);
    let is_from_totals = matches!(
        finding.kind,
        Kind::LockContention | Kind::TinyMessages | Kind::CrowdedCores | Kind::OpenmpImbalance
    );
    Some((finding, if is_from_totals || coverage == 0.0 { 1.0 } else { coverage }))
}

impl Report {
    /// The job's code has its names.
    pub fn of(job: &Job) -> Self {
        Self::examining(job, matching::MAX_NEEDS)
    }

    /// Keeps at most so many long calls in memory, and estimates the others from them.
    pub fn examining(job: &Job, most_calls: usize) -> Self {
        let cast = &Cast::of(job);
        let waits = &matching::find(cast, &job.excerpt(), most_calls, &|| {});
        let (time, coverage) = (all_time(cast), coverage(cast, waits));
        let mut drafts = findings::draft(cast, waits, coverage > 0.0, time.total());
        let critical_path = (coverage > 0.0).then(|| examine_activity(cast, waits, &mut drafts));
        let sampled = Sampled::of(cast, cast.programs());
        let time_by_rank = totals::time_by_rank(cast);
        let hosts: BTreeSet<_> = time_by_rank.iter().map(|rank| &rank.host).collect();
        let mut report = Self {
            schema: SCHEMA,
            run: job.name.clone(),
            command: command(cast),
            rank_count: time_by_rank.len() as u32,
            host_count: hosts.len() as u32,
            seconds: job.excerpt_seconds().unwrap_or(cast.seconds()),
            verdict: String::new(),
            failure: job.failure(),
            efficiency: totals::efficiency(cast),
            time,
            functions: sampled.functions.hottest(if sampled.lines.0.is_empty() {
                0
            } else {
                MAX_HOT
            }),
            lines: sampled.lines.hottest_of(sampled.functions.total(), MAX_HOT),
            timers: own_code::timers(cast),
            counters: own_code::counters(cast),
            metadata: own_code::metadata(cast),
            openmp: openmp::regions(cast),
            mpi: totals::call_sites(cast, |site| site.call.starts_with("MPI_")),
            gpu: gpu::of(cast),
            memory: totals::memory(&time_by_rank),
            overhead: overhead::of(job, cast.seconds()),
            time_by_rank,
            findings: drafts.into_iter().map(|draft| draft.finish(cast, time.total())).collect(),
            critical_path,
            coverage,
            notes: verdict::ending(cast).into_iter().collect(),
        };
        report.notes.extend(verdict::coverage_notes(cast, waits, coverage));
        report
            .notes
            .extend(verdict::unseen_mpi_note(cast).into_iter().chain(samples::tick_note(cast)));
        report.verdict = match status::deadlock_lines(job).first() {
            Some(deadlock) => verdict::sentence(deadlock),
            None => verdict::verdict(&report),
        };
        if let Some(failure) = report
            .failure
            .as_ref()
            .filter(|_| report.findings.is_empty() && !report.verdict.starts_with("Deadlock"))
        {
            report.verdict = format!("The run failed: {failure}. {}", report.verdict);
        }
        report
    }
}

/// Tells the drafts what their culprits ran, in the walk that the critical path needs.
fn examine_activity(cast: &Cast, waits: &Waits, drafts: &mut [findings::Draft]) -> CriticalPath {
    let (mut path, mut ranks) = (Question::default(), Tally::default());
    for (actor, span) in critical::path(cast, waits) {
        ranks.add(
            cast[actor].rank(),
            waits.examined(span.clone())
                - paused_within(cast.job, cast[actor].part, cast[actor].process, &span),
        );
        path.add(actor, span, 1.0);
    }
    let asked = drafts.iter_mut().take(MAX_QUESTIONS).map(|it| std::mem::take(&mut it.question));
    let mut answers = activity::answer(cast, waits, [path].into_iter().chain(asked).collect());
    let functions = answers.remove(0).hottest(MAX_HOT);
    for (draft, answer) in drafts.iter_mut().zip(answers) {
        draft.meanwhile.extend(answer.0);
    }
    let ranks: Tally<_> =
        ranks.0.into_iter().map(|(rank, it)| (format!("rank {rank}"), it)).collect();
    CriticalPath { seconds: ranks.total(), ranks: ranks.hottest(MAX_HOT), functions }
}
