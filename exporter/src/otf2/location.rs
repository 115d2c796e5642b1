//! The events of one thread, or of one row of a stream.

use std::io;
use std::path::Path;

use super::names::{Label, Names, Quantity};
use super::part::{Location, Mark};
use super::schema::event::*;
use super::wire::{Appender, ChunkedFile, Fields, MIN_CHUNK};

pub struct LocationWriter {
    location: Location,
    events: ChunkedFile,
    marks: Vec<u8>,
    marks_file: Appender,
    /// Only these can have samples between them, and an archive must not have both kinds.
    has_contexts: bool,
    /// The regions that it is in, or their contexts.
    open: Vec<u32>,
    latest_context: Option<u32>,
}

impl LocationWriter {
    /// No event will be earlier than `start`.
    pub fn new(parts: &Path, [stem, name]: [String; 2], start: u64, has_contexts: bool) -> Self {
        let location = Location {
            stem,
            name,
            is_stream: false,
            events: 0,
            has_marks: false,
            span: start..start,
        };
        Self {
            events: ChunkedFile::new(location.events_file(parts), MIN_CHUNK),
            marks: Vec::new(),
            marks_file: Appender::new(location.marks_file(parts)),
            location,
            has_contexts,
            open: Vec::new(),
            latest_context: None,
        }
    }

    /// Of its latest event.
    pub fn time(&self) -> u64 {
        self.location.span.end
    }

    /// An event that comes late gets the time of the one before.
    #[inline(always)]
    pub fn event(&mut self, time: u64, id: u8, fill: impl FnOnce(&mut Fields) -> &mut Fields) {
        self.location.span.end = self.time().max(time);
        self.events.event(self.time(), id, fill);
    }

    #[inline(always)]
    pub fn marked(&mut self, time: u64, mark: Mark, fill: impl FnOnce(&mut Fields) -> &mut Fields) {
        self.event(time, mark.event, fill);
        if self.marks.len() >= MIN_CHUNK {
            self.marks_file.append(&self.marks);
            self.marks.clear();
        }
        mark.write(&mut self.marks);
    }

    #[inline(always)]
    pub fn enter(&mut self, time: u64, label: Label, names: &mut Names) {
        let region = names.region(label);
        if !self.has_contexts {
            self.open.push(region);
            return self.event(time, ENTER, |it| it.u32(region));
        }
        let context = names.context(self.open.last().copied(), region);
        // Whatever a sample has seen since, this frame is new.
        let distance = names.unwind_distance(self.latest_context.replace(context), context).max(2);
        self.open.push(context);
        self.event(time, CALLING_CONTEXT_ENTER, |it| it.u32(context).u32(distance));
    }

    #[inline(always)]
    pub fn leave(&mut self, time: u64) {
        let Some(left) = self.open.pop() else { return };
        self.latest_context = self.open.last().copied();
        match self.has_contexts {
            true => self.event(time, CALLING_CONTEXT_LEAVE, |it| it.u32(left)),
            false => self.event(time, LEAVE, |it| it.u32(left)),
        }
    }

    /// Without a `frame`, the sample is in the innermost open region itself.
    pub fn sample(&mut self, time: u64, frame: Option<u32>, names: &mut Names) {
        let Some(&open) = self.open.last().filter(|_| self.has_contexts) else { return };
        let context = frame.map_or(open, |frame| names.sampled_context(open, frame));
        let distance = names.unwind_distance(self.latest_context.replace(context), context);
        self.event(time, CALLING_CONTEXT_SAMPLE, |it| it.u32(context).u32(distance).u32(0));
    }

    pub fn metric(&mut self, time: u64, quantity: Quantity, bits: u64, names: &mut Names) {
        let metric = names.metric(quantity);
        self.event(time, METRIC, |it| it.u32(metric).bytes(&[1, quantity.value_type()]).u64(bits));
    }

    /// What is still open ends at `time`.
    pub fn finish(mut self, time: u64) -> io::Result<Location> {
        while !self.open.is_empty() {
            self.leave(time);
        }
        let has_marks = !self.marks.is_empty();
        if has_marks {
            self.marks_file.append(&self.marks);
        }
        self.marks_file.finish()?;
        Ok(Location { events: self.events.finish()?, has_marks, ..self.location })
    }
}
