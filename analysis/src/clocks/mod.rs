//! Aligning the clocks of different hosts, by the rule that a message arrives after it was sent.
//!
//! Each clock gets an offset and a drift. Times in here are microseconds, and a *position* is a
//! share of the run: -1 at a clock's first reading, and 1 at the end of the longest recording.

mod fit;
mod links;
mod observations;
mod tree;

use std::path::Path;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::recording::{Alignment, Index, Ranks};
use crate::{Job, Progress, RankRecording};

/// The time that one fit takes grows faster than the square of this.
const MAX_FITTED_AT_ONCE: usize = 64;

impl Job {
    /// Reads all ranks that are readable, and aligns their clocks.
    pub fn open(run: &Path, progress: Progress) -> Result<Self> {
        let mut job = Self::open_unaligned(run, progress)?;
        job.align(run, progress);
        Ok(job)
    }

    /// Reads only `ranks`, with the help of the run's index. If that is missing or out of date, it
    /// reads all ranks, and shows them to `whole` before it drops the others.
    pub fn open_ranks(
        run: &Path,
        ranks: &Ranks,
        progress: Progress,
        whole: impl FnOnce(&Self),
    ) -> Result<Self> {
        let indexed = Index::load(run).and_then(|it| it.open(run, &it.expected(ranks), progress));
        let mut job = indexed.map_or_else(|| Self::open(run, progress).inspect(whole), Ok)?;
        job.keep_ranks(ranks);
        ensure!(!job.recordings.is_empty(), "{} has none of those ranks", job.name);
        Ok(job)
    }

    /// Puts all hosts on one clock: as the run's index has it, if that is of these very recordings,
    /// and otherwise from their messages.
    pub fn align(&mut self, run: &Path, progress: Progress) {
        let index = Index::load(run).filter(|it| it.recording_count() == self.recordings.len());
        if !index.is_some_and(|index| index.apply(self)) {
            self.alignment = align(&mut self.recordings, progress);
            self.span_ns = self.find_span();
        }
    }
}

/// `None` if all recordings read one clock.
fn align(recordings: &mut [RankRecording], progress: Progress) -> Option<Alignment> {
    let (mut numbers, mut starts_ns) = (FxHashMap::default(), Vec::new());
    let (mut clock_of, mut longest_ns) = (Vec::new(), 1);
    for RankRecording { clock, timebase, .. } in recordings.iter() {
        let [first, last] = [clock.first, clock.last].map(|at| timebase.wall_ns(at.tick));
        let number = *numbers.entry(&clock.domain).or_insert_with(|| {
            starts_ns.push(first);
            starts_ns.len() - 1
        });
        clock_of.push(number);
        longest_ns = longest_ns.max(last.saturating_sub(first));
    }
    let hosts = starts_ns.len();
    if hosts < 2 {
        return None;
    }

    let half_ns = longest_ns as f64 / 2.0;
    let links = observations::links(recordings, &clock_of, &starts_ns, half_ns, progress);
    let solve = if hosts <= MAX_FITTED_AT_ONCE { fit::corrections } else { tree::corrections };
    let corrections = solve(hosts, &links, half_ns / 1e3, progress);
    for (RankRecording { timebase, .. }, clock) in recordings.iter_mut().zip(clock_of) {
        let links::Correction { offset, drift } = corrections[clock];
        let middle_ns = starts_ns[clock].saturating_add(half_ns as u64);
        *timebase = timebase.corrected(middle_ns, offset * 1e3, drift * 1e3 / half_ns);
    }

    let ns = |microseconds: f64| (microseconds * 1e3).ceil() as u64;
    let least = links.iter().map(|link| link.tightest(&corrections).1).fold(0.0, f64::min);
    Some(Alignment {
        hosts,
        uncertainty_ns: links::uncertainty(&links, &corrections).map(ns),
        conflict_ns: (least < 0.0).then(|| ns(-least)),
    })
}
