//! One recording's trace as event files, with a [`Part`] for each process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io;
use std::ops::Range;
use std::path::Path;

use rexec_analysis::humanize::file_name;
use rexec_analysis::recording::devices::stream_name;
use rexec_analysis::recording::{Gauge, Site, Thread};
use rexec_analysis::trace::{Event, EventKind, Excerpt, Trace, Window};
use rexec_analysis::{Process, Progress, RankRecording};

use super::location::LocationWriter;
use super::mpi::{Begun, Mpi};
use super::names::{Label, Names, Quantity};
use super::part::{Location, Part};
use crate::format::Extras;

/// Regions must nest, so a stream's work that overlaps goes on further locations, up to so many.
const MAX_ROWS: usize = 256;
/// A reading is stored up to a pass of the collector's later than it was taken. So a second reader
/// goes this far ahead for them.
const LEAD_NS: u64 = 2_000_000_000;

/// What is the same for all recordings.
pub struct Plan<'a> {
    pub parts: &'a Path,
    pub excerpt: &'a Excerpt,
    /// The archive's time 0. All times below are from there.
    pub start_ns: u64,
    pub ranks: BTreeSet<u32>,
    pub extras: Extras,
}

impl Plan<'_> {
    #[inline(always)]
    fn time(&self, ns: u64) -> u64 {
        ns.saturating_sub(self.start_ns)
    }
}

struct ThreadWriter<'a> {
    out: LocationWriter,
    /// Within the excerpt.
    life: Range<u64>,
    calls: Vec<(&'a Site, Option<Begun>)>,
    /// The end of the gap that it is in.
    gap_end: Option<u64>,
    /// The excerpt's middle, until it has been passed.
    omission: Option<Range<u64>>,
    /// Those that have not been passed, and the time of its latest event.
    pauses: VecDeque<Range<u64>>,
    time: u64,
    /// The process's readings are the main thread's events, as Scalasca refuses a location of their
    /// own. They wait here, in time order, until that thread has come so far.
    held: VecDeque<(u64, Gauge, u64)>,
}

impl ThreadWriter<'_> {
    #[inline(always)]
    fn release(&mut self, until: u64, names: &mut Names) {
        while let Some((time, gauge, value)) = self.held.pop_front_if(|it| it.0 <= until) {
            self.out.metric(time, Quantity::Gauge(gauge), value, names);
        }
    }

    fn begin_gap(&mut self, gap: Range<u64>, names: &mut Names) {
        let gap = gap.start.max(self.life.start)..gap.end.min(self.life.end);
        if !gap.is_empty() && self.calls.is_empty() && self.gap_end.replace(gap.end).is_none() {
            self.release(gap.start, names);
            self.out.enter(gap.start, Label::Gap, names);
        }
    }

    fn end_gap_before(&mut self, time: u64, names: &mut Names) {
        if let Some(end) = self.gap_end.take_if(|end| *end <= time) {
            self.release(end, names);
            self.out.leave(end);
        }
    }

    /// Writes what comes before an event at `time`.
    #[inline(always)]
    fn advance(&mut self, time: u64, names: &mut Names) {
        if self.calls.is_empty() {
            self.end_gap_before(time, names);
            if let Some(middle) = self.omission.take_if(|middle| middle.end <= time) {
                self.begin_gap(middle, names);
                self.end_gap_before(time, names);
            }
        }
        while let Some(pause) = self.pauses.pop_front_if(|it| it.end <= time) {
            self.add_pause(pause, names);
        }
        self.time = time;
        self.release(time, names);
    }

    /// A call that began before a pause is recorded whole, so its time is not the pause's.
    fn add_pause(&mut self, pause: Range<u64>, names: &mut Names) {
        let span = pause.start.max(self.time)..pause.end.min(self.life.end);
        if !span.is_empty() && self.calls.last().is_none_or(|it| !it.0.category.is_call()) {
            self.release(span.start, names);
            self.out.enter(span.start, Label::Pause, names);
            self.release(span.end, names);
            self.out.leave(span.end);
        }
    }
}

