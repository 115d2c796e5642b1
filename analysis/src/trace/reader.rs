//! Reading a timeline block by block.

use std::io;
use std::rc::Rc;

use super::decoder::{Batch, Decoder};
use super::{Event, EventKind, Excerpt, MessageId};
use crate::recording::Outcome;
use crate::recording::timeline::{BlockReader, BlockRef, Step, decode};
use crate::{Progress, RankRecording};

/// To fast-forward through fewer blocks again is cheaper than to keep the result.
const MIN_CACHED_BLOCKS: usize = 8;

/// A position in a timeline.
#[derive(Clone)]
struct Reader<'a> {
    recording: &'a RankRecording,
    excerpt: Option<&'a Excerpt>,
    progress: Progress<'a>,
    steps: Rc<[Step]>,
    next_step: usize,
    blocks: BlockReader,
    decoder: Decoder,
    /// The decoder has not read the block before the next, so it needs a segment's header.
    needs_header: bool,
}

impl Reader<'_> {
    /// Adds the events of the next step to `out`. Returns false at the end.
    fn step(&mut self, out: &mut Batch) -> bool {
        let (steps, index) = (self.steps.clone(), self.next_step);
        self.next_step += 1;
        if index == steps.len() {
            let end = self.recording.clock.last.tick;
            self.decoder.resume(self.recording, end, out);
            let end = self.recording.timebase.wall_ns(end);
            self.decoder.leave_all(end, Some(Outcome::Unfinished), out);
        } else if steps.get(index).is_some_and(|step| self.take(step, out).is_err()) {
            // Without this block, the rest of its segment cannot be understood.
            let is_block = |step: &&Step| matches!(step, Step::Events(_) | Step::FastForward(_));
            self.next_step += steps[self.next_step..].iter().take_while(is_block).count();
            self.break_off(true, out);
        }
        index <= steps.len()
    }

    fn take(&mut self, step: &Step, out: &mut Batch) -> io::Result<()> {
        match step {
            Step::Gap => self.break_off(true, out),
            &Step::Skip(tick) => {
                self.decoder.resume(self.recording, tick, out);
                self.decoder.time = self.decoder.time.max(self.recording.timebase.wall_ns(tick));
                self.break_off(false, out);
            }
            Step::Header(block) if std::mem::take(&mut self.needs_header) => {
                self.decoder.header = Some(self.blocks.read_header(block)?)
            }
            Step::Header(block) => {
                self.decoder.pass_header(self.recording, self.blocks.read_header(block)?, out)
            }
            Step::Events(block) => self.decode(block, out)?,
            Step::FastForward(blocks) => self.fast_forward(blocks, out)?,
        }
        Ok(())
    }

    fn break_off(&mut self, is_gap: bool, out: &mut Batch) {
        self.decoder.leave_all(self.decoder.time, None, out);
        (self.decoder.header, self.needs_header) = (None, true);
        self.decoder.is_in_gap |= is_gap;
    }

    fn decode(&mut self, block: &BlockRef, out: &mut Batch) -> io::Result<()> {
        let (block, decoder) = (self.blocks.read(block)?, &mut self.decoder);
        decoder.resume(self.recording, block.header.first_tick, out);
        self.progress.beat();
        decode(
            &block,
            #[inline(always)]
            |thread, tick, raw| decoder.apply(thread, tick, raw, out),
        )
    }

    /// Decodes unwanted blocks only for the open calls and the message counts, and keeps just the
    /// events of the calls that reach out of them. The excerpt caches the result for later readers.
    fn fast_forward(&mut self, blocks: &[BlockRef], out: &mut Batch) -> io::Result<()> {
        self.decoder.resume(self.recording, blocks[0].header.first_tick, out);
        self.decoder.flush(out);
        let key = (self.recording.rank(), blocks[0].header.serial);
        let cache = self.excerpt.filter(|_| blocks.len() >= MIN_CACHED_BLOCKS);
        let (mut kept, mut result) = (Batch::default(), Ok(()));
        if let Some(known) = cache.and_then(|it| it.fast_forwards().get(&key).cloned()) {
            (kept, self.decoder) = known;
        } else {
            result = self.keep_open_calls(blocks, &mut kept);
            if let Some(excerpt) = cache.filter(|_| result.is_ok()) {
                excerpt.fast_forwards().insert(key, (kept.clone(), self.decoder.clone()));
            }
        }
        out.events.extend(kept.events);
        out.late_ids.extend(kept.late_ids);
        result
    }

    fn keep_open_calls(&mut self, blocks: &[BlockRef], kept: &mut Batch) -> io::Result<()> {
        // By thread: its events, and where among them each call starts that began in these blocks.
        let mut threads = vec![(Vec::new(), Vec::new()); self.recording.threads().count()];
        let (first_request, mut batch) = (self.decoder.next_request, Batch::default());
        let result = blocks.iter().try_for_each(|block| {
            let result = self.decode(block, &mut batch);
            for event in &batch.events {
                let (events, starts) = &mut threads[event.thread];
                match event.kind {
                    EventKind::Enter { .. } => starts.push(events.len()),
                    EventKind::Leave { .. } if starts.is_empty() => {}
                    EventKind::Leave { .. } => {
                        events.truncate(starts.pop().unwrap_or_default());
                        continue;
                    }
                    kind if !kind.is_detail() => continue,
                    _ => {}
                }
                events.push(*event);
            }
            kept.late_ids.extend(batch.late_ids.drain().filter(|it| it.0 < first_request));
            batch.clear();
            result
        });
        kept.events.extend(threads.into_iter().flat_map(|(events, _)| events));
        result
    }
}

