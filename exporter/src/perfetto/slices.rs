//! One recording's calls as slices, on a packet sequence for each thread.

use std::io::{self, Write};

use rexec_analysis::recording::{Action, Blocker, Category, Outcome};
use rexec_analysis::trace::{Event, EventKind, Excerpt, Message, Window, outcome_name};
use rexec_analysis::{Process, Progress, RankRecording};
use rustc_hash::FxHashMap;

use super::arguments::{Arguments, KEYS, Key, Value};
use super::devices::{Streams, flow_id};
use super::gauges::Gauges;
use super::labels::{CATEGORIES, Label};
use super::output::Output;
use super::sampled::Sampled;
use super::schema::*;
use super::stacks::Sample;
use super::stretches::Stretches;
use super::wire::Wire;

/// Perfetto drops a slice that is more than 255 deep, and then ends the wrong ones.
const MAX_DEPTH: usize = 240;
/// A recording's sampled slices are on the sequence that has its first thread's id with this bit.
const SAMPLED_SEQUENCE_BIT: u32 = 1 << 31;

/// What the trace calls a thread and its process.
#[derive(Clone, Copy, Default)]
pub struct Owner {
    pub process_uuid: u64,
    pub pid: u32,
    pub tid: u32,
}

/// The tracks that a thread's samples may get. Each is described only if it has any slice.
#[derive(Clone, Default)]
pub struct SampledTracks {
    pub stacks: Option<TrackDescriptor>,
    pub overview: Option<[TrackDescriptor; 2]>,
}

/// A thread's track and its sequence, which share an id.
#[derive(Clone, Default)]
pub struct Track {
    id: u32,
    pub owner: Owner,
    sampled: SampledTracks,
    /// Of the last packet, which the next one's is a step from.
    time: u64,
    /// By the ids of the names that it has interned: their categories.
    interned: FxHashMap<u64, u64>,
    /// The start of each open call.
    open: Vec<u64>,
    /// The site of the innermost, if its slice has not been begun yet. That packet has to list the
    /// arrows that start in the call, which the next events tell.
    unwritten: Option<u32>,
    /// The ids of those arrows.
    flows: Vec<u64>,
}

impl Track {
    /// Starts the sequence, whose events then need name neither their track nor their clock.
    pub fn start(id: u32, owner: Owner, sampled: SampledTracks, output: &mut Output) -> Self {
        let named = |(iid, name): (u64, &&str)| InternedName { iid, name: (*name).into() };
        output.push(&TracePacket {
            trace_packet_defaults: Some(Box::new(TracePacketDefaults {
                track_event_defaults: TrackEventDefaults { track_uuid: id.into() },
                timestamp_clock_id: SEQUENCE_CLOCK,
            })),
            interned_data: Some(Box::new(InternedData {
                event_categories: (1..).zip(&*CATEGORIES).map(named).collect(),
                debug_annotation_names: (1..).zip(KEYS).map(named).collect(),
                ..Default::default()
            })),
            ..TracePacket::first_on(id, &[BOOTTIME_CLOCK, SEQUENCE_CLOCK])
        });
        Self { id, owner, sampled, ..Self::default() }
    }

    #[inline(always)]
    fn write_time(&mut self, ns: u64, packet: &mut Wire) {
        if let Some(step) = ns.checked_sub(self.time) {
            packet.number(field::packet::TIMESTAMP, step);
            self.time = ns;
        } else {
            // Steps cannot be negative, so an event that comes late names the trace's own clock.
            packet.number(field::packet::TIMESTAMP, ns);
            packet.number(field::packet::TIMESTAMP_CLOCK_ID, BOOTTIME_CLOCK.into());
        }
    }

    /// Returns the id of the label's category.
    #[inline(always)]
    fn intern(&mut self, label: Label, recording: &RankRecording, packet: &mut Wire) -> u64 {
        if let Some(category) = self.interned.get(&label.iid()) {
            return *category;
        }
        label.intern(recording, packet);
        *self.interned.entry(label.iid()).or_insert(label.category(recording))
    }
}

