//! Cutting the stream of events into blocks and segments.

use std::io;

use rexec_record::stored::block::{Header, Kind, Packer};
use rexec_record::stored::schema::SegmentHeader;
use rexec_record::stored::timeline::{Encoder, Event, Run};

use super::long_calls::LongCalls;
use super::segments::MIN_CAP;
use super::writer::Queue;

/// Small enough to stay in the CPU's cache while it is filled and compressed.
const BLOCK_BYTES: usize = 128 << 10;
/// Waking the writer costs as much as thousands of calls, so blocks go to it several at a time.
const SEND_BYTES: usize = 256 << 10;
/// A reader replays from the last header before the time that it wants. This bounds that work.
const OPENING_SPACING_BYTES: u64 = 512 << 10;
/// A header is as large as the program has channels, and must stay a small part of the timeline.
const BYTES_PER_OPENING_BYTE: u64 = 64;

/// From 10 to 30 µs, for a clock of 1 to 3 GHz.
const POLL_GAP_TICKS: u64 = 30_000;

/// Counts the operations, which are numbered from 0.
#[derive(Default)]
pub struct Numbering(u64);

impl Numbering {
    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub fn add(&mut self) -> u64 {
        self.0 += 1;
        self.0 - 1
    }

    #[inline(always)]
    pub fn age_of(&self, operation: u64) -> u64 {
        self.0 - 1 - operation
    }
}

/// The timeline, as an inner loop writes to it: see [`Run`].
pub struct Batch<'a> {
    run: Option<Run<'a>>,
    pub operations: &'a mut Numbering,
    /// From this length on, a call may have to be kept among the long ones.
    pub min_long_ticks: u64,
}

impl Batch<'_> {
    #[inline(always)]
    pub fn step_to(&mut self, time: u64) {
        if let Some(run) = &mut self.run {
            run.step_to(time);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, event: Event) {
        if let Some(run) = &mut self.run {
            run.push(event);
        }
    }
}

pub struct Timeline {
    enabled: bool,
    encoder: Encoder,
    packer: Packer,
    queue: Queue,
    unsent: Vec<u8>,
    blocks: u64,
    pub operations: Numbering,
    /// The operations of paused calls get no events.
    pub is_skipping: bool,
    /// How many of those have got numbers since the timeline last said so.
    pub skipped: u64,
    threads: u32,
    segment_bytes: u64,
    /// What `segment_bytes` will be when the next header is due.
    opening_due: u64,
    pub long_calls: LongCalls,
    ticks_per_ns: f64,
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
            unsent: Vec::new(),
            blocks: 0,
            operations: Numbering::default(),
            is_skipping: false,
            skipped: 0,
            threads: 0,
            segment_bytes: 0,
            opening_due: 0,
            long_calls: LongCalls::default(),
            ticks_per_ns: 1.0,
            broken: false,
            poll_gap_ticks: POLL_GAP_TICKS,
        };
        if timeline.enabled {
            timeline.write_header(SegmentHeader::default(), true);
        }
        Ok(timeline)
    }

    pub fn set_cap(&mut self, cap: u64) {
        self.long_calls.set_cap(cap.max(MIN_CAP));
        self.queue.set_cap(cap);
    }

    /// An Arm counter may be as slow as 25 MHz.
    pub fn set_clock_rate(&mut self, ticks_per_ns: f64) {
        self.ticks_per_ns = ticks_per_ns;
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

    /// Comes before an operation's event, whose number or age counts the skipped ones too.
    #[inline(always)]
    pub fn note_skipped(&mut self, thread: u32, time: u64) {
        if self.skipped > 0 {
            let operations = std::mem::take(&mut self.skipped);
            self.push(thread, time, Event::Skipped { operations });
        }
    }

    #[inline(always)]
    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// None of its events may be earlier than `time`. `ENABLED` is [`Self::is_enabled`].
    #[inline(always)]
    pub fn batch<const ENABLED: bool>(&mut self, thread: u32, time: u64) -> Batch<'_> {
        Batch {
            min_long_ticks: self.long_calls.min_ticks(),
            run: if ENABLED { Some(self.encoder.run(thread, time)) } else { None },
            operations: &mut self.operations,
        }
    }

    pub fn new_thread(&mut self) -> u32 {
        self.threads += 1;
        self.threads - 1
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
            if self.unsent.len() >= SEND_BYTES {
                self.send(false);
            }
        }
    }

    /// Hands the long calls to the writer, if the timeline lacks anything.
    pub fn flush_long_calls(&mut self) {
        if self.queue.may_have_gaps()
            && let Some(Ok(block)) = self.long_calls.pack(&mut self.packer)
        {
            self.queue.replace_long_calls(block);
        }
    }

    fn has_failed(&self) -> bool {
        self.broken || self.queue.segment_failed()
    }

    fn is_segment_full(&self) -> bool {
        self.segment_bytes > self.queue.segment_limit()
    }

    /// After a failure it tries again only when `may_retry`, so as not to hammer a full disk.
    pub fn wants_header(&self, may_retry: bool) -> bool {
        let is_due = || self.is_segment_full() || self.segment_bytes > self.opening_due;
        self.enabled && if self.has_failed() { may_retry } else { is_due() }
    }

    pub fn open(&mut self, segment_header: SegmentHeader) {
        let opens_segment = self.has_failed() || self.is_segment_full();
        if opens_segment {
            // The cap never deletes the first segment.
            self.long_calls.start(self.ticks_per_ns);
        }
        self.write_header(segment_header, opens_segment);
    }

    fn write_header(&mut self, mut segment_header: SegmentHeader, opens_segment: bool) {
        if opens_segment {
            self.flush();
            (self.broken, self.segment_bytes) = (false, 0);
        } else {
            self.cut();
        }
        segment_header.next_operation = self.operations.count();
        (segment_header.follows_pause, self.skipped) = (self.is_skipping, 0);
        let block = self
            .packer
            .pack_message(Header::untimed(Kind::SegmentHeader, self.blocks), &segment_header);
        let bytes = block.as_ref().map_or(0, Vec::len) as u64;
        self.add(block);
        if opens_segment {
            self.send(true);
            // A large header must not fill its own segment.
            self.segment_bytes = 0;
        }
        self.opening_due =
            self.segment_bytes + OPENING_SPACING_BYTES.max(BYTES_PER_OPENING_BYTE * bytes);
    }

    fn add(&mut self, block: io::Result<Vec<u8>>) {
        self.blocks += 1;
        match block {
            Ok(block) => {
                self.segment_bytes += block.len() as u64;
                self.unsent.extend(block);
            }
            Err(_) => self.broken = true,
        }
    }

    fn send(&mut self, opens_segment: bool) {
        if !self.unsent.is_empty()
            && !self.queue.offer(std::mem::take(&mut self.unsent), opens_segment)
        {
            self.broken = true;
            self.queue.note_gap();
        }
    }
}
