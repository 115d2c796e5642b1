//! Choosing the stretches of time that a trace shows.
//!
//! They are the same for all ranks, so that messages keep both of their ends.

use std::collections::BinaryHeap;
use std::ops::Range;

use rexec_record::stored::timeline::{self, Event};

use crate::{Job, Part, segments};

/// No more times than this are kept while looking for an edge.
const MOST_MARKS: u64 = 100_000;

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
        let edge = |side| edge(job, &bounds, side, most?.div_ceil(2), progress);
        let left_out = edge(Side::Start).and_then(|start| Some(start..edge(Side::End)?));
        Self { left_out: left_out.filter(|middle| !middle.is_empty()), bounds }
    }

    pub fn windows(&self) -> Vec<Range<u64>> {
        match &self.left_out {
            Some(middle) => vec![self.bounds.start..middle.start, middle.end..self.bounds.end],
            None => vec![self.bounds.clone()],
        }
    }

    pub(crate) fn windows_in_ticks(&self, part: &Part) -> Vec<Range<u64>> {
        let tick = |ns| if ns == 0 || ns == u64::MAX { ns } else { part.timebase.tick(ns) };
        self.windows().iter().map(|it| tick(it.start)..tick(it.end)).collect()
    }
}

/// The time that has `count` items between itself and `side`, if there are so many. Only the
/// blocks near that side are read.
fn edge(
    job: &Job,
    bounds: &Range<u64>,
    side: Side,
    count: u64,
    progress: &dyn Fn(),
) -> Option<u64> {
    // Lower is nearer. The function is its own inverse.
    let distance = |ns: u64| if side == Side::Start { ns } else { !ns };
    let stride = count.div_ceil(MOST_MARKS).max(1);
    let (mut nearest, wanted, mut seen) = (BinaryHeap::new(), (count / stride) as usize + 1, 0);
    for part in &job.parts {
        // Writing the trace reports what cannot be read.
        let segments = segments::index(part).unwrap_or_default();
        let mut blocks: Vec<_> = segments
            .iter()
            .flat_map(|segment| segment.events().iter().map(move |block| (segment, block)))
            .map(|(segment, (header, offset))| {
                let span =
                    [header.first_tick, header.last_tick].map(|at| part.timebase.wall_ns(at));
                (span, segment, *offset)
            })
            .filter(|([first, last], ..)| *first < bounds.end && *last >= bounds.start)
            .map(|([first, last], segment, at)| (distance(first).min(distance(last)), segment, at))
            .collect();
        blocks.sort_by_key(|(near, ..)| *near);
        for (near, segment, offset) in blocks {
            if nearest.len() == wanted && nearest.peek() <= Some(&near) {
                break;
            }
            let note = |_, tick, event: Event| {
                let is_item = matches!(event, Event::Enter { .. } | Event::Receive { .. });
                if (is_item || event.is_aside()) && bounds.contains(&part.timebase.wall_ns(tick)) {
                    seen += 1;
                    if seen % stride == 0 {
                        nearest.push(distance(part.timebase.wall_ns(tick)));
                        if nearest.len() > wanted {
                            nearest.pop();
                        }
                    }
                }
            };
            let _ = segment.block_at(offset).and_then(|block| timeline::decode(&block, note));
            progress();
        }
    }
    nearest.peek().filter(|_| nearest.len() == wanted).map(|far| distance(*far))
}
