//! A job whose totals are of one stretch of time, as its timeline tells them.

use std::ops::Range;
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use rexec_record::stored::schema::{Context, Outcome, Path, StackTotal, Tally, Traffic, Transfer};
use rexec_record::stored::timeline::{ANY, Event};
use rustc_hash::FxHashMap;

use crate::{Arrival, Excerpt, Job, MessageId, Observer, RankRecording, parallel, replay_excerpt};

#[derive(Clone, Default)]
struct Totals {
    paths: Vec<Path>,
    /// By parent and site.
    places: FxHashMap<(Option<u32>, u32), u32>,
    /// Each open call's path and start.
    open: Vec<(u32, u64)>,
    /// By path and frame.
    periods: FxHashMap<(Option<u32>, u32), u64>,
}

/// By thread.
struct Counting(Vec<Totals>);

fn add_traffic(path: &mut Path, transfer: Transfer, peer: i32, bytes: u64) {
    let place = path.traffic.iter().position(|it| (it.transfer(), it.peer) == (transfer, peer));
    let place = place.unwrap_or_else(|| {
        path.traffic.push(Traffic { transfer: transfer.into(), peer, ..Traffic::default() });
        path.traffic.len() - 1
    });
    path.traffic[place].bytes.add(bytes, 1);
}

impl Observer for Counting {
    fn begin(&mut self, thread: usize, time: u64, site: u32, _: &[MessageId]) {
        let Totals { paths, places, open, .. } = &mut self.0[thread];
        let parent = open.last().map(|(path, _)| *path);
        let path = *places.entry((parent, site)).or_insert_with(|| {
            paths.push(Path { parent, site, ..Path::default() });
            paths.len() as u32 - 1
        });
        open.push((path, time));
    }

    fn end(&mut self, thread: usize, time: u64, _: u32, outcome: Outcome, details: &[Event]) {
        let Some((path, since)) = self.0[thread].open.pop() else { return };
        let path = &mut self.0[thread].paths[path as usize];
        let (mut calls, mut ticks) = (1, time.saturating_sub(since));
        for event in details.iter().filter(|_| outcome != Outcome::Failed) {
            match *event {
                Event::Polls { count, ticks: polling } => (calls, ticks) = (count, polling),
                Event::Send { bytes, .. } => add_traffic(path, Transfer::Send, ANY, bytes),
                Event::Receive { bytes, .. } => add_traffic(path, Transfer::Receive, ANY, bytes),
                Event::Collective { sent, received, .. } => {
                    add_traffic(path, Transfer::Collective, ANY, sent.max(received))
                }
                _ => {}
            }
        }
        (path.calls, path.ticks) =
            (path.calls.saturating_add(calls), path.ticks.saturating_add(ticks));
    }

    fn aside(&mut self, thread: usize, _: u64, event: Event) {
        if let Event::Sample { frame, periods } = event {
            let totals = &mut self.0[thread];
            let count = totals
                .periods
                .entry((totals.open.last().map(|(path, _)| *path), frame))
                .or_default();
            *count = count.saturating_add(periods);
        }
    }

    fn arrival(&mut self, _: Arrival, _: Option<MessageId>) {}
    fn lost(&mut self, _: usize, _: u64, _: u64) {}
    fn gap(&mut self, _: u64, _: u64) {}
    fn block_done(&mut self) {}
}

fn part_within(whole: &RankRecording, bounds: &Range<u64>) -> Result<RankRecording> {
    let mut counting = Counting(vec![Totals::default(); whole.threads().count()]);
    let excerpt = Excerpt { bounds: bounds.clone(), left_out: None };
    let is_whole =
        whole.checkpoint.launch.traced && !replay_excerpt(whole, &excerpt, &mut counting)?;
    ensure!(
        is_whole,
        "rank {} has no whole timeline of that time, so only the whole run has a report",
        whole.rank()
    );
    let mut part = RankRecording {
        folder: whole.folder.clone(),
        checkpoint: whole.checkpoint.clone(),
        processes: whole.processes.clone(),
        symbols: whole.symbols.clone(),
        problems: whole.problems.clone(),
        bounds_ns: Some(bounds.clone()),
        shortcut: OnceLock::new(),
        ..*whole
    };
    let (threads, mut samples) =
        (part.processes.iter_mut().flat_map(|it| &mut it.threads), Vec::new());
    for (thread, totals) in threads.zip(counting.0) {
        let mut all = Tally::default();
        whole.samples_of(thread.id).iter().for_each(|it| all.add(it.share));
        let period = all.amount / all.count.max(1);
        let known = totals
            .periods
            .into_iter()
            .filter(|((_, frame), _)| (*frame as usize) < whole.checkpoint.stacks.frames.len());
        samples.extend(known.map(|((path, frame), count)| StackTotal {
            context: Context { thread: thread.id, path, frame },
            share: Tally { count, amount: count.saturating_mul(period) },
        }));
        thread.paths = totals.paths;
    }
    samples.sort_by_key(|it| (it.context.thread, it.context.path, it.context.frame));
    part.checkpoint.stacks.samples = samples;
    Ok(part)
}

impl Job {
    /// With the calls and samples of `bounds`, which are in nanoseconds since the epoch. The other
    /// totals stay those of the whole run.
    pub fn within(&self, bounds: Range<u64>) -> Result<Self> {
        let mut parts = Vec::new();
        let read = |place: usize, _: &dyn Fn()| part_within(&self.parts[place], &bounds);
        parallel::try_each("reading the window", self.parts.len(), &|| {}, read, |part| {
            part.map(|it| parts.push(it))
        })?;
        Ok(Self {
            name: self.name.clone(),
            parts,
            problems: self.problems.clone(),
            span_ns: self.span_ns.clone(),
            missing_ranks: self.missing_ranks.clone(),
            ..*self
        })
    }

    /// What its totals are of.
    pub(crate) fn excerpt(&self) -> Excerpt {
        let bounds = self.parts.first().and_then(|part| part.bounds_ns.clone());
        Excerpt { bounds: bounds.unwrap_or(Excerpt::ALL_TIME), left_out: None }
    }

    /// `None` for a whole job.
    pub(crate) fn excerpt_seconds(&self) -> Option<f64> {
        let (bounds, span) = (self.parts.first()?.bounds_ns.as_ref()?, &self.span_ns);
        Some(bounds.end.min(span.end).saturating_sub(bounds.start.max(span.start)) as f64 / 1e9)
    }
}
