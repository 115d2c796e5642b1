//! Reading one process's rings as a single stream in time order.
//!
//! Threads hand requests and communicators to each other, so a record may depend on one in
//! another ring. That one was published before this one was stamped. Reading only up to a time
//! taken before looking at any ring therefore never finds an effect without its cause.
//!
//! Calls that concern only their own thread may be read a little ahead of the other threads.
//! Otherwise two busy threads would be read in turns of one call.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rexec_record::clock::Clock;
use rexec_record::live::ring::{Consumer, ConsumerState};
use rexec_record::live::{Chunk, ControlBlock, Mapping, Record, UntimedCall};

use super::Process;
use super::turn::Turn;
use crate::shared::Shared;

/// About how much is read from one ring before its producer is given the room.
const TURN_WORDS: usize = 8 << 10;

/// How far ahead.
const LEAD_NS: f64 = 100_000.0;

/// Counters on different cores may differ by a little, but by far less than this.
const SKEW_TICKS: u64 = 1_000_000;

#[derive(Default)]
pub struct Rings {
    chunks: Vec<(Chunk, Mapping)>,
    /// Two for each slot: main, then signal.
    states: Vec<ConsumerState>,
}

/// Which of a ring's records are due.
#[derive(Clone, Copy)]
struct Horizon {
    epoch: u64,
    horizon: u64,
    /// No record that is visible can have been stamped later.
    latest: u64,
}

impl Horizon {
    #[inline(always)]
    fn next_time(self, ring: &Consumer) -> Option<u64> {
        if ring.available() == 0 {
            return None;
        }
        let time = Record::time_in(ring.header(), self.epoch);
        match time {
            _ if UntimedCall::of(ring.header()).is_some() => Some(self.epoch),
            _ if time <= self.horizon => Some(time),
            _ if time <= self.latest => None,
            // A time that was scribbled on must not hold up its ring for good.
            _ => Some(self.epoch),
        }
    }
}

impl Rings {
    pub fn add(&mut self, chunk: Chunk, mapping: Mapping) {
        self.states.extend((0..2 * chunk.slots).map(|_| ConsumerState::default()));
        self.chunks.push((chunk, mapping));
    }

    /// Gives `process` each record that was stamped between `epoch` and `horizon`.
    pub fn drain(
        &mut self,
        epoch: u64,
        horizon: u64,
        clock: Clock,
        control: &ControlBlock,
        process: &mut Process,
        shared: &mut Shared,
    ) {
        let slots = self.chunks.iter().flat_map(|(chunk, mapping)| chunk.rings(mapping.words()));
        let rings = slots.flat_map(|slot| [slot.main, slot.signal]).zip(&self.states);
        let mut rings: Vec<_> = rings.map(|(ring, state)| Consumer::new(ring, *state)).collect();
        let due_by = Horizon { epoch, horizon, latest: clock.now() + SKEW_TICKS };
        // With every allocation recorded, each call notes the level of the whole heap.
        let lead =
            if process.has_every_allocation() { 0 } else { (LEAD_NS * shared.ticks_per_ns) as u64 };
        process.begin_pass(rings.len() / 2);
        process.sources.addresses.read_generated(horizon, shared.ticks_per_ns);

        let mut due = BinaryHeap::new();
        for (index, ring) in rings.iter_mut().enumerate() {
            // Noted early, if anything: whatever comes after a loss is suspect.
            let lost = ring.take_lost().max(ring.catch_up().into());
            due.extend(due_by.next_time(ring).map(|time| Reverse((time, index))));
            if lost > 0 {
                process.lose(index / 2, lost, shared);
            }
            // This also mends a `tail` that was scribbled on.
            self.states[index] = ring.release();
        }
        while let Some(Reverse((_, index))) = due.pop() {
            let until = due.peek().map_or(horizon, |Reverse((time, _))| *time);
            // A thread's samples and handlers must still find the calls that they interrupted.
            let own_other = due_by.next_time(&rings[index ^ 1]).unwrap_or(horizon);
            let mut ring = rings[index];
            let end = ring.position() + ring.available().min(TURN_WORDS) as u64;
            let private_until = own_other.min(until + lead);
            let turn = Turn { epoch, until, private_until, uninterrupted_until: own_other, end };
            let next = take_turn(&mut ring, due_by, turn, index / 2, process, shared);
            due.extend(next.map(|time| Reverse((time, index))));
            process.count_words(index / 2, ring.position() - rings[index].position());
            (rings[index], self.states[index]) = (ring, ring.release());
            if shared.timeline.cut_if_full() {
                control.note_progress();
            }
        }
        let slots = self.chunks.iter().flat_map(|(chunk, mapping)| chunk.rings(mapping.words()));
        for (index, slot) in slots.enumerate() {
            let main = &rings[2 * index];
            process.end_slot_pass(
                index,
                slot.heap.read(),
                main.open_word().and_then(UntimedCall::of),
                shared,
            );
        }
        process.end_pass(shared);
    }
}

/// Reads one ring until another is due, and returns the time of its next record.
fn take_turn(
    ring: &mut Consumer,
    due_by: Horizon,
    turn: Turn,
    slot: usize,
    process: &mut Process,
    shared: &mut Shared,
) -> Option<u64> {
    loop {
        process.read_frequent(slot, ring, turn, shared);
        let time = due_by.next_time(ring)?;
        if time > turn.until || ring.position() >= turn.end {
            return Some(time);
        }
        if !process.take(slot, time, ring, shared) {
            // Records have no markers between them, so nothing up to the head can be trusted.
            process.lose(slot, ring.available() as u64, shared);
            ring.advance(ring.available());
            return None;
        }
    }
}
