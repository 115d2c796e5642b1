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

impl ThreadState {
    /// Passes all edges up to `now`, and adds the events that they make.
    #[cold]
    fn cross(&mut self, thread: usize, now: u64, edges: &[u64], made: &mut VecDeque<Event>) {
        while let Some(&time) = edges.get(self.edges_passed).filter(|edge| **edge <= now) {
            let mut make = |kind| made.push_back(Event { time, thread, kind });
            if self.edges_passed.is_multiple_of(2) {
                if let Some((until, min_call_ns)) = self.gap.filter(|(until, _)| *until >= time) {
                    make(EventKind::Gap {
                        until: until.min(edges[self.edges_passed + 1]),
                        min_call_ns,
                    });
                }
                self.open.iter().for_each(|&(site, ..)| make(EventKind::Enter { site }));
            } else {
                for &(site, _, entered) in self.open.iter().rev() {
                    let entered = entered.max(edges[self.edges_passed - 1]);
                    make(EventKind::Leave { site, entered, outcome: None });
                }
            }
            self.edges_passed += 1;
        }
    }

    /// Notes an event that crosses no edge, and clips its other times to the window. For a `Leave`,
    /// it returns where the call's details are.
    #[inline(always)]
    fn note(&mut self, event: &mut Event, edges: &[u64]) -> Range<usize> {
        match &mut event.kind {
            EventKind::Enter { site } => self.open.push((*site, self.open_details, event.time)),
            EventKind::Leave { entered, .. } => {
                let first = self.open.pop().map_or(0, |(_, first, _)| first);
                *entered = edges[self.edges_passed.saturating_sub(1)].max(*entered);
                return first..std::mem::replace(&mut self.open_details, first);
            }
            EventKind::Gap { until, min_call_ns } => {
                self.gap = Some((*until, *min_call_ns));
                *until = edges.get(self.edges_passed).map_or(*until, |end| *end.min(until));
            }
            EventKind::InGap { operation, is_awaited: false } => {
                self.add_detail(&operation.as_event())
            }
            kind if kind.is_detail() && !self.open.is_empty() => self.add_detail(kind),
            _ => {}
        }
        0..0
    }

    #[inline(always)]
    fn add_detail(&mut self, kind: &EventKind) {
        self.details.truncate(self.open_details);
        self.details.extend_from_slice(std::slice::from_ref(kind));
        self.open_details += 1;
    }
}

/// The events of a trace that lie in an excerpt's windows. Only an event's time decides, never its
/// kind. A call or a gap that crosses an edge is cut there, and begins again with the next window.
pub struct Window<'a> {
    trace: Trace<'a>,
    /// The start and the end of each window, in order.
    edges: Vec<u64>,
    threads: Vec<ThreadState>,
    /// The events that edges have made, and the latest of those to be handed out.
    made: VecDeque<Event>,
    latest: Option<Event>,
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
            latest: None,
        })
    }

    /// Whether the timeline has had a gap so far, in the excerpt or not.
    pub fn has_gaps(&self) -> bool {
        self.threads.iter().any(|thread| thread.gap.is_some())
    }

    /// Like `next`, but a `Leave` comes with all [details](EventKind::is_detail) of its call: also
    /// those from before the window, and a long call's own operations as plain ones. A call that
    /// the window's end has cut has none, so that adjacent windows count nothing twice.
    #[inline(always)]
    pub fn next_with_details(&mut self) -> Option<(&Event, &[EventKind])> {
        let Self { trace, edges, threads, made, latest } = self;
        while made.is_empty() {
            let Some(event) = trace.peek() else {
                // A gap may reach into a window in which its thread has no event.
                (0..).zip(threads).for_each(|(index, it)| it.cross(index, u64::MAX, edges, made));
                break;
            };
            let (index, time) = (event.thread, event.time);
            let thread = &mut threads[index];
            let (is_inside, details) = match event.kind {
                EventKind::Gauge { .. } | EventKind::Work { .. } => {
                    (edges.partition_point(|edge| *edge <= time) % 2 == 1, 0..0)
                }
                _ if edges.get(thread.edges_passed).is_some_and(|edge| *edge <= time) => {
                    thread.cross(index, time, edges, made);
                    continue;
                }
                _ => (thread.edges_passed % 2 == 1, thread.note(event, edges)),
            };
            if is_inside {
                return Some((trace.advance(), &threads[index].details[details]));
            }
            trace.advance();
        }
        Some((latest.insert(made.pop_front()?), &[]))
    }
}

impl Iterator for Window<'_> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        self.next_with_details().map(|(event, _)| *event)
    }
}
