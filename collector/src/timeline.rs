//! Cutting the stream of events into blocks and segments.

use std::io;

use rexec_record::stored::block::{Header, Kind, Packer};
use rexec_record::stored::schema::Opening;
use rexec_record::stored::timeline::{Batch, Encoder, Event, Phrase};

use crate::writer::Queue;

/// Small enough to stay in the CPU's cache while it is filled and compressed.
const BLOCK_BYTES: usize = 128 << 10;
/// Waking the writer costs as much as thousands of calls, so blocks go to it in batches.
const BATCH_BYTES: usize = 256 << 10;

/// From 10 to 30 µs, for a clock of 1 to 3 GHz.
const POLL_GAP_TICKS: u64 = 30_000;

pub struct Timeline {
    enabled: bool,
    encoder: Encoder,
    packer: Packer,
    queue: Queue,
    batch: Vec<u8>,
    blocks: u64,
    operations: u64,
    threads: u32,
    segment_bytes: u64,
    /// A block did not fit in the queue, which makes the rest of the segment meaningless.
    broken: bool,
    poll_gap_ticks: u64,
}

impl Timeline {
    pub fn new(enabled: bool, queue: Queue) -> io::Result<Self> {
        let mut timeline = Self {
            enabled,
            encoder: Encoder::default(),
            packer: Packer::new()?,
            queue,
            batch: Vec::new(),
            blocks: 0,
            operations: 0,
            threads: 0,
            segment_bytes: 0,
            broken: false,
            poll_gap_ticks: POLL_GAP_TICKS,
        };
        if timeline.enabled {
            timeline.open_segment(Opening::default());
        }
        Ok(timeline)
    }

    /// An Arm counter may be as slow as 25 MHz.
    pub fn set_clock_rate(&mut self, ticks_per_ns: f64) {
        self.poll_gap_ticks = (POLL_GAP_TICKS as f64 * ticks_per_ns.min(1.0)) as u64;
    }

    /// Polls further apart than this have real work between them, and stay apart.
    #[inline(always)]
    pub fn poll_gap_ticks(&self) -> u64 {
        self.poll_gap_ticks
    }

    #[inline(always)]
    pub fn push(&mut self, thread: u32, time: u64, event: Event) {
        if self.enabled {
            self.encoder.push(thread, time, event);
        }
    }

    /// Writes a whole call, which starts this many operations.
    #[inline(always)]
    pub fn push_phrase(
        &mut self,
        thread: u32,
        start: u64,
        end: u64,
        phrase: &Phrase,
        operations: u64,
    ) {
        self.operations += operations;
        if self.enabled {
            self.encoder.push_phrase(thread, start, end, phrase);
        }
    }

    /// Writes calls that lie between `times`, and start this many operations.
    #[inline(always)]
    pub fn push_batch(&mut self, thread: u32, times: [u64; 2], batch: Batch, operations: u64) {
        self.operations += operations;
        if self.enabled {
            self.encoder.push_batch(thread, times, batch);
        }
    }

    #[inline(always)]
    pub fn next_operation(&self) -> u64 {
        self.operations
    }

    pub fn new_thread(&mut self) -> u32 {
        self.threads += 1;
        self.threads - 1
    }

    #[inline(always)]
    pub fn new_operation(&mut self) -> u64 {
        self.operations += 1;
        self.operations - 1
    }

    #[inline(always)]
    pub fn age_of(&self, operation: u64) -> u64 {
        self.operations - 1 - operation
    }

    /// Dropped blocks included: the jump in serial numbers is what marks the gap.
    pub fn blocks(&self) -> u64 {
        self.blocks
    }

    #[inline(always)]
    pub fn cut_if_full(&mut self) -> bool {
        let full = self.encoder.bytes() >= BLOCK_BYTES;
        if full {
            self.cut();
        }
        full
    }

    /// Hands every event so far to the writer.
    pub fn flush(&mut self) {
        self.cut();
        self.send(false);
    }

    fn cut(&mut self) {
        if self.encoder.is_empty() {
            return;
        }
        if self.broken {
            self.encoder.clear();
            self.blocks += 1;
        } else {
            let block = self.encoder.take_block(self.blocks, &mut self.packer);
            self.add(block);
            if self.batch.len() >= BATCH_BYTES {
                self.send(false);
            }
        }
    }

    /// After a failure it tries again only when `may_retry`, so as not to hammer a full disk.
    pub fn wants_opening(&self, may_retry: bool) -> bool {
        let failed = self.broken || self.queue.segment_failed();
        self.enabled
            && if failed { may_retry } else { self.segment_bytes > self.queue.segment_limit() }
    }

    pub fn open_segment(&mut self, mut opening: Opening) {
        self.flush();
        opening.next_operation = self.operations;
        let block = self.packer.pack_message(Header::untimed(Kind::Opening, self.blocks), &opening);
        self.broken = false;
        self.add(block);
        self.send(true);
        // An opening is as large as the program has channels; it must not fill its own segment.
        self.segment_bytes = 0;
    }

    fn add(&mut self, block: io::Result<Vec<u8>>) {
        self.blocks += 1;
        match block {
            Ok(block) => {
                self.segment_bytes += block.len() as u64;
                self.batch.extend(block);
            }
            Err(_) => self.broken = true,
        }
    }

    fn send(&mut self, opens_segment: bool) {
        if !self.batch.is_empty()
            && !self.queue.offer(std::mem::take(&mut self.batch), opens_segment)
        {
            self.broken = true;
        }
    }
}
