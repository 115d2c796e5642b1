//! Choosing the stretches of time that a trace shows.
//!
//! They are the same for all ranks, so that messages keep both of their ends.

use std::collections::BinaryHeap;
use std::ops::Range;

use rexec_record::stored::schema::{Path, Thread, Transfer};
use rexec_record::stored::timeline::{self, Event};

use crate::segments::{self, Segment};
use crate::{Job, Process, RankRecording, parallel};

/// No more times than this are kept while looking for an edge.
const MAX_MARKS: u64 = 100_000;
/// No total counts the readings of a process's heap and its other gauges. These allow for them.
const READINGS_AT_FIRST: u64 = 30_000;
const READINGS_A_SECOND: u64 = 20;

/// In nanoseconds since the epoch.
#[derive(Clone, PartialEq)]
pub struct Excerpt {
    pub bounds: Range<u64>,
    pub left_out: Option<Range<u64>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Start,
    End,
}

impl Excerpt {
    pub const ALL_TIME: Range<u64> = 0..u64::MAX;
    pub const WHOLE: Self = Self { bounds: Self::ALL_TIME, left_out: None };

    pub const NOTHING: Self = Self { bounds: 0..0, left_out: None };

    /// Leaves the middle of `bounds` out if they hold more than `most` slices, samples and readings.
    pub fn of(job: &Job, bounds: Range<u64>, most: Option<u64>, progress: &dyn Fn()) -> Self {
        let Some(most) = most.filter(|most| *most < most_items(job)) else {
            return Self { bounds, left_out: None };
        };
        // Writing the trace reports what cannot be read.
        let index = |part| segments::index(part).inspect(|_| progress()).unwrap_or_default();
        let (segments, mut edges) = (Vec::from_iter(job.parts.iter().map(index)), Vec::new());
        let sides = [Side::Start, Side::End];
        let find = |side: usize, progress: &dyn Fn()| {
            edge(job, &segments, &bounds, sides[side], most.div_ceil(2), progress)
        };
        parallel::each("choosing the excerpt", sides.len(), progress, find, |it| edges.push(it));
        let left_out = edges[0].zip(edges[1]).map(|(start, end)| start..end);
        Self { left_out: left_out.filter(|middle| !middle.is_empty()), bounds }
    }

    pub fn windows(&self) -> Vec<Range<u64>> {
        match &self.left_out {
            Some(middle) => vec![self.bounds.start..middle.start, middle.end..self.bounds.end],
            None => vec![self.bounds.clone()],
        }
    }

    pub(crate) fn windows_in_ticks(&self, part: &RankRecording) -> Vec<Range<u64>> {
        self.windows().iter().map(|window| in_ticks(window, part)).collect()
    }
}

fn in_ticks(span: &Range<u64>, part: &RankRecording) -> Range<u64> {
    let tick = |ns| if ns == 0 || ns == u64::MAX { ns } else { part.timebase.tick(ns) };
    tick(span.start)..tick(span.end)
}

/// From the totals, so that a job whose trace fits is not read for it.
fn most_items(job: &Job) -> u64 {
    let of_path = |path: &Path| {
        let receives = path.traffic.iter().filter(|it| it.transfer() == Transfer::Receive);
        receives.map(|it| it.bytes.count).fold(path.calls, u64::saturating_add)
    };
    let of_thread = |part: &RankRecording, thread: &Thread| {
        let samples = part.samples_of(thread.id).iter().map(|total| total.share.count);
        let counts = thread.counters.iter().map(|counter| counter.count);
        thread.paths.iter().map(of_path).chain(samples).chain(counts).fold(0, u64::saturating_add)
    };
    let seconds = job.span_ns.end.saturating_sub(job.span_ns.start) / 1_000_000_000;
    let readings = READINGS_AT_FIRST + READINGS_A_SECOND * seconds;
    let of_process = |(part, process): (&RankRecording, &Process)| {
        let works = process.streams().iter().flat_map(|it| &it.totals).map(|it| it.ns.count);
        let on_threads = process.threads.iter().map(|thread| of_thread(part, thread));
        on_threads.chain(works).fold(readings, u64::saturating_add)
    };
    job.processes().map(of_process).fold(0, u64::saturating_add)
}

/// The time that has `count` items between itself and `side`, if there are so many. Only the
/// blocks near that side are read. `segments` are by part.
fn edge(
    job: &Job,
    segments: &[Vec<Segment>],
    bounds: &Range<u64>,
    side: Side,
    count: u64,
    progress: &dyn Fn(),
) -> Option<u64> {
    // Lower is nearer. The function is its own inverse.
    let distance = |ns: u64| if side == Side::Start { ns } else { !ns };
    let mut blocks = Vec::new();
    for (part, segments) in job.parts.iter().zip(segments) {
        for segment in segments {
            for (header, offset) in segment.events() {
                let [first, last] =
                    [header.first_tick, header.last_tick].map(|at| part.timebase.wall_ns(at));
                if first < bounds.end && last >= bounds.start {
                    blocks.push((distance(first).min(distance(last)), part, segment, *offset));
                }
            }
        }
    }
    blocks.sort_by_key(|(near, ..)| *near);

    let stride = count.div_ceil(MAX_MARKS).max(1);
    let (mut nearest, wanted) = (BinaryHeap::new(), (count / stride) as usize + 1);
    let mut until_mark = stride;
    for (near, part, segment, offset) in blocks {
        if nearest.len() == wanted && nearest.peek() <= Some(&near) {
            break;
        }
        let (ticks, mut marks) = (in_ticks(bounds, part), Vec::new());
        let _ = segment.block_at(offset).and_then(|block| {
            timeline::decode(
                &block,
                #[inline(always)]
                |_, tick, event| {
                    let is_item = matches!(event, Event::Enter { .. } | Event::Receive { .. });
                    if (is_item || event.is_async()) && ticks.contains(&tick) {
                        until_mark -= 1;
                        if until_mark == 0 {
                            until_mark = stride;
                            marks.push(tick);
                        }
                    }
                },
            )
        });
        for tick in marks {
            nearest.push(distance(part.timebase.wall_ns(tick).clamp(bounds.start, bounds.end)));
            if nearest.len() > wanted {
                nearest.pop();
            }
        }
        progress();
    }
    nearest.peek().filter(|_| nearest.len() == wanted).map(|far| distance(*far))
}
