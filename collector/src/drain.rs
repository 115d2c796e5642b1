//! Reading one process's rings as a single stream in time order.
//!
//! Threads hand requests and communicators to each other, so a record may depend on one in
//! another ring. That one was published before this one was stamped. Reading only up to a time
//! taken before looking at any ring therefore never finds an effect without its cause.
//!
//! Calls that concern only their own thread may be read a little ahead of the other threads.
//! Otherwise two busy threads would be read in turns of one call, each too short for a short cut.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rexec_record::clock::Clock;
use rexec_record::live::ring::{Bookmark, Consumer};
use rexec_record::live::{Chunk, Hub, Mapping, Record, TIME_MASK};

use crate::Shared;
use crate::process::Process;

/// About how much is read from one ring before its producer is given the room.
const RUN_WORDS: usize = 16 << 10;

/// How far ahead.
const LEAD_NS: f64 = 100_000.0;

/// Counters on different cores may differ by a little, but by far less than this.
const SKEW_TICKS: u64 = 1_000_000;

#[derive(Default)]
pub struct Rings {
    chunks: Vec<(Chunk, Mapping)>,
    /// Two for each lane: main, then signal.
    bookmarks: Vec<Bookmark>,
}

/// Which of a ring's records are due.
#[derive(Clone, Copy)]
pub struct Window {
    epoch: u64,
    horizon: u64,
    /// No record that is visible can have been stamped later.
    latest: u64,
}

/// The last times that belong to a ring's turn.
#[derive(Clone, Copy)]
pub struct Turn {
    pub until: u64,
    /// For what concerns no other thread.
    pub private_until: u64,
}

impl Window {
    #[inline(always)]
    pub fn time_in(self, header: u64) -> u64 {
        self.epoch + (Record::time_in(header).wrapping_sub(self.epoch) & TIME_MASK)
    }

    #[inline(always)]
    fn next_time(self, ring: &Consumer) -> Option<u64> {
        if ring.available() == 0 {
            return None;
        }
        let time = self.time_in(ring.peek(0));
        match time {
            _ if time <= self.horizon => Some(time),
            _ if time <= self.latest => None,
            // A time that was scribbled on must not hold up its ring for good.
            _ => Some(self.epoch),
        }
    }
}

impl Rings {
    pub fn add(&mut self, chunk: Chunk, mapping: Mapping) {
        self.bookmarks.extend((0..2 * chunk.lanes).map(|_| Bookmark::default()));
        self.chunks.push((chunk, mapping));
    }

    /// Gives `process` each record that was stamped between `epoch` and `horizon`.
    pub fn drain(
        &mut self,
        epoch: u64,
        horizon: u64,
        clock: Clock,
        hub: &Hub,
        process: &mut Process,
        shared: &mut Shared,
    ) {
        let lanes = self.chunks.iter().flat_map(|(chunk, mapping)| chunk.lanes(mapping));
        let rings = lanes.flat_map(|lane| [lane.main, lane.signal]).zip(&self.bookmarks);
        let mut rings: Vec<_> =
            rings.map(|(ring, bookmark)| Consumer::new(ring, *bookmark)).collect();
        let window = Window { epoch, horizon, latest: clock.now() + SKEW_TICKS };
        let lead = (LEAD_NS * shared.ticks_per_ns) as u64;
        process.begin_pass(rings.len() / 2);

        let mut due = BinaryHeap::new();
        for (index, ring) in rings.iter_mut().enumerate() {
            // Noted early, if anything: whatever comes after a loss is suspect.
            let lost = ring.take_lost().max(ring.catch_up().into());
            due.extend(window.next_time(ring).map(|time| Reverse((time, index))));
            if lost > 0 {
                process.lose(index / 2, lost, shared);
            }
            // This also mends a `tail` that was scribbled on.
            self.bookmarks[index] = ring.release();
        }
        while let Some(Reverse((time, index))) = due.pop() {
            let until = due.peek().map_or(horizon, |Reverse((time, _))| *time);
            // A thread's samples and handlers must still find the calls that they interrupted.
            let own_other = window.next_time(&rings[index ^ 1]).unwrap_or(horizon);
            let turn = Turn { until, private_until: own_other.min(until + lead) };
            let mut ring = rings[index];
            let next = run(&mut ring, window, time, turn, index / 2, process, shared);
            process.end_run(index / 2);
            due.extend(next.map(|time| Reverse((time, index))));
            (rings[index], self.bookmarks[index]) = (ring, ring.release());
            if shared.timeline.cut_if_full() {
                hub.note_progress();
            }
        }
        let lanes = self.chunks.iter().flat_map(|(chunk, mapping)| chunk.lanes(mapping));
        for (index, lane) in lanes.enumerate() {
            process.count_heap(index, lane.heap.read());
        }
        process.end_pass(&mut shared.timeline);
    }
}

/// Reads one ring from `time` until another is due, and returns the time of its next record.
fn run(
    ring: &mut Consumer,
    window: Window,
    mut time: u64,
    turn: Turn,
    lane: usize,
    process: &mut Process,
    shared: &mut Shared,
) -> Option<u64> {
    let enough = ring.available().saturating_sub(RUN_WORDS);
    while ring.available() > enough {
        if Record::is_enter(ring.peek(0)) || Record::is_heaps(ring.peek(0)) {
            process.repeat(lane, ring, window, turn, RUN_WORDS, shared);
            time = window.next_time(ring)?;
            if time > turn.until {
                break;
            }
        }
        let Some(record) = Record::decode(ring) else {
            // Records have no markers between them, so nothing up to the head can be trusted.
            process.lose(lane, ring.available() as u64, shared);
            ring.advance(ring.available());
            return None;
        };
        process.apply(lane, time, record, shared);
        time = window.next_time(ring)?;
        if time > turn.until {
            break;
        }
    }
    Some(time)
}
