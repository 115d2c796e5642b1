//! One part's calls as slices, on a packet sequence for each thread.

use std::ops::Range;

use rexec_analysis::{Arrival, Excerpt, MessageId, Observer, Process, RankRecording};
use rexec_record::stored::schema::{Category, Outcome, Work};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;

use super::arguments::{Arguments, KEYS, Key, Value};
use super::devices::{Streams, flow_id};
use super::gauges::Gauges;
use super::output::Output;
use super::schema::*;
use super::stacks::Sample;
use super::wire::Wire;

/// A category's interned id is its place here, plus one.
const CATEGORIES: [&str; 17] = [
    "thread", "pthread", "mpi", "message", "rexec", "io", "fabric", "cuda", "hip", "opencl",
    "nccl", "range", "kernel", "transfer", "function", "python", "openmp",
];

/// Perfetto drops a slice that is more than 255 deep, and then ends the wrong ones.
const MAX_DEPTH: usize = 240;

/// What a slice is called.
#[derive(Clone, Copy)]
enum Label {
    Message,
    Lost,
    GapStart,
    GapEnd,
    OmissionStart,
    OmissionEnd,
    Crash,
    Killed,
    Site(u32),
    /// With its name, or 0.
    Work(Work, u32),
}

/// What the trace calls a thread and its process.
#[derive(Clone, Copy)]
pub struct Owner {
    pub process_uuid: u64,
    pub pid: u32,
    pub tid: u32,
}

/// A thread's track and its sequence, which share an id.
#[derive(Clone)]
pub struct Track {
    id: u32,
    pub owner: Owner,
    /// Of the last packet, which the next one's is a step from.
    time: u64,
    /// By the ids of the names that it has interned: their categories.
    interned: FxHashMap<u64, u64>,
    /// The flows that its next slice starts.
    launches: Vec<u64>,
    /// For each open call, whether it has a slice.
    open: Vec<bool>,
}

impl Track {
    /// Starts the sequence, whose events then need name neither their track nor their clock.
    pub fn start(id: u32, owner: Owner, output: &mut Output) -> Self {
        let interned = |names: &[&str]| {
            (1..).zip(names).map(|(iid, name)| InternedName { iid, name: (*name).into() }).collect()
        };
        let clock =
            |clock_id| Clock { clock_id, timestamp: 0, is_incremental: clock_id == SEQUENCE_CLOCK };
        output.push(&TracePacket {
            trusted_packet_sequence_id: id,
            sequence_flags: STATE_CLEARED,
            clock_snapshot: Some(Box::new(ClockSnapshot {
                clocks: vec![clock(BOOTTIME_CLOCK), clock(SEQUENCE_CLOCK)],
            })),
            trace_packet_defaults: Some(Box::new(TracePacketDefaults {
                track_event_defaults: TrackEventDefaults { track_uuid: id.into() },
                timestamp_clock_id: SEQUENCE_CLOCK,
            })),
            interned_data: Some(Box::new(InternedData {
                event_categories: interned(&CATEGORIES),
                debug_annotation_names: interned(KEYS),
                ..Default::default()
            })),
            ..Default::default()
        });
        Self {
            id,
            owner,
            time: 0,
            interned: FxHashMap::default(),
            launches: Vec::new(),
            open: Vec::new(),
        }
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
    fn intern(&mut self, label: Label, part: &RankRecording, packet: &mut Wire) -> u64 {
        if let Some(category) = self.interned.get(&label.iid()) {
            return *category;
        }
        label.intern(part, packet);
        *self.interned.entry(label.iid()).or_insert(label.category(part))
    }
}

pub struct Slices<'a, 'j, 'o> {
    part: &'j RankRecording,
    samples: Vec<Sample>,
    gauges: Gauges,
    streams: Streams,
    /// By thread.
    processes: Vec<&'j Process>,
    tracks: Vec<Track>,
    /// The trace's time 0.
    start_ns: u64,
    output: &'a mut Output<'o>,
    progress: &'a dyn Fn(),
}

impl<'a, 'j, 'o> Slices<'a, 'j, 'o> {
    pub fn new(
        part: &'j RankRecording,
        tracks: Vec<Track>,
        start_ns: u64,
        output: &'a mut Output<'o>,
        progress: &'a dyn Fn(),
    ) -> Self {
        let processes = part.processes.iter().flat_map(|it| it.threads.iter().map(move |_| it));
        let (processes, (gauges, streams)) = (processes.collect(), Default::default());
        Self {
            part,
            samples: Vec::new(),
            gauges,
            streams,
            processes,
            tracks,
            start_ns,
            output,
            progress,
        }
    }

