//! Where a job's time went, and why.

mod amounts;
mod call_sites;
mod cause;
pub mod code;
mod culprit_code;
pub mod diff;
mod files;
mod findings;
mod gpu;
mod library_calls;
mod model;
pub mod ncu;
mod openmp;
mod outliers;
pub mod over_time;
mod overhead;
mod overview;
mod paging;
mod placement;
mod predictions;
mod samples;
pub mod scaling;
pub mod selection;
mod steps;
mod totals;
mod user_code;
mod verdict;
mod waits;
mod wall_time;

use std::collections::BTreeSet;
use std::ops::Range;

use self::amounts::{Amounts, share};
pub use self::cause::Cause;
pub use self::files::FileUse;
use self::findings::{Candidate, Timeline};
pub use self::model::*;
pub use self::outliers::representative_ranks;
use self::placement::Placement;
pub use self::placement::{CpuSet, HostPlacement};
pub use self::predictions::PredictedGain;
use self::samples::Sampled;
use self::steps::Timing;
pub use self::steps::{ExtraWork, SlowStep, StepGroup, Steps};
use self::waits::activity::{self, Query};
use self::waits::critical;
use self::wall_time::Accounts;
pub use self::wall_time::WallTime;
use crate::dependencies::{Limits, Waits};
use crate::locations::{Locations, Split};
use crate::recording::Category;
use crate::trace::Excerpt;
use crate::{Job, Progress, status};

/// What a report leaves out of the dependencies.
pub const LIMITS: Limits = Limits { min_call_seconds: 5e-6, max_wait_points: 3_000_000 };

const SCHEMA: u32 = 1;
const MAX_HOT: usize = 50;
/// For how many findings the trace is asked what their culprits ran. Each makes that pass slower.
const MAX_QUERIES: usize = 10;

fn command(locations: &Locations) -> String {
    locations
        .counted()
        .find_map(|location| location.process.metadata("Command Line"))
        .unwrap_or_default()
        .into()
}

fn all_time(locations: &Locations) -> Split {
    let mut all = Split::default();
    let chosen = locations.counted().filter(|location| locations.job.is_chosen(location.rank()));
    chosen.for_each(|location| all += location.split);
    all
}

/// The share of the run in which waits could be examined.
fn coverage(job: &Job, waits: &Waits) -> f64 {
    // Rounding errors must not make a timeline out of none.
    (share(waits.examined(0.0..job.seconds()), job.seconds()) * 1e6).round() / 1e6
}

/// The costliest finding in an excerpt, without what its culprit ran, and the share of the run
/// that it rests on.
pub fn first_finding(job: &Job, excerpt: &Excerpt, progress: Progress) -> Option<(Finding, f64)> {
    let locations = &Locations::of(job);
    let waits = &Waits::find(locations, excerpt, LIMITS, progress);
    let accounts = &Accounts::of(locations);
    let (coverage, all_time) = (coverage(job, waits), all_time(locations).total());
    let timing = Timing::of(locations, waits, excerpt, steps::MIN_COST, progress);
    let timeline = Timeline { excerpt, progress, timing: timing.as_ref() };
    let first = findings::find(locations, (waits, accounts), coverage > 0.0, all_time, timeline)
        .into_iter()
        .next()?;
    let basis = if first.kind.needs_timeline && coverage > 0.0 { coverage } else { 1.0 };
    Some((first.finish(locations, all_time), basis))
}

impl Report {
    /// The report on a job whose code has its names. `limits` are usually [`LIMITS`].
    pub fn of(job: &Job, limits: Limits, progress: Progress) -> Self {
        Self::with_rows(job, limits, MAX_HOT, progress)
    }