struct ProcessWriter<'a> {
    plan: &'a Plan<'a>,
    recording: &'a RankRecording,
    process: &'a Process,
    names: Names<'a>,
    mpi: Mpi<'a>,
    /// By their numbers. Those that are left out are missing from the end, or `None`.
    threads: Vec<Option<ThreadWriter<'a>>>,
    /// The rows of each stream.
    streams: BTreeMap<u32, Vec<LocationWriter>>,
}

impl<'a> ProcessWriter<'a> {
    fn new(plan: &'a Plan, recording: &'a RankRecording, process: &'a Process) -> Self {
        let program = file_name(process.metadata("Executable").unwrap_or("program"));
        let mut names = Names::new(recording, program);
        // As in the profiles, idle threads of libraries and tiny helpers are left out.
        let count = process.profiled_threads.max(usize::from(process.number == 0));
        let start = |thread: &Thread| {
            let bounds = &plan.excerpt.bounds;
            let [first, last] =
                [thread.started, thread.until].map(|it| recording.timebase.wall_ns(it));
            if thread.number > 0 && (last < bounds.start || first >= bounds.end) {
                return None;
            }
            let [first, last] =
                [first, last].map(|it| plan.time(it.clamp(bounds.start, bounds.end)));
            let stem = format!("{}.{}.{}", process.rank, process.number, thread.number);
            let name = format!("thread {}: {}", thread.number, recording.thread_name(thread));
            let mut out = LocationWriter::new(plan.parts, [stem, name], first, plan.extras.samples);
            out.enter(first, Label::Program, &mut names);
            let middle = plan.excerpt.left_out.as_ref();
            Some(ThreadWriter {
                out,
                life: first..last,
                calls: Vec::new(),
                gap_end: None,
                omission: middle.map(|it| plan.time(it.start)..plan.time(it.end)),
                pauses: recording
                    .pauses_ns(thread)
                    .iter()
                    .map(|it| plan.time(it.start)..plan.time(it.end))
                    .collect(),
                time: first,
                held: VecDeque::new(),
            })
        };
        let threads = process.threads.iter().take(count).map(start).collect();
        let mpi = Mpi::new(recording, process, &plan.ranks);
        Self { plan, recording, process, names, mpi, threads, streams: BTreeMap::new() }
    }

    #[inline(always)]
    fn add(&mut self, number: usize, time: u64, kind: &EventKind) {
        let Some(Some(thread)) = self.threads.get_mut(number) else { return };
        let names = &mut self.names;
        thread.advance(time, names);
        match *kind {
            EventKind::Enter { site } => {
                thread.out.enter(time, Label::Site(site), names);
                thread.calls.push((self.recording.site(site), None));
            }
            EventKind::Leave { outcome, .. } => {
                let Some((_, begun)) = thread.calls.pop() else { return };
                if let Some(begun) = begun {
                    self.mpi.end_collective(time, begun, outcome, &mut thread.out);
                }
                thread.out.leave(time);
            }
            EventKind::Gap { until, .. } => thread.begin_gap(time..self.plan.time(until), names),
            EventKind::Counter { name, value } => {
                thread.out.metric(time, Quantity::Counter(name), value.to_bits(), names)
            }
            EventKind::Sample { frame, .. } => {
                let is_in_call = thread.calls.last().is_some_and(|it| it.0.category.is_call());
                thread.out.sample(time, (!is_in_call).then_some(frame), names)
            }
            _ => {
                let Some((site, begun)) = thread.calls.last_mut() else { return };
                if let Some(new) = self.mpi.add(time, kind, site, &mut thread.out) {
                    *begun = Some(new);
                }
            }
        }
    }

    fn add_reading(&mut self, time: u64, gauge: Gauge, value: u64) {
        let Some(Some(main)) = self.threads.first_mut() else { return };
        main.held.insert(main.held.partition_point(|it| it.0 <= time), (time, gauge, value));
    }