    /// Writes each process's death if it did not exit, and where the trace leaves it out. The
    /// samples are for a sequence that all parts share.
    pub fn finish(mut self, Excerpt { bounds, left_out }: &Excerpt) -> Vec<Sample> {
        let (part, start_ns, mut main_thread) = (self.part, self.start_ns, 0);
        let wall_ns = |tick| part.timebase.wall_ns(tick);
        for process in &part.processes {
            if bounds.contains(&wall_ns(process.stored.ended)) {
                self.write_death(process, main_thread);
            }
            if let Some(Range { start, end }) = *left_out {
                for (ns, label) in [(start, Label::OmissionStart), (end, Label::OmissionEnd)] {
                    let ns = ns.saturating_sub(start_ns);
                    self.write(main_thread, ns, INSTANT, Some(label), |_| {});
                }
            }
            main_thread += process.threads.len();
            (self.progress)();
        }
        self.samples
    }

    fn write_death(&mut self, process: &Process, main_thread: usize) {
        let Some(how) = process.death() else { return };
        let crash = process.stored.crash.map(|crash| crash.context.thread);
        let place = process.threads.iter().position(|thread| Some(thread.id) == crash).unwrap_or(0);
        let label = if crash.is_some() { Label::Crash } else { Label::Killed };
        let stack = self.part.crash_stack(process);
        let stack: Vec<_> = stack.iter().map(ToString::to_string).collect();
        let ns = self.ns(process.threads[place].until);
        self.write(main_thread + place, ns, INSTANT, Some(label), |event| {
            let mut arguments = Arguments(event);
            arguments.add(Key::how, Value::Text(&how));
            if !stack.is_empty() {
                arguments.add(Key::stack, Value::Text(&stack.join("\n")));
            }
        });
    }

    /// It goes on its stream's track, by way of the sequence of the thread that told of it.
    fn write_work(&mut self, thread: usize, start: u64, event: Event) -> Option<()> {
        let Event::Work { stream: place, work, detail, ns, launch } = event else { return None };
        let stream = self.processes[thread].streams().get(place as usize)?;
        let (process, end) = (self.tracks[thread].owner.process_uuid, start.saturating_add(ns));
        let track = self.streams.track(process, (place, stream), [start, end], self.output);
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
        self.write(thread, end, SLICE_END, None, |event| {
            event.number(field::event::TRACK_UUID, track)
        });
        Some(())
    }

    fn ns(&self, tick: u64) -> u64 {
        self.part.timebase.wall_ns(tick).saturating_sub(self.start_ns)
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
        let (track, part) = (&mut self.tracks[thread], self.part);
        self.output.push_fields(
            #[inline(always)]
            |packet| {
                track.write_time(ns, packet);
                let ids = label.map(|label| (label.iid(), track.intern(label, part, packet)));
                packet.nested(
                    field::packet::TRACK_EVENT,
                    #[inline(always)]
                    |event| {
                        event.number(field::event::TYPE, kind.into());
                        if let Some((name, category)) = ids {
                            event.number(field::event::NAME_IID, name);
                            event.number(field::event::CATEGORY_IIDS, category);
                        }
                        fill(event);
                    },
                );
                packet.number(field::packet::TRUSTED_PACKET_SEQUENCE_ID, track.id.into());
                packet.number(field::packet::SEQUENCE_FLAGS, NEEDS_STATE.into());
            },
        );
    }
}

impl Label {
    fn iid(self) -> u64 {
        match self {
            Self::Message => 1,
            Self::Lost => 2,
            Self::GapStart => 3,
            Self::GapEnd => 4,
            Self::Crash => 5,
            Self::Killed => 6,
            Self::OmissionStart => 7,
            Self::OmissionEnd => 8,
            Self::Work(Work::Kernel, name) => 17 + 4 * u64::from(name),
            Self::Work(Work::Range, name) => 19 + 4 * u64::from(name),
            Self::Work(transfer, _) => 8 + transfer as u64,
            Self::Site(site) => 16 + 2 * u64::from(site),
        }
    }

    fn name(self, part: &RankRecording) -> String {
        match self {
            Self::Message => "message".into(),
            Self::Lost => "records lost".into(),
            Self::GapStart => "timeline gap starts".into(),
            Self::GapEnd => "timeline gap ends".into(),
            Self::OmissionStart => "left out from here".into(),
            Self::OmissionEnd => "left out up to here".into(),
            Self::Crash => "crash".into(),
            Self::Killed => "killed".into(),
            Self::Site(site) => part.site_name(site),
            Self::Work(work, name) => part.work_name(work, name).into(),
        }
    }

