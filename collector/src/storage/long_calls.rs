//! The calls that stand in for the timeline where it has gaps.
//!
//! Each has a weight: its length, or how long its site had been idle. When there are too many, the
//! least weight doubles, so those that are left still span the whole run.

use std::io;

use rexec_record::stored::block::Packer;
use rexec_record::stored::timeline::{Encoder, Event};

const FIRST_MIN_NS: f64 = 200_000.0;
/// At 64 bytes each in memory.
const MAX_EVENTS: u64 = 1 << 16;
/// Of the timeline's cap. On disk an event takes about five.
const CAP_BYTES_PER_EVENT: u64 = 32;

struct Kept {
    weight: u64,
    thread: u32,
    time: u64,
    event: Event,
}

pub struct LongCalls {
    /// No call weighs so much until [`Self::start`].
    min_ticks: u64,
    events: Vec<Kept>,
    max_events: usize,
    has_changed: bool,
}

impl Default for LongCalls {
    fn default() -> Self {
        let max_events = MAX_EVENTS as usize;
        Self { min_ticks: u64::MAX, events: Vec::new(), max_events, has_changed: false }
    }
}

impl LongCalls {
    /// The timeline's.
    pub fn set_cap(&mut self, cap: u64) {
        self.max_events = (cap / CAP_BYTES_PER_EVENT).min(MAX_EVENTS) as usize;
    }

    /// Small jobs never pay for it.
    pub fn start(&mut self, ticks_per_ns: f64) {
        if self.min_ticks == u64::MAX {
            (self.min_ticks, self.has_changed) = (1 + (FIRST_MIN_NS * ticks_per_ns) as u64, true);
        }
    }

    #[inline(always)]
    pub fn min_ticks(&self) -> u64 {
        self.min_ticks
    }

    /// `events` are one call's, with their times.
    pub fn add(&mut self, thread: u32, weight: u64, events: impl Iterator<Item = (u64, Event)>) {
        if weight < self.min_ticks {
            return;
        }
        self.events.extend(events.map(|(time, event)| Kept { weight, thread, time, event }));
        self.has_changed = true;
        while self.events.len() > self.max_events && self.min_ticks < u64::MAX / 2 {
            self.min_ticks *= 2;
            self.events.retain(|kept| kept.weight >= self.min_ticks);
        }
    }

    /// The file's content, unless that is the same as last time.
    pub fn pack(&mut self, packer: &mut Packer) -> Option<io::Result<Vec<u8>>> {
        std::mem::take(&mut self.has_changed).then(|| {
            let (mut encoder, start) = (Encoder::default(), self.events.first());
            let segment_header = Event::LongCalls { min_ticks: self.min_ticks };
            encoder.push(0, start.map_or(0, |kept| kept.time), segment_header);
            self.events.iter().for_each(|kept| encoder.push(kept.thread, kept.time, kept.event));
            encoder.take_block(0, packer)
        })
    }
}