    fn add_work(&mut self, start: u64, kind: &EventKind) {
        let EventKind::Work { stream: index, work, detail, ns, .. } = *kind else { return };
        let Self { plan: &Plan { parts, extras, .. }, process, .. } = *self;
        let stream = process.gpu.streams.get(index as usize);
        let Some(stream) = stream.filter(|_| extras.gpu && !self.threads.is_empty()) else {
            return;
        };
        let rows = self.streams.entry(index).or_default();
        let free = rows.iter().position(|row| row.time() <= start);
        let row = free.unwrap_or(rows.len().min(MAX_ROWS - 1));
        if row == rows.len() {
            let stem = format!("{}.{}.{index}-{row}", process.rank, process.number);
            let further = if row > 0 { format!(", row {}", row + 1) } else { String::new() };
            let name = stream_name(stream) + &further;
            rows.push(LocationWriter::new(parts, [stem, name], start, extras.samples));
        }
        let name = if work.is_named() { detail as u32 } else { 0 };
        rows[row].enter(start, Label::Work(stream.platform(), work, name), &mut self.names);
        rows[row].leave(start.saturating_add(ns));
    }

    fn finish(mut self) -> io::Result<Part> {
        let process = self.process;
        let sampled = process.threads.iter().map(Thread::sampled).find(|it| it.count > 0);
        let mut part = Part {
            rank: process.rank,
            number: process.number,
            host: self.recording.launch.host.clone(),
            uses_mpi: process.world.is_some(),
            sample_period_ns: sampled.map_or(0, |it| it.amount / it.count),
            ..Part::default()
        };
        for mut thread in self.threads.into_iter().flatten() {
            thread.advance(u64::MAX, &mut self.names);
            part.locations.push(thread.out.finish(thread.life.end)?);
        }
        for row in self.streams.into_values().flatten() {
            part.locations.push(Location { is_stream: true, ..row.finish(0)? });
        }
        self.names.store(&mut part);
        self.mpi.store(&mut part);
        Ok(part)
    }
}

/// Also returns whether the timeline has gaps.
pub fn write(
    plan: &Plan,
    recording: &RankRecording,
    progress: Progress,
) -> io::Result<(Vec<Part>, bool)> {
    let processes = recording.processes.iter();
    let mut writers = Vec::from_iter(processes.map(|it| ProcessWriter::new(plan, recording, it)));
    let places = recording.processes.iter().enumerate();
    let places = Vec::from_iter(
        places.flat_map(|(index, it)| (0..it.threads.len()).map(move |number| (index, number))),
    );
    let mut window = Window::new(recording, plan.excerpt, progress)?;
    let (mut ahead, mut time_ahead) =
        (Trace::covering(recording, Some(plan.excerpt), progress)?, 0);
    let mut read_ahead = |until: u64, writers: &mut [ProcessWriter]| {
        while time_ahead < until {
            match ahead.next_ref() {
                Some(&Event { time, thread, kind: EventKind::Gauge { gauge, value } }) => {
                    if plan.excerpt.contains(time) {
                        writers[places[thread].0].add_reading(plan.time(time), gauge, value);
                    }
                }
                Some(Event { kind: EventKind::Work { .. }, .. }) => {}
                event => time_ahead = event.map_or(u64::MAX, |it| it.time.max(time_ahead)),
            }
        }
    };
    while let Some((&Event { time, thread, ref kind }, _)) = window.next_with_details() {
        let (process, number) = places[thread];
        match kind {
            EventKind::Gauge { .. } => {}
            EventKind::Work { .. } => writers[process].add_work(plan.time(time), kind),
            _ => {
                read_ahead(time.saturating_add(LEAD_NS), &mut writers);
                writers[process].add(number, plan.time(time), kind)
            }
        }
    }
    read_ahead(u64::MAX, &mut writers);
    let shown = writers.into_iter().filter(|writer| !writer.threads.is_empty());
    let parts = shown.inspect(|_| progress.beat()).map(ProcessWriter::finish);
    Ok((parts.collect::<io::Result<_>>()?, window.has_gaps()))
}