    /// What a sequence has to be told before its first use.
    #[cold]
    fn intern(self, part: &RankRecording, packet: &mut Wire) {
        let named = |name| InternedName { iid: self.iid(), name };
        let place = self.call_site(part).map(|site| part.call_site(site).to_string());
        let interned = InternedData {
            event_names: vec![named(self.name(part))],
            debug_annotation_string_values: Vec::from_iter(place.map(named)),
            ..Default::default()
        };
        packet.message(field::packet::INTERNED_DATA, &interned);
    }

    /// The site, if it is a call's.
    fn call_site(self, part: &RankRecording) -> Option<u32> {
        let Self::Site(site) = self else { return None };
        part.checkpoint.sites[site as usize].category().is_call().then_some(site)
    }

    fn category(self, part: &RankRecording) -> u64 {
        let name = match self {
            Self::Site(site) => part.checkpoint.sites[site as usize].category().name(),
            Self::Work(Work::Range, _) => "range",
            Self::Work(Work::Kernel, _) => "kernel",
            Self::Work(..) => "transfer",
            Self::Message => "message",
            _ => "rexec",
        };
        (1..).zip(CATEGORIES).find(|(_, it)| *it == name).map_or(0, |(id, _)| id)
    }
}

impl Observer for Slices<'_, '_, '_> {
    fn begin(&mut self, thread: usize, time: u64, site: u32, sends: &[MessageId]) {
        let label = Label::Site(site);
        let is_call = label.call_site(self.part).is_some();
        let open = &mut self.tracks[thread].open;
        let is_shown = open.len() < MAX_DEPTH || is_call;
        open.push(is_shown);
        if !is_shown {
            return;
        }
        let launches = std::mem::take(&mut self.tracks[thread].launches);
        self.write(thread, self.ns(time), SLICE_BEGIN, Some(label), |event| {
            if is_call {
                Arguments(event).add(Key::site, Value::InternedText(label.iid()));
            }
            for id in sends.iter().map(|id| id.0).chain(launches) {
                event.fixed(field::event::FLOW_IDS, id);
            }
        });
    }

    fn end(&mut self, thread: usize, time: u64, site: u32, outcome: Outcome, details: &[Event]) {
        if self.tracks[thread].open.pop() == Some(false) {
            return;
        }
        let (part, site) = (self.part, &self.part.checkpoint.sites[site as usize]);
        self.write(thread, self.ns(time), SLICE_END, None, |event| {
            let mut arguments = Arguments(event);
            if !details.is_empty() {
                arguments.of_call(part, details);
            }
            // `exit` is as good a way to leave `main` as returning.
            if !matches!(outcome, Outcome::Returned | Outcome::Empty)
                && site.category() != Category::Main
                && !site.is_idling()
            {
                arguments.add(Key::outcome, Value::Text(outcome.name()));
            }
        });
    }

    /// An arrow joins the starts of slices, and a receive often starts before its send. So the
    /// arrow ends on an instant, just before the receive does.
    fn arrival(&mut self, arrival: Arrival, id: Option<MessageId>) {
        let ns = self.ns(arrival.time).saturating_sub(1).max(self.ns(arrival.call_start));
        self.write(arrival.thread, ns, INSTANT, Some(Label::Message), |event| {
            id.inspect(|id| event.fixed(field::event::TERMINATING_FLOW_IDS, id.0));
            Arguments(event).message(arrival.channel, Some(arrival.bytes));
        });
    }

    fn lost(&mut self, thread: usize, time: u64, records: u64) {
        let count = |event: &mut Wire| Arguments(event).number(Key::records, records);
        self.write(thread, self.ns(time), INSTANT, Some(Label::Lost), count);
    }

    fn gap(&mut self, from: u64, to: u64) {
        let mut main_thread = 0;
        for process in &self.part.processes {
            for (time, label) in [(from, Label::GapStart), (to, Label::GapEnd)] {
                self.write(main_thread, self.ns(time), INSTANT, Some(label), |_| {});
            }
            main_thread += process.threads.len();
        }
    }

    fn aside(&mut self, thread: usize, time: u64, event: Event) {
        let (Owner { process_uuid, pid, tid }, ns) = (self.tracks[thread].owner, self.ns(time));
        match event {
            Event::Sample { frame, periods } => {
                self.samples.push(Sample { pid, tid, ns, frame, periods })
            }
            Event::Gauge { gauge, value } => {
                self.gauges.write(process_uuid, gauge, ns, value, self.output)
            }
            Event::Count { name, bits } => {
                let counter = (name, self.part.name(name));
                self.gauges.count(process_uuid, counter, ns, f64::from_bits(bits), self.output)
            }
            _ => _ = self.write_work(thread, ns, event),
        }
    }

    fn launch(&mut self, thread: usize, _: u64, launch: u64) {
        let track = &mut self.tracks[thread];
        track.launches.push(flow_id(track.owner.process_uuid, launch));
    }

    fn block_done(&mut self) {
        (self.progress)();
    }
}
