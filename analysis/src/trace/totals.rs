//! A job's totals for one stretch of time, counted from its trace.

use std::ops::Range;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::{Event, EventKind, Excerpt, Window};
use crate::recording::{ANY, Context, Outcome, Path, StackTotal, Tally, Thread, Traffic, Transfer};
use crate::{Job, Progress, RankRecording, parallel};

/// One thread's.
#[derive(Clone, Default)]
struct Totals {
    /// Their times are nanoseconds, until the end.
    paths: Vec<Path>,
    /// Indices into `paths`, by parent and site.
    indices: FxHashMap<(Option<u32>, u32), u32>,
    /// For each open call: its path, and where its samples start.
    open: Vec<(u32, usize)>,
    /// The frames and periods of the samples in open calls, and outside all.
    samples: Vec<(u32, u64)>,
    /// By path and frame.
    periods: FxHashMap<(Option<u32>, u32), u64>,
}

fn add_traffic(path: &mut Path, transfer: Transfer, bytes: u64) {
    let index = path.traffic.iter().position(|it| it.transfer() == transfer).unwrap_or_else(|| {
        path.traffic.push(Traffic { transfer: transfer.into(), peer: ANY, ..Traffic::default() });
        path.traffic.len() - 1
    });
    path.traffic[index].bytes.add(bytes, 1);
}

impl Totals {
    fn enter(&mut self, site: u32) {
        let parent = self.open.last().map(|(path, _)| *path);
        let path = *self.indices.entry((parent, site)).or_insert_with(|| {
            self.paths.push(Path { parent, site, ..Path::default() });
            self.paths.len() as u32 - 1
        });
        self.open.push((path, self.samples.len()));
    }

    fn leave(&mut self, ns: u64, details: &[EventKind]) {
        let Some((index, first_sample)) = self.open.pop() else { return };
        let (path, mut folded) = (&mut self.paths[index as usize], None);
        for detail in details {
            match *detail {
                EventKind::Folded { count, busy_ns } => folded = Some((count, busy_ns)),
                EventKind::Send(it) => add_traffic(path, Transfer::Send, it.bytes),
                EventKind::Recv(it) => add_traffic(path, Transfer::Receive, it.bytes),
                EventKind::Collective(it) => {
                    add_traffic(path, Transfer::Collective, it.sent.max(it.received))
                }
                _ => {}
            }
        }
        let (calls, ns) = folded.unwrap_or((1, ns));
        (path.calls, path.ticks) =
            (path.calls.saturating_add(calls), path.ticks.saturating_add(ns));
        // A folded run also spans the program's work between its calls, so its caller keeps them.
        if folded.is_none() {
            self.count_samples(Some(index), first_sample);
        }
    }

    fn count_samples(&mut self, path: Option<u32>, first: usize) {
        for (frame, periods) in self.samples.drain(first..) {
            let count = self.periods.entry((path, frame)).or_default();
            *count = count.saturating_add(periods);
        }
    }

    /// Replaces the thread's call tree and samples.
    fn store(mut self, thread: &mut Thread, whole: &RankRecording) {
        self.count_samples(None, 0);
        let period = thread.sampled().amount / thread.sampled().count.max(1);
        self.periods.retain(|(_, frame), _| (*frame as usize) < whole.frames.len());
        let total = |((path, frame), count): (_, u64)| StackTotal {
            context: Context { thread: thread.id, path, frame },
            share: Tally { count, amount: count.saturating_mul(period) },
        };
        thread.samples = self.periods.into_iter().map(total).collect();
        thread.samples.sort_by_key(|it| (it.context.path, it.context.frame));
        self.paths.iter_mut().for_each(|path| path.ticks = whole.timebase.ticks(path.ticks));
        thread.paths = self.paths;
    }
}

fn recount(whole: &RankRecording, excerpt: &Excerpt, progress: Progress) -> Result<RankRecording> {
    let mut threads = vec![Totals::default(); whole.threads().count()];
    let mut window = Window::new(whole, excerpt, progress)?;
    while let Some(Event { time, thread, kind }) = window.next() {
        match kind {
            EventKind::Enter { site } => threads[thread].enter(site),
            EventKind::Leave { entered, outcome, .. } => {
                let has_failed = outcome == Some(Outcome::Failed);
                threads[thread]
                    .leave(time - entered, if has_failed { &[] } else { window.details() })
            }
            EventKind::Sample { frame, periods } => threads[thread].samples.push((frame, periods)),
            _ => {}
        }
    }
    ensure!(
        whole.launch.traced && !window.has_gaps(),
        "rank {} has no whole timeline of that time, so only the whole run has a report",
        whole.rank()
    );
    let mut recording = whole.clone();
    let own = recording.processes.iter_mut().flat_map(|process| &mut process.threads);
    own.zip(threads).for_each(|(thread, totals)| totals.store(thread, whole));
    Ok(recording)
}

impl Job {
    /// A copy whose call trees and samples are those of `bounds`. Its other totals stay those of
    /// the whole run.
    pub fn within(&self, bounds: Range<u64>, progress: Progress) -> Result<Self> {
        let (excerpt, mut recordings) = (Excerpt::between(bounds), Vec::new());
        let read = |index, progress: Progress| recount(&self.recordings[index], &excerpt, progress);
        parallel::try_each("reading the window", self.recordings.len(), progress, read, |it| {
            it.map(|recording| recordings.push(recording))
        })?;
        Ok(Self {
            name: self.name.clone(),
            recordings,
            problems: self.problems.clone(),
            span_ns: self.span_ns.clone(),
            bounds_ns: excerpt.bounds,
            missing_ranks: self.missing_ranks.clone(),
            ..*self
        })
    }
}