/// The events of one recording. [The module](super) says what holds for them.
pub struct Trace<'a> {
    reader: Reader<'a>,
    batch: Batch,
    /// An index into the batch's events.
    next: usize,
    /// A copy of the reader that has gone ahead, with the ids that it has found.
    lookahead: Option<(Reader<'a>, Batch)>,
}

impl<'a> Trace<'a> {
    /// The whole timeline. It fails only if the recording's folder cannot be listed.
    pub fn whole(recording: &'a RankRecording, progress: Progress<'a>) -> io::Result<Self> {
        Self::covering(recording, None, progress)
    }

    /// At least the events in `excerpt`, without reading the blocks far from it. Unlike a
    /// [`Window`](super::Window), it leaves whole the calls that cross the excerpt's edges.
    pub fn covering(
        recording: &'a RankRecording,
        excerpt: Option<&'a Excerpt>,
        progress: Progress<'a>,
    ) -> io::Result<Self> {
        let windows = excerpt.unwrap_or(&Excerpt::default()).windows_in_ticks(recording);
        let reader = Reader {
            recording,
            excerpt,
            progress,
            steps: recording.plan(&windows)?.into(),
            next_step: 0,
            blocks: BlockReader::default(),
            decoder: Decoder::new(recording),
            needs_header: true,
        };
        Ok(Self { reader, batch: Batch::default(), next: 0, lookahead: None })
    }

    /// Like `next`, but without the copy, for loops over millions of events.
    #[inline(always)]
    pub fn next_ref(&mut self) -> Option<&Event> {
        self.peek()?;
        Some(self.advance())
    }

    #[inline(always)]
    pub(super) fn peek(&mut self) -> Option<&mut Event> {
        while self.next >= self.batch.events.len() {
            if !self.read_batch() {
                return None;
            }
        }
        Some(&mut self.batch.events[self.next])
    }

    /// Takes the event that [`Self::peek`] has shown.
    #[inline(always)]
    pub(super) fn advance(&mut self) -> &Event {
        self.next += 1;
        &self.batch.events[self.next - 1]
    }

    /// Returns false at the end.
    #[inline(never)]
    fn read_batch(&mut self) -> bool {
        self.batch.clear();
        self.next = 0;
        let has_more = self.reader.step(&mut self.batch);
        self.lookahead.take_if(|(ahead, _)| ahead.next_step <= self.reader.next_step);
        for index in std::mem::take(&mut self.batch.unmatched) {
            if let EventKind::Recv(mut message) = self.batch.events[index].kind {
                message.id = self.late_id(message.request);
                self.batch.events[index].kind = EventKind::Recv(message);
            }
        }
        has_more
    }

    /// A receive's id depends on the earlier receives that it has overtaken, and those may end far
    /// later. To read ahead costs at most one more pass, where to hold events back would cost
    /// memory without bound.
    fn late_id(&mut self, request: u64) -> Option<MessageId> {
        let found_ahead = self.lookahead.as_mut().and_then(|(_, it)| it.late_ids.remove(&request));
        if let Some(id) = self.batch.late_ids.remove(&request).or(found_ahead) {
            return id;
        }
        let (reader, batch) =
            self.lookahead.get_or_insert_with(|| (self.reader.clone(), Batch::default()));
        while !batch.late_ids.contains_key(&request) && reader.step(batch) {
            batch.events.clear();
            batch.unmatched.clear();
        }
        batch.late_ids.remove(&request).flatten()
    }
}

impl Iterator for Trace<'_> {
    type Item = Event;

    #[inline(always)]
    fn next(&mut self) -> Option<Event> {
        self.next_ref().copied()
    }
}