    /// Its lists of hot code have at most `max_hot` rows.
    fn with_rows(job: &Job, limits: Limits, max_hot: usize, progress: Progress) -> Self {
        let (locations, excerpt) = (&Locations::of(job), &Excerpt::between(job.bounds_ns.clone()));
        let waits = &Waits::find(locations, excerpt, limits, progress);
        let accounts = &Accounts::of(locations);
        let (time, coverage) = (all_time(locations), coverage(job, waits));
        let timing = Timing::of(locations, waits, excerpt, 0.0, progress);
        let timeline = Timeline { excerpt, progress, timing: timing.as_ref() };
        let mut found =
            findings::find(locations, (waits, accounts), coverage > 0.0, time.total(), timeline);
        let critical_path = (coverage > 0.0)
            .then(|| examine_activity(locations, (waits, accounts), excerpt, &mut found, progress));
        let sampled = Sampled::of(locations, locations.programs());
        let max_functions = if sampled.lines.0.is_empty() { 0 } else { max_hot };
        let time_by_rank = totals::time_by_rank(locations, accounts);
        let Range { start, end } = job.bounds_ns;
        let hosts: BTreeSet<_> = time_by_rank.iter().map(|rank| &rank.host).collect();
        let mut report = Self {
            schema: SCHEMA,
            run: job.name.clone(),
            command: command(locations),
            rank_count: time_by_rank.len() as u32,
            host_count: hosts.len() as u32,
            seconds: end.min(job.span_ns.end).saturating_sub(start.max(job.span_ns.start)) as f64
                / 1e9,
            verdict: String::new(),
            failure: job.failure(),
            efficiency: totals::efficiency_by(locations, accounts),
            compute_parts: accounts.total(locations),
            placement: Placement::of(locations, accounts).map(locations, accounts),
            time,
            functions: sampled.functions.hottest(max_functions),
            lines: sampled.lines.hottest_of(sampled.functions.total(), max_hot),
            code: code::Stacks::of_locations(locations, false).summary(max_hot),
            timers: user_code::timers(locations),
            counters: user_code::counters(locations),
            metadata: user_code::metadata(locations),
            openmp: openmp::regions(locations),
            mpi: totals::call_sites(locations, |site| site.category == Category::Mpi),
            gpu: gpu::of(locations),
            steps: timing.map(|it| it.finish(locations)),
            files: files::of(locations),
            memory: totals::memory(&time_by_rank),
            overhead: overhead::of(job),
            time_by_rank,
            findings: found.into_iter().map(|it| it.finish(locations, time.total())).collect(),
            critical_path,
            coverage,
            notes: verdict::ending(locations).into_iter().collect(),
        };
        report.notes.extend(verdict::coverage_notes(locations, waits, coverage));
        report.notes.extend(verdict::unseen_mpi_note(locations));
        report.notes.extend(samples::tick_note(locations));
        report.notes.extend(samples::stripped_note(locations));
        predictions::add(&mut report, locations, progress);
        report.verdict = match (status::deadlock_lines(job).first(), &report.failure) {
            (Some(deadlock), _) => verdict::sentence(deadlock),
            (None, Some(failure)) if report.findings.is_empty() => {
                format!("The run failed: {failure}. {}", verdict::verdict(&report))
            }
            (None, _) => verdict::verdict(&report),
        };
        report
    }
}

/// Finds what ran on the critical path and, in the same pass, what the findings' culprits ran.
fn examine_activity(
    locations: &Locations,
    (waits, accounts): (&Waits, &Accounts),
    excerpt: &Excerpt,
    found: &mut [Candidate],
    progress: Progress,
) -> CriticalPath {
    let (mut path, mut ranks) = (Query::default(), Amounts::default());
    for (id, span) in critical::path(locations, waits) {
        let seconds = waits.examined(span.clone()) - locations[id].paused_within(&span);
        ranks.add(format!("rank {}", locations[id].rank()), seconds);
        path.add(id, span, 1.0);
    }
    let asked = found.iter_mut().take(MAX_QUERIES).map(|it| std::mem::take(&mut it.query));
    let queries = [path].into_iter().chain(asked).collect();
    let mut answers = activity::answer(locations, (waits, accounts), excerpt, queries, progress);
    let functions = answers.remove(0).functions.hottest(MAX_HOT);
    for (candidate, answer) in found.iter_mut().zip(answers) {
        candidate.meanwhile.extend(answer.functions.0);
    }
    CriticalPath { seconds: ranks.total(), ranks: ranks.hottest(MAX_HOT), functions }
}
