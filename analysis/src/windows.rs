//! A replay of some stretches of time only. A call is cut where one ends, and begins again with
//! the next.

use std::io;
use std::ops::Range;

use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

use crate::replay::replay_around;
use crate::{Arrival, Excerpt, MessageId, Observer, RankRecording, Started};

#[derive(Clone, Default)]
struct ThreadState {
    /// The sites of its calls, whether they are shown or not.
    open: Vec<u32>,
    /// Odd inside a window.
    edges_passed: usize,
}

struct Windows<'a, O> {
    /// In ticks.
    windows: &'a [Range<u64>],
    threads: Vec<ThreadState>,
    has_gaps: bool,
    observer: &'a mut O,
}

/// Tells whether the timeline has gaps, be they in the excerpt or not.
pub fn replay_excerpt(
    part: &RankRecording,
    excerpt: &Excerpt,
    observer: &mut impl Observer,
) -> io::Result<bool> {
    let windows = excerpt.windows_in_ticks(part);
    let threads = vec![ThreadState::default(); part.threads().count()];
    let mut filter = Windows { windows: &windows, threads, has_gaps: false, observer };
    replay_around(part, &windows, &mut filter)?;
    Ok(filter.has_gaps)
}

impl<O: Observer> Windows<'_, O> {
    fn shows(&self, time: u64) -> bool {
        self.windows.iter().any(|window| window.contains(&time))
    }

    /// Takes `thread` over all edges up to `time`, and tells whether it is then shown.
    #[inline]
    fn advance(&mut self, thread: usize, time: u64) -> bool {
        let ThreadState { open, edges_passed } = &mut self.threads[thread];
        while let Some(window) = self.windows.get(*edges_passed / 2) {
            match *edges_passed % 2 {
                0 if time >= window.start => open
                    .iter()
                    .for_each(|site| self.observer.begin(thread, window.start, *site, &[])),
                1 if time >= window.end => open.iter().rev().for_each(|site| {
                    self.observer.end(thread, window.end, *site, Outcome::Cut, &[])
                }),
                _ => break,
            }
            *edges_passed += 1;
        }
        *edges_passed % 2 == 1
    }
}

impl<O: Observer> Observer for Windows<'_, O> {
    fn begin(&mut self, thread: usize, time: u64, site: u32, sends: &[MessageId]) {
        if self.advance(thread, time) {
            self.observer.begin(thread, time, site, sends);
        }
        self.threads[thread].open.push(site);
    }

    fn end(&mut self, thread: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]) {
        if self.advance(thread, time) {
            self.observer.end(thread, time, site, outcome, details);
        }
        self.threads[thread].open.pop();
    }

    fn arrival(&mut self, mut arrival: Arrival, id: Option<MessageId>) {
        if let Some(window) = self.windows.iter().find(|window| window.contains(&arrival.time)) {
            arrival.call_start = arrival.call_start.max(window.start);
            self.observer.arrival(arrival, id);
        }
    }

    fn lost(&mut self, thread: usize, time: u64, records: u64) {
        if self.shows(time) {
            self.observer.lost(thread, time, records);
        }
    }

    fn gap(&mut self, from: u64, to: u64) {
        self.has_gaps = true;
        for window in self.windows.iter().filter(|it| from < it.end && to >= it.start) {
            self.observer.gap(from.max(window.start), to.min(window.end));
        }
    }

    fn aside(&mut self, thread: usize, time: u64, event: Event) {
        if self.shows(time) {
            self.observer.aside(thread, time, event);
        }
    }

    fn launch(&mut self, thread: usize, time: u64, launch: u64) {
        if self.advance(thread, time) {
            self.observer.launch(thread, time, launch);
        }
    }

    /// Only sends tell their time.
    fn started(&mut self, thread: usize, number: u64, operation: Started) {
        if matches!(operation, Started::Send { time, .. } if self.shows(time)) {
            self.observer.started(thread, number, operation);
        }
    }

    fn block_done(&mut self) {
        self.observer.block_done();
    }
}
