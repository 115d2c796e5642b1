//! Choosing the stretches of time that a trace shows.

use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::decoder::{Batch, Decoder};
use crate::recording::timeline::{BlockReader, BlockRef, RawEvent, decode};
use crate::recording::{ALL_TIME, Path, Thread, Transfer};
use crate::{Job, Progress, RankRecording, parallel};

/// No more times than this are kept while looking for an edge.
const MAX_TIMES: u64 = 100_000;
/// No total counts the readings of a process's heap and its other gauges. These allow for them.
const READINGS_AT_FIRST: u64 = 30_000;
const READINGS_A_SECOND: u64 = 20;
/// A sample counts as so many items, since a trace also makes slices of it.
const ITEMS_PER_SAMPLE: u64 = 3;

/// By rank and first block: the events that were kept, and the state after the last block.
type FastForwards = FxHashMap<(u32, u64), (Batch, Decoder)>;

/// One or two windows of time in a job, in nanoseconds since the epoch. They are the same for all
/// ranks, so that messages keep both of their ends. The default is all time.
///
/// It caches what reading up to its windows has cost, so use it for one job only.
pub struct Excerpt {
    /// From the first window's start to the last one's end.
    pub bounds: Range<u64>,
    /// The time between the two windows, if there are two.
    pub left_out: Option<Range<u64>>,
    fast_forwards: Mutex<FastForwards>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Start,
    End,
}

impl Default for Excerpt {
    fn default() -> Self {
        Self::between(ALL_TIME)
    }
}

impl Excerpt {
    /// One window.
    pub fn between(bounds: Range<u64>) -> Self {
        Self { bounds, left_out: None, fast_forwards: Mutex::default() }
    }

    /// Leaves the middle of `bounds` out if they hold more than `max` calls, receives, samples and
    /// readings.
    pub fn of(job: &Job, bounds: Range<u64>, max: Option<u64>, progress: Progress) -> Self {
        let mut excerpt = Self::between(bounds);
        let Some(max) = max.filter(|max| *max < estimate_items(job)) else { return excerpt };
        let (mut blocks, mut edges) = (Vec::new(), Vec::new());
        for recording in &job.recordings {
            // Writing the trace reports what cannot be read.
            for segment in recording.segments().unwrap_or_default() {
                blocks.extend(segment.into_iter().skip(1).map(|block| (recording, block)));
            }
            progress.beat();
        }
        let find = |side: usize, progress: Progress| {
            let side = [Side::Start, Side::End][side];
            find_edge(&blocks, &excerpt.bounds, side, max.div_ceil(2), progress)
        };
        parallel::each("choosing the excerpt", 2, progress, find, |edge| edges.push(edge));
        let middle = edges[0].zip(edges[1]).map(|(start, end)| start..end);
        excerpt.left_out = middle.filter(|middle| !middle.is_empty());
        excerpt
    }

    /// Whether it shows that time.
    pub fn contains(&self, ns: u64) -> bool {
        self.bounds.contains(&ns) && !self.left_out.as_ref().is_some_and(|it| it.contains(&ns))
    }

    pub(super) fn windows(&self) -> Vec<Range<u64>> {
        match &self.left_out {
            Some(middle) => vec![self.bounds.start..middle.start, middle.end..self.bounds.end],
            None => vec![self.bounds.clone()],
        }
    }

    pub(super) fn windows_in_ticks(&self, recording: &RankRecording) -> Vec<Range<u64>> {
        self.windows().iter().map(|window| in_ticks(window, recording)).collect()
    }

    pub(super) fn fast_forwards(&self) -> MutexGuard<'_, FastForwards> {
        self.fast_forwards.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn in_ticks(span: &Range<u64>, recording: &RankRecording) -> Range<u64> {
    let tick = |ns| if ns == 0 || ns == u64::MAX { ns } else { recording.timebase.tick(ns) };
    tick(span.start)..tick(span.end)
}

/// An upper bound from the totals, so that a job whose trace fits is not read to find that out.
fn estimate_items(job: &Job) -> u64 {
    let of_path = |path: &Path| {
        let receives = path.traffic.iter().filter(|it| it.transfer() == Transfer::Receive);
        receives.map(|it| it.bytes.count).fold(path.calls, u64::saturating_add)
    };
    let of_thread = |thread: &Thread| {
        let counts = thread.counters.iter().map(|counter| counter.count);
        thread
            .paths
            .iter()
            .map(of_path)
            .chain(counts)
            .fold(thread.sampled().count.saturating_mul(ITEMS_PER_SAMPLE), u64::saturating_add)
    };
    let readings = READINGS_AT_FIRST + READINGS_A_SECOND * job.seconds() as u64;
    let of_processes = job.processes().map(|(_, process)| {
        let works = process.gpu.streams.iter().flat_map(|it| &it.totals).map(|it| it.ns.count);
        process.threads.iter().map(of_thread).chain(works).fold(readings, u64::saturating_add)
    });
    of_processes.fold(0, u64::saturating_add)
}

/// The time that has `count` items between itself and `side`, if there are so many. Only the
/// blocks near that side are read.
fn find_edge(
    blocks: &[(&RankRecording, BlockRef)],
    bounds: &Range<u64>,
    side: Side,
    count: u64,
    progress: Progress,
) -> Option<u64> {
    // Lower is nearer to the side. The function is its own inverse.
    let distance = |ns: u64| if side == Side::Start { ns } else { !ns };
    let mut by_distance = Vec::new();
    for (recording, block) in blocks {
        let ticks = [block.header.first_tick, block.header.last_tick];
        let [first, last] = ticks.map(|tick| recording.timebase.wall_ns(tick));
        if first < bounds.end && last >= bounds.start {
            by_distance.push((distance(first).min(distance(last)), recording, block));
        }
    }
    by_distance.sort_by_key(|(distance, ..)| *distance);

    // The time of every `stride`-th item is noted, and the nearest of those are kept.
    let stride = count.div_ceil(MAX_TIMES).max(1);
    let (mut nearest, wanted) = (BinaryHeap::new(), (count / stride) as usize + 1);
    let (mut reader, mut until_next) = (BlockReader::default(), stride);
    for (near, recording, block) in by_distance {
        if nearest.len() == wanted && nearest.peek() <= Some(&near) {
            break;
        }
        let Ok(block) = reader.read(block) else { continue };
        let (ticks, mut noted) = (in_ticks(bounds, recording), Vec::new());
        let _ = decode(
            &block,
            #[inline(always)]
            |_, tick, raw| {
                let is_item = matches!(raw, RawEvent::Enter { .. } | RawEvent::Receive { .. });
                if (is_item || raw.is_async()) && ticks.contains(&tick) {
                    let is_sample = matches!(raw, RawEvent::Sample { .. });
                    for _ in 0..if is_sample { ITEMS_PER_SAMPLE } else { 1 } {
                        until_next -= 1;
                        if until_next == 0 {
                            until_next = stride;
                            noted.push(tick);
                        }
                    }
                }
            },
        );
        for tick in noted {
            nearest
                .push(distance(recording.timebase.wall_ns(tick).clamp(bounds.start, bounds.end)));
            if nearest.len() > wanted {
                nearest.pop();
            }
        }
        progress.beat();
    }
    nearest.peek().filter(|_| nearest.len() == wanted).map(|far| distance(*far))
}
