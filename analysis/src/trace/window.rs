//! Limiting a trace to an excerpt.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use super::{Event, EventKind, Excerpt, Trace};
use crate::{Progress, RankRecording};

#[derive(Clone, Default)]
struct ThreadState {
    /// For each open call, shown or not: its site, where its details start, and when it began.
    open: Vec<(u32, usize, u64)>,
    details: Vec<EventKind>,
    /// How many of those belong to open calls. The rest are of the call that ended last.
    open_details: usize,
    /// Odd inside a window.
    edges_passed: usize,
    /// The fields of its latest gap.
    gap: Option<(u64, Option<u64>)>,
}

/// The events of a trace that lie in an excerpt's windows. Only an event's time decides, never its
/// kind. A call or a gap that crosses an edge is cut there, and begins again with the next window.
pub struct Window<'a> {
    trace: Trace<'a>,
    /// The start and the end of each window, in order.
    edges: Vec<u64>,
    threads: Vec<ThreadState>,
    /// Events that were made at an edge, and then the one that has crossed it.
    made: VecDeque<Event>,
    postponed: Option<Event>,
    /// The thread of the last `Leave`, and where among its details that call's are.
    ended: (usize, Range<usize>),
    has_gaps: bool,
}

impl<'a> Window<'a> {
    /// It fails only if the recording's folder cannot be listed.
    pub fn new(
        recording: &'a RankRecording,
        excerpt: &'a Excerpt,
        progress: Progress<'a>,
    ) -> io::Result<Self> {
        Ok(Self {
            trace: Trace::covering(recording, Some(excerpt), progress)?,
            edges: excerpt.windows().iter().flat_map(|it| [it.start, it.end]).collect(),
            threads: vec![ThreadState::default(); recording.threads().count()],
            made: VecDeque::new(),
            postponed: None,
            ended: (0, 0..0),
            has_gaps: false,
        })
    }

    /// Right after a `Leave`: all [details](EventKind::is_detail) of that call, also those from
    /// before the window, and a long call's own operations as plain ones. A call that the window's
    /// end has cut has none, so that adjacent windows count nothing twice.
    #[inline]
    pub fn details(&self) -> &[EventKind] {
        &self.threads[self.ended.0].details[self.ended.1.clone()]
    }

    /// Whether the timeline has had a gap so far, in the excerpt or not.
    pub fn has_gaps(&self) -> bool {
        self.has_gaps
    }

    /// Takes a thread over all edges up to `now`.
    #[cold]
    fn cross_edges(&mut self, thread: usize, now: u64) {
        let ThreadState { open, edges_passed, gap, .. } = &mut self.threads[thread];
        while let Some(&time) = self.edges.get(*edges_passed).filter(|edge| **edge <= now) {
            let mut make = |kind| self.made.push_back(Event { time, thread, kind });
            if edges_passed.is_multiple_of(2) {
                if let Some((until, min_call_ns)) = gap.filter(|(until, _)| *until >= time) {
                    let until = until.min(self.edges[*edges_passed + 1]);
                    make(EventKind::Gap { until, min_call_ns });
                }
                open.iter().for_each(|&(site, ..)| make(EventKind::Enter { site }));
            } else {
                for &(site, _, entered) in open.iter().rev() {
                    let entered = entered.max(self.edges[*edges_passed - 1]);
                    make(EventKind::Leave { site, entered, outcome: None });
                }
            }
            *edges_passed += 1;
        }
    }

    /// Notes an event that crosses no edge, and clips its other times to the window. Returns
    /// whether it is inside one.
    #[inline(always)]
    fn note(&mut self, event: &mut Event) -> bool {
        let thread = &mut self.threads[event.thread];
        let is_inside = thread.edges_passed % 2 == 1;
        match &mut event.kind {
            EventKind::Enter { site } => thread.open.push((*site, thread.open_details, event.time)),
            EventKind::Leave { entered, .. } => {
                let first = thread.open.pop().map_or(0, |(_, first, _)| first);
                self.ended = (event.thread, first..thread.open_details);
                thread.open_details = first;
                *entered = self.edges[thread.edges_passed.saturating_sub(1)].max(*entered);
            }
            EventKind::Gap { until, min_call_ns } => {
                (thread.gap, self.has_gaps) = (Some((*until, *min_call_ns)), true);
                *until = self.edges.get(thread.edges_passed).map_or(*until, |end| *end.min(until));
            }
            kind if kind.is_detail() && !thread.open.is_empty() => {
                thread.details.truncate(thread.open_details);
                thread.details.push(match *kind {
                    EventKind::InGap { operation, is_awaited: false } => operation.as_event(),
                    kind => kind,
                });
                thread.open_details += 1;
            }
            _ => {}
        }
        is_inside
    }
}

impl Iterator for Window<'_> {
    type Item = Event;

    #[inline(always)]
    fn next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.made.pop_front() {
                self.ended.1 = 0..0;
                return Some(event);
            }
            let Some(mut event) = self.postponed.take().or_else(|| self.trace.next()) else {
                // A gap may reach into a window in which its thread has no event.
                (0..self.threads.len()).for_each(|thread| self.cross_edges(thread, u64::MAX));
                return self.made.pop_front();
            };
            let next_edge = self.edges.get(self.threads[event.thread].edges_passed);
            if matches!(event.kind, EventKind::Gauge { .. } | EventKind::Work { .. }) {
                if self.edges.partition_point(|edge| *edge <= event.time) % 2 == 1 {
                    return Some(event);
                }
            } else if next_edge.is_some_and(|edge| *edge <= event.time) {
                self.cross_edges(event.thread, event.time);
                self.postponed = Some(event);
            } else if self.note(&mut event) {
                return Some(event);
            }
        }
    }
}
