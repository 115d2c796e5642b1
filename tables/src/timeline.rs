//! The rows that come from a part's timeline.

use rexec_analysis::devices::device_name;
use rexec_analysis::{Arrival, Job, MessageId, Observer, Process, RankRecording, Started};
use rexec_record::stored::schema::{Channel, Outcome, Tally, Work};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;

use crate::Table;
use crate::rows::{Sheets, row};
use crate::totals::{Label, Stack, labels};

struct Track<'a> {
    process: &'a Process,
    number: usize,
    /// When its open calls began.
    open: Vec<u64>,
    /// The time that one of its samples stands for.
    period_ns: f64,
}

pub struct Reader<'a, 's> {
    part: &'a RankRecording,
    start_ns: u64,
    tracks: Vec<Track<'a>>,
    labels: Vec<Label>,
    stacks: FxHashMap<u32, Stack>,
    work_names: FxHashMap<(Work, u32), String>,
    sheets: &'a mut Sheets<'s>,
    progress: &'a dyn Fn(),
}

impl<'a, 's> Reader<'a, 's> {
    pub fn new(
        job: &Job,
        part: &'a RankRecording,
        sheets: &'a mut Sheets<'s>,
        progress: &'a dyn Fn(),
    ) -> Self {
        let tracks_of = |process: &'a Process| {
            process.threads.iter().enumerate().map(move |(number, thread)| {
                let mut all = Tally::default();
                part.samples_of(thread.id).iter().for_each(|total| all.add(total.share));
                Track {
                    process,
                    number,
                    open: Vec::new(),
                    period_ns: all.amount as f64 / all.count.max(1) as f64,
                }
            })
        };
        let (tracks, (stacks, work_names)) =
            (part.processes.iter().flat_map(tracks_of).collect(), Default::default());
        Self {
            part,
            start_ns: job.span_ns.start,
            tracks,
            labels: labels(part),
            stacks,
            work_names,
            sheets,
            progress,
        }
    }

    fn ns(&self, tick: u64) -> u64 {
        self.part.timebase.wall_ns(tick).saturating_sub(self.start_ns)
    }

    fn add_message(
        &mut self,
        thread: usize,
        direction: &str,
        time: u64,
        channel: Channel,
        bytes: u64,
        id: Option<MessageId>,
    ) {
        let (Track { process, number, .. }, ns) = (&self.tracks[thread], self.ns(time));
        let (peer, id) = (Some(channel.peer).filter(|peer| *peer >= 0), id.map(|id| id.0));
        row!(
            self.sheets,
            Messages,
            process,
            *number,
            direction,
            ns,
            peer,
            channel.tag,
            channel.communicator,
            bytes,
            id
        );
    }
}

impl Observer for Reader<'_, '_> {
    fn begin(&mut self, thread: usize, time: u64, _: u32, _: &[MessageId]) {
        let ns = self.ns(time);
        self.tracks[thread].open.push(ns);
    }

    fn end(&mut self, thread: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]) {
        let (mut calls, mut sent, mut received) = (1, 0u64, 0u64);
        for detail in details {
            match *detail {
                Event::Polls { count, .. } => calls = count,
                Event::Send { bytes, .. } => sent = sent.saturating_add(bytes),
                Event::Receive { bytes, .. } => received = received.saturating_add(bytes),
                _ => {}
            }
        }
        let (end, Label { name, category, site }) = (self.ns(time), &self.labels[site as usize]);
        let Track { process, number, open, .. } = &mut self.tracks[thread];
        let start = open.pop().unwrap_or(end);
        let duration = end.saturating_sub(start);
        row!(
            self.sheets,
            Calls,
            process,
            *number,
            open.len(),
            &**name,
            *category,
            site.as_deref(),
            start,
            duration,
            calls,
            outcome.name(),
            sent,
            received
        );
    }

    fn started(&mut self, thread: usize, _: u64, operation: Started) {
        if let Started::Send { id, time, channel, bytes } = operation {
            self.add_message(thread, "send", time, channel, bytes, id);
        }
    }

    fn arrival(
        &mut self,
        Arrival { thread, time, channel, bytes, .. }: Arrival,
        id: Option<MessageId>,
    ) {
        self.add_message(thread, "receive", time, channel, bytes, id);
    }

    fn aside(&mut self, thread: usize, time: u64, event: Event) {
        let (&Track { process, number, period_ns, .. }, start, part) =
            (&self.tracks[thread], self.ns(time), self.part);
        match event {
            Event::Sample { frame, periods } if self.sheets.wants(Table::Samples) => {
                let it = self.stacks.entry(frame).or_insert_with(|| Stack::of(part, frame));
                let ns = (periods as f64 * period_ns).round() as u64;
                row!(
                    self.sheets,
                    Samples,
                    process,
                    number,
                    start,
                    periods,
                    ns,
                    &*it.function,
                    it.file.as_deref(),
                    it.line,
                    &*it.whole
                );
            }
            Event::Work { stream, work, detail, ns, .. } if self.sheets.wants(Table::Kernels) => {
                let Some(stream) = process.streams().get(stream as usize) else { return };
                let (name, bytes) =
                    if work.is_named() { (detail as u32, None) } else { (0, Some(detail)) };
                let name = self
                    .work_names
                    .entry((work, name))
                    .or_insert_with(|| part.work_name(work, name).into());
                let device = device_name(stream.platform(), stream.device);
                let kind = match work {
                    Work::Kernel => "kernel",
                    Work::Range => "range",
                    _ => "transfer",
                };
                row!(
                    self.sheets,
                    Kernels,
                    process,
                    &*device,
                    stream.number,
                    kind,
                    &**name,
                    start,
                    ns,
                    bytes
                );
            }
            _ => {}
        }
    }

    fn lost(&mut self, _: usize, _: u64, _: u64) {}

    fn gap(&mut self, _: u64, _: u64) {}

    fn block_done(&mut self) {
        (self.progress)();
    }
}