struct Slices<'a> {
    recording: &'a RankRecording,
    samples: Vec<Sample>,
    gauges: Gauges,
    streams: Streams,
    /// By thread, like the next.
    processes: Vec<&'a Process>,
    tracks: Vec<Track>,
    stretches: Vec<Stretches>,
    /// The trace's time 0.
    start_ns: u64,
    output: Output<'a>,
}

/// Writes a recording's slices and counters. `tracks` are by thread. Returns its samples, which go
/// on a sequence that all recordings share, and whether its timeline has gaps.
pub fn write(
    recording: &RankRecording,
    tracks: Vec<Track>,
    start_ns: u64,
    excerpt: &Excerpt,
    file: &mut dyn Write,
    progress: Progress,
) -> io::Result<(Vec<Sample>, bool)> {
    let mut slices = Slices {
        recording,
        samples: Vec::new(),
        gauges: Gauges::default(),
        streams: Streams::default(),
        processes: recording.threads_with_processes().map(|(process, _)| process).collect(),
        tracks,
        stretches: recording.threads().map(Stretches::of).collect(),
        start_ns,
        output: Output::new(file),
    };
    let mut window = Window::new(recording, excerpt, progress)?;
    while let Some((event, details)) = window.next_with_details() {
        slices.add(event, details);
    }
    for (main, (process, _)) in
        recording.threads_with_processes().enumerate().filter(|it| it.1.1.number == 0)
    {
        if excerpt.bounds.contains(&recording.timebase.wall_ns(process.ended)) {
            slices.write_death(process, main);
        }
        if let Some(middle) = &excerpt.left_out {
            slices.mark(main, middle.start, Label::OmissionStart);
            slices.mark(main, middle.end, Label::OmissionEnd);
        }
        progress.beat();
    }
    slices.write_sampled(excerpt, progress);
    slices.output.finish().map(|()| (slices.samples, window.has_gaps()))
}

