//! A report on some of a job's ranks, or on a stretch of its time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{LIMITS, MAX_HOT, Report};
use crate::humanize::name_ranks;
use crate::recording::{ALL_TIME, Ranks};
use crate::{Job, Progress};

/// What `--ranks`, `--from` and `--to` choose. The default is everything.
#[derive(Clone, Default)]
pub struct Selection {
    /// `None` for all.
    pub ranks: Option<Ranks>,
    /// From the job's start, like the next.
    pub from: Option<Duration>,
    /// `None` for the job's end.
    pub to: Option<Duration>,
}

impl Selection {
    /// The job with the totals of the chosen time. It still has all its ranks.
    fn window(&self, job: Job, progress: Progress) -> Result<Job> {
        if let Some(ranks) = &self.ranks {
            let has_any = job.processes().any(|(_, process)| ranks.contains(process.rank));
            ensure!(has_any, "{} has none of those ranks", job.name);
        }
        match job.bounds(self.from, self.to).context("--from is past the end")? {
            ALL_TIME => Ok(job),
            bounds => job.within(bounds, progress),
        }
    }

    /// The chosen part of a job.
    pub fn apply(&self, job: Job, progress: Progress) -> Result<Job> {
        let mut job = self.window(job, progress)?;
        self.ranks.iter().for_each(|ranks| job.keep_ranks(ranks));
        Ok(job)
    }

    /// The chosen part of a whole job, and its report. Lists of hot code have at least `top` rows,
    /// where there are so many.
    pub fn report(
        &self,
        job: Job,
        top: Option<usize>,
        progress: Progress,
    ) -> Result<(Job, Report)> {
        let (mut job, max_hot) = (self.window(job, progress)?, top.unwrap_or(0).max(MAX_HOT));
        let leaves_out = |ranks: &&Ranks| job.processes().any(|(_, it)| !ranks.contains(it.rank));
        let Some(ranks) = self.ranks.as_ref().filter(leaves_out) else {
            let report = Report::with_rows(&job, LIMITS, max_hot, progress);
            return Ok((job, report));
        };
        // The chosen ranks may wait for any other, so their findings need the whole job.
        job.chosen_ranks = Some(ranks.clone());
        let whole = Report::with_rows(&job, LIMITS, max_hot, progress);
        job.keep_ranks(ranks);
        let mut report = Report::with_rows(&job, LIMITS, max_hot, progress);
        if whole.failure.is_some() || !whole.findings.is_empty() || !report.findings.is_empty() {
            report.verdict = whole.verdict;
        }
        report.findings = whole.findings;
        (report.critical_path, report.failure) = (whole.critical_path, whole.failure);
        (report.notes, report.coverage) = (whole.notes, whole.coverage);
        report.notes.extend(name_ranks(job.ranks()).map(|ranks| {
            format!("This is only about {ranks}, but the causes of waits and the critical path are those of the whole job.")
        }));
        Ok((job, report))
    }
}
