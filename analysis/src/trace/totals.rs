//! A job's totals for one stretch of time, counted from its trace.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::device_totals::DeviceTotals;
use super::{Event, EventKind, Excerpt, Window};
use crate::recording::{
    ANY, BlockedTotal, Blocker, CallerTotal, Context, Counter, Outcome, Path, StackTotal, Tally,
    Thread, Traffic, Transfer,
};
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
    /// By path and frame. Their times are nanoseconds too.
    callers: BTreeMap<(u32, u32), CallerTotal>,
    counters: BTreeMap<u32, Counter>,
    /// By path, frame and what the thread waited for.
    blocked: BTreeMap<(Option<u32>, u32, Blocker), Tally>,
}

fn add_traffic(path: &mut Path, transfer: Transfer, peer: i32, bytes: u64) {
    let same = |it: &Traffic| (it.transfer(), it.peer) == (transfer, peer);
    let index = path.traffic.iter().position(same).unwrap_or_else(|| {
        path.traffic.push(Traffic { transfer: transfer.into(), peer, ..Traffic::default() });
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
                EventKind::Callers { frame, others_ns } => {
                    let ticks = ns.saturating_add(others_ns).max(1);
                    let calls = ticks as f64 / ns.max(1) as f64;
                    let total = CallerTotal { stacks: 1, ticks, calls, ..CallerTotal::default() };
                    self.callers.entry((index, frame)).or_default().add(&total);
                }
                EventKind::Send(it) => add_traffic(path, Transfer::Send, it.channel.peer, it.bytes),
                EventKind::Recv(it) => add_traffic(path, Transfer::Receive, ANY, it.bytes),
                EventKind::Neighbour { peer, bytes } => {
                    add_traffic(path, Transfer::Neighbour, peer, bytes)
                }
                EventKind::Access { channel, put, got } => {
                    let moved = [(Transfer::Put, put), (Transfer::Get, got)]
                        .into_iter()
                        .filter(|it| it.1 > 0);
                    moved.for_each(|(transfer, bytes)| {
                        add_traffic(path, transfer, channel.peer, bytes)
                    })
                }
                EventKind::FileData { read, written } => {
                    let moved = [(Transfer::FileRead, read), (Transfer::FileWrite, written)]
                        .into_iter()
                        .filter(|it| it.1 > 0);
                    moved.for_each(|(transfer, bytes)| add_traffic(path, transfer, ANY, bytes))
                }
                EventKind::Collective(it) => {
                    add_traffic(path, Transfer::Collective, ANY, it.sent.max(it.received))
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

    fn block(&mut self, frame: u32, blocker: Blocker, ns: u64) {
        let path = self.open.last().map(|(path, _)| *path);
        self.blocked.entry((path, frame, blocker)).or_default().add(Tally { count: 1, amount: ns });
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
        let samples = self.periods.into_iter().map(total).collect();
        let all_samples = std::mem::replace(&mut thread.samples, samples);
        thread.samples.sort_by_key(|it| (it.context.path, it.context.frame));
        thread.in_kernel = in_kernel(&thread.samples, &all_samples, &thread.in_kernel);
        let blocked = |((path, frame, blocker), share)| BlockedTotal {
            context: Context { thread: thread.id, path, frame },
            blocker: blocker as i32,
            share,
        };
        thread.blocked = self.blocked.into_iter().map(blocked).collect();
        self.paths.iter_mut().for_each(|path| path.ticks = whole.timebase.ticks(path.ticks));
        let callers = |((path, frame), total): (_, CallerTotal)| CallerTotal {
            context: Context { thread: thread.id, path: Some(path), frame },
            ticks: whole.timebase.ticks(total.ticks),
            ..total
        };
        thread.callers = self.callers.into_iter().map(callers).collect();
        thread.paths = self.paths;
        thread.counters = self.counters.into_values().collect();
    }
}

/// The timeline does not say which samples fell in the kernel, so each stack keeps the share that
/// it has in the whole run.
fn in_kernel(some: &[StackTotal], all: &[StackTotal], in_kernel: &[StackTotal]) -> Vec<StackTotal> {
    let mut sums = FxHashMap::<u32, [f64; 2]>::default();
    for (index, totals) in [in_kernel, all].into_iter().enumerate() {
        for total in totals {
            sums.entry(total.context.frame).or_default()[index] += total.share.amount as f64;
        }
    }
    let scale = |total: &StackTotal| {
        let [part, whole] = sums.get(&total.context.frame).filter(|[part, _]| *part > 0.0)?;
        let scaled = |value: u64| (value as f64 * part / whole.max(*part)).round() as u64;
        let share = Tally { count: scaled(total.share.count), amount: scaled(total.share.amount) };
        Some(StackTotal { share, ..*total })
    };
    some.iter().filter_map(scale).collect()
}

fn recount(whole: &RankRecording, excerpt: &Excerpt, progress: Progress) -> Result<RankRecording> {
    let mut threads = vec![Totals::default(); whole.threads().count()];
    let (mut devices, mut has_gaps) = (vec![DeviceTotals::default(); whole.processes.len()], false);
    let processes = whole.processes.iter().enumerate();
    let process_of =
        Vec::from_iter(processes.flat_map(|(index, it)| vec![index; it.threads.len()]));
    let mut window = Window::new(whole, excerpt, progress)?;
    while let Some((&Event { time, thread, ref kind }, details)) = window.next_with_details() {
        match *kind {
            EventKind::Enter { site } => threads[thread].enter(site),
            EventKind::Leave { entered, outcome, .. } => {
                let has_failed = outcome == Some(Outcome::Failed);
                threads[thread].leave(time - entered, if has_failed { &[] } else { details })
            }
            EventKind::Sample { frame, periods } => threads[thread].samples.push((frame, periods)),
            EventKind::Work { stream, work, detail, ns, .. } => {
                devices[process_of[thread]].add(time, stream, work, detail, ns)
            }
            EventKind::Gap { until, .. } => has_gaps |= until > time,
            EventKind::Counter { name, value } => {
                let one = Counter::of(name, value);
                threads[thread]
                    .counters
                    .entry(name)
                    .and_modify(|all| all.merge(&one))
                    .or_insert(one);
            }
            EventKind::Blocked { frame, blocker, ns } => {
                let since_start = time.saturating_sub(excerpt.bounds.start);
                threads[thread].block(frame, blocker, ns.min(since_start))
            }
            _ => {}
        }
    }
    ensure!(
        whole.launch.traced && !has_gaps,
        "rank {} has no whole timeline of that time, so only the whole run has a report",
        whole.rank()
    );
    let mut recording = whole.clone();
    recording
        .processes
        .iter_mut()
        .zip(devices)
        .for_each(|(it, totals)| totals.store(it, whole.timebase));
    let own = recording.processes.iter_mut().flat_map(|process| &mut process.threads);
    own.zip(threads).for_each(|(thread, totals)| totals.store(thread, whole));
    Ok(recording)
}

impl Job {
    /// A copy whose call trees, samples, counters and devices' work are those of `bounds`. Its other totals stay those of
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
            chosen_ranks: self.chosen_ranks.clone(),
            missing_ranks: self.missing_ranks.clone(),
            ..*self
        })
    }
}