impl Slices<'_> {
    #[inline(always)]
    fn add(&mut self, &Event { time, thread, ref kind }: &Event, details: &[EventKind]) {
        let (ns, track) = (time.saturating_sub(self.start_ns), &mut self.tracks[thread]);
        let Owner { process_uuid, pid, tid } = track.owner;
        match *kind {
            EventKind::Enter { site } => {
                self.begin_slice(thread);
                if self.recording.site(site).category.is_call() {
                    self.stretches[thread].enter(site, ns, self.tracks[thread].open.len());
                }
                self.tracks[thread].open.push(ns);
                self.tracks[thread].unwritten = Some(site);
            }
            EventKind::Leave { site, outcome, .. } => {
                self.end_slice(thread, ns, site, outcome, details);
                self.stretches[thread].leave(ns, self.tracks[thread].open.len(), details)
            }
            EventKind::Send(Message { id: Some(id), .. }) if track.unwritten.is_some() => {
                track.flows.push(id.0)
            }
            EventKind::Launch { launch } if track.unwritten.is_some() => {
                track.flows.push(flow_id(process_uuid, launch))
            }
            EventKind::CancelSend { .. } => track.flows.clear(),
            EventKind::Recv(message) => self.write_arrival(thread, ns, message),
            EventKind::Lost { records } => {
                self.begin_slice(thread);
                let count = |event: &mut Wire| Arguments(event).number(Key::records, records);
                self.write(thread, ns, INSTANT, Some(Label::Lost), count);
            }
            EventKind::Gap { until, .. } if self.is_main(thread) => {
                self.mark(thread, time, Label::GapStart);
                self.mark(thread, until, Label::GapEnd);
            }
            EventKind::Sample { frame, periods } => {
                let period_ns = self.stretches[thread].period_ns;
                self.stretches[thread].add(ns, Some(frame), periods.saturating_mul(period_ns));
                self.samples.push(Sample { pid, tid, ns, frame, periods, period_ns })
            }
            EventKind::Blocked { frame, blocker, ns: length } => {
                // The stack of these is that of a later sample.
                let is_guess = matches!(blocker, Blocker::Unknown | Blocker::Paging);
                self.stretches[thread].add(ns, (!is_guess).then_some(frame), length)
            }
            EventKind::Gauge { gauge, value } => {
                self.gauges.write(process_uuid, gauge, ns, value, &mut self.output)
            }
            EventKind::Counter { name, value } => {
                let counter = (name, self.recording.name(name));
                self.gauges.count(process_uuid, counter, ns, value, &mut self.output)
            }
            EventKind::Work { .. } => self.write_work(thread, ns, kind),
            // Other details become arguments when their call ends.
            _ => {}
        }
    }

    fn write_sampled(&mut self, excerpt: &Excerpt, progress: Progress) {
        let Some(first) = self.tracks.first() else { return };
        let mut sampled = Sampled::new(self.recording, first.id | SAMPLED_SEQUENCE_BIT);
        let ns = |tick| {
            let time = self.recording.timebase.wall_ns(tick);
            time.clamp(excerpt.bounds.start, excerpt.bounds.end).saturating_sub(self.start_ns)
        };
        let threads = self.recording.threads().zip(std::mem::take(&mut self.stretches));
        for ((thread, stretches), track) in threads.zip(&mut self.tracks) {
            let SampledTracks { stacks, overview } = std::mem::take(&mut track.sampled);
            let stretches = stretches.finish(ns(thread.started)..ns(thread.until));
            stacks
                .into_iter()
                .for_each(|it| sampled.write_stacks(it, &stretches, &mut self.output));
            overview
                .into_iter()
                .for_each(|it| sampled.write_overview(it, &stretches, &mut self.output));
            progress.beat();
        }
    }

    fn is_main(&self, thread: usize) -> bool {
        thread == 0 || !std::ptr::eq(self.processes[thread - 1], self.processes[thread])
    }

    /// Whether the thread's innermost call gets a slice.
    #[inline(always)]
    fn is_shown(&self, thread: usize, site: u32) -> bool {
        self.tracks[thread].open.len() <= MAX_DEPTH || self.recording.site(site).category.is_call()
    }

    /// Begins the slice of the thread's innermost call, unless that has been done.
    #[inline(always)]
    fn begin_slice(&mut self, thread: usize) {
        let Some(site) = self.tracks[thread].unwritten.take() else { return };
        let mut flows = std::mem::take(&mut self.tracks[thread].flows);
        if let Some(&ns) = self.tracks[thread].open.last().filter(|_| self.is_shown(thread, site)) {
            let (label, is_call) =
                (Label::Site(site), self.recording.site(site).category.is_call());
            self.write(
                thread,
                ns,
                SLICE_BEGIN,
                Some(label),
                #[inline(always)]
                |event| {
                    if is_call {
                        Arguments(event).add(Key::site, Value::InternedText(label.iid()));
                    }
                    flows.iter().for_each(|id| event.fixed(field::event::FLOW_IDS, *id));
                },
            );
        }
        flows.clear();
        self.tracks[thread].flows = flows;
    }

    fn end_slice(
        &mut self,
        thread: usize,
        ns: u64,
        site: u32,
        outcome: Option<Outcome>,
        details: &[EventKind],
    ) {
        self.begin_slice(thread);
        if self.is_shown(thread, site) {
            let (recording, site) = (self.recording, self.recording.site(site));
            self.write(thread, ns, SLICE_END, None, |event| {
                if !details.is_empty() {
                    Arguments(event).of_call(recording, details);
                }
                // `exit` is as good a way to leave `main` as returning.
                if !matches!(outcome, Some(Outcome::Returned | Outcome::Empty))
                    && site.category != Category::Main
                    && site.action != Action::Idle
                {
                    Arguments(event).add(Key::outcome, Value::Text(outcome_name(outcome)));
                }
            });
        }
        self.tracks[thread].open.pop();
    }

    /// An arrow joins the starts of slices, and a receive often starts before its send. So the
    /// arrow ends on an instant, just before the receive does.
    fn write_arrival(
        &mut self,
        thread: usize,
        ns: u64,
        Message { id, channel, bytes, .. }: Message,
    ) {
        self.begin_slice(thread);
        let ns = ns.saturating_sub(1).max(*self.tracks[thread].open.last().unwrap_or(&ns));
        self.write(thread, ns, INSTANT, Some(Label::Message), |event| {
            if let Some(id) = id {
                event.fixed(field::event::TERMINATING_FLOW_IDS, id.0);
            }
            Arguments(event).message(channel, Some(bytes));
        });
    }

    /// An instant with no arguments, at a time since the epoch.
    fn mark(&mut self, thread: usize, time: u64, label: Label) {
        self.write(thread, time.saturating_sub(self.start_ns), INSTANT, Some(label), |_| {});
    }

    /// If the process did not exit. `main` is the index of its first thread.
    fn write_death(&mut self, process: &Process, main: usize) {
        let Some(how) = process.death() else { return };
        let crash = process.crash.map(|crash| crash.context.thread);
        let number = process.threads.iter().position(|it| Some(it.id) == crash).unwrap_or(0);
        let label = if crash.is_some() { Label::Crash } else { Label::Killed };
        let stack =
            Vec::from_iter(self.recording.crash_stack(process).iter().map(ToString::to_string));
        let time = self.recording.timebase.wall_ns(process.threads[number].until);
        self.write(main + number, time.saturating_sub(self.start_ns), INSTANT, Some(label), |it| {
            Arguments(it).add(Key::how, Value::Text(&how));
            if !stack.is_empty() {
                Arguments(it).add(Key::stack, Value::Text(&stack.join("\n")));
            }
        });
    }

    /// It goes on its stream's track, by way of the sequence of the thread that reported it.
    fn write_work(&mut self, thread: usize, start: u64, kind: &EventKind) {
        let EventKind::Work { stream: index, work, detail, ns, launch } = *kind else { return };
        let Some(stream) = self.processes[thread].gpu.streams.get(index as usize) else { return };
        let (process, end) = (self.tracks[thread].owner.process_uuid, start.saturating_add(ns));
        let track = self.streams.track(process, (index, stream), [start, end], &mut self.output);
        let label = Label::Work(work, if work.is_named() { detail as u32 } else { 0 });
        self.write(thread, start, SLICE_BEGIN, Some(label), |event| {
            event.number(field::event::TRACK_UUID, track);
            if launch != 0 {
                event.fixed(field::event::FLOW_IDS, flow_id(process, launch));
            }
            if !work.is_named() {
                Arguments(event).number(Key::bytes, detail);
            }
        });
        self.write(thread, end, SLICE_END, None, |it| it.number(field::event::TRACK_UUID, track));
    }

    /// `fill` adds to the event's fields.
    #[inline(always)]
    fn write(
        &mut self,
        thread: usize,
        ns: u64,
        kind: u32,
        label: Option<Label>,
        fill: impl FnOnce(&mut Wire),
    ) {
        let (track, recording) = (&mut self.tracks[thread], self.recording);
        self.output.push_fields(
            #[inline(always)]
            |packet| {
                track.write_time(ns, packet);
                let ids = label.map(|label| (label.iid(), track.intern(label, recording, packet)));
                packet.nested(
                    field::packet::TRACK_EVENT,
                    #[inline(always)]
                    |event| {
                        event.number(field::event::TYPE, kind.into());
                        if let Some((name, category)) = ids {
                            let category = (field::event::CATEGORY_IIDS, category);
                            event.numbers((field::event::NAME_IID, name), category);
                        }
                        fill(event);
                    },
                );
                let sequence = (field::packet::TRUSTED_PACKET_SEQUENCE_ID, track.id.into());
                packet.numbers(sequence, (field::packet::SEQUENCE_FLAGS, NEEDS_STATE.into()));
            },
        );
    }
}
