//! CPU samples and heap dumps, which the UI shows as flame graphs.
//!
//! All ranks share one sequence: each further one would add an empty track to the top of the UI.

use indexmap::IndexMap;
use rexec_analysis::recording::stacks::{Place, Weight};
use rexec_analysis::recording::{Code, Tally};
use rexec_analysis::{Process, RankRecording};
use rustc_hash::{FxHashMap, FxHashSet};

use super::output::Output;
use super::schema::*;

const USER_MODE: u32 = 2;
/// Frames have made-up addresses, so no tool must take them for those of a real build.
const BUILD_ID: &str = "rexec";
/// A sample that stands for several periods is repeated, as the UI counts samples.
const MAX_REPEATS: u64 = 1000;

pub struct Sample {
    pub pid: u32,
    pub tid: u32,
    pub ns: u64,
    pub frame: u32,
    pub periods: u64,
}

#[derive(Default)]
pub struct Stacks<'a> {
    sequence: u32,
    /// What has been interned since the last packet.
    new: InternedData,
    /// Function names and path components, which Perfetto keeps in one table.
    strings: FxHashMap<String, u64>,
    /// By path: the id, and the lines of its frames.
    mappings: IndexMap<String, (u64, Vec<AddressSymbols>)>,
    frames: FxHashMap<Place<'a>, u64>,
    /// Numbers each chain of frames, by its outer part and its last frame. A heap dump must not have
    /// two entries for one chain, though several stacks of addresses may come to that.
    chains: FxHashMap<(u64, u64), u64>,
    callstacks: FxHashSet<u64>,
    /// No sample is later.
    end_ns: u64,
    dumps: u64,
    /// Only for the current recording.
    frames_of_code: FxHashMap<Code, Vec<u64>>,
    callstack_of_frame: FxHashMap<u32, u64>,
}

impl<'a> Stacks<'a> {
    pub fn start(sequence: u32, end_ns: u64, output: &mut Output) -> Self {
        output.push(&TracePacket::first_on(
            sequence,
            &[MONOTONIC_CLOCK, COARSE_CLOCK, BOOTTIME_CLOCK],
        ));
        let mut stacks = Self { sequence, end_ns, ..Self::default() };
        stacks.new.build_ids.push(InternedName { iid: 1, name: BUILD_ID.into() });
        stacks
    }

    pub fn next_recording(&mut self) {
        self.frames_of_code.clear();
        self.callstack_of_frame.clear();
    }

    fn string(&mut self, text: &str, is_path: bool) -> u64 {
        let (key, next) = (format!("{}{text}", u8::from(is_path)), self.strings.len() as u64 + 1);
        *self.strings.entry(key).or_insert_with(|| {
            let table =
                if is_path { &mut self.new.mapping_paths } else { &mut self.new.function_names };
            table.push(InternedName { iid: next, name: text.into() });
            next
        })
    }

    fn frame(&mut self, place: Place<'a>) -> u64 {
        if let Some(iid) = self.frames.get(&place) {
            return *iid;
        }
        let path = format!("/{}", place.module.trim_start_matches('/'));
        if !self.mappings.contains_key(&path) {
            let iid = self.mappings.len() as u64 + 1;
            let path_string_ids =
                path[1..].split('/').map(|name| self.string(name, true)).collect();
            self.new.mappings.push(Mapping { iid, build_id: 1, path_string_ids });
            self.mappings.insert(path.clone(), (iid, Vec::new()));
        }
        let (iid, function_name_id) =
            (self.frames.len() as u64 + 1, self.string(&place.function, false));
        let (mapping_id, lines) = &mut self.mappings[&path];
        // Another shard of the trace has the same mappings.
        let address = u64::from(self.sequence) << 24 | iid;
        let frame = Frame { iid, function_name_id, mapping_id: *mapping_id, rel_pc: address };
        self.new.frames.push(frame);
        if !place.file.is_empty() {
            let (function_name, source_file_name) = (place.function.to_string(), place.file.into());
            let line = Line { function_name, source_file_name, line_number: place.line };
            lines.push(AddressSymbols { address, line });
        }
        self.frames.insert(place, iid);
        iid
    }

    /// `None` if the recording has no such frame.
    fn callstack(&mut self, recording: &'a RankRecording, frame: u32) -> Option<u64> {
        if let Some(iid) = self.callstack_of_frame.get(&frame) {
            return Some(*iid);
        }
        let mut frame_ids = Vec::new();
        for code in recording.stack(frame) {
            if !self.frames_of_code.contains_key(&code) {
                let frames =
                    recording.places(code).into_iter().map(|place| self.frame(place)).collect();
                self.frames_of_code.insert(code, frames);
            }
            frame_ids.extend(self.frames_of_code[&code].iter().rev());
        }
        frame_ids.first()?;
        frame_ids.reverse();
        let iid = frame_ids.iter().fold(0, |outer, frame| {
            let next = self.chains.len() as u64 + 1;
            *self.chains.entry((outer, *frame)).or_insert(next)
        });
        if self.callstacks.insert(iid) {
            self.new.callstacks.push(Callstack { iid, frame_ids });
        }
        self.callstack_of_frame.insert(frame, iid);
        Some(iid)
    }

    fn packet(&mut self, ns: u64) -> TracePacket {
        let has_news = !self.new.callstacks.is_empty();
        TracePacket {
            sequence_flags: NEEDS_STATE,
            timestamp: Some(ns),
            interned_data: has_news.then(|| Box::new(std::mem::take(&mut self.new))),
            ..TracePacket::on(self.sequence)
        }
    }

    pub fn sample(&mut self, recording: &'a RankRecording, sample: Sample, output: &mut Output) {
        let Sample { pid, tid, ns, frame, periods } = sample;
        let Some(callstack_iid) = self.callstack(recording, frame) else { return };
        self.end_ns = self.end_ns.max(ns);
        for _ in 0..periods.min(MAX_REPEATS) {
            let sample = PerfSample { cpu: 0, pid, tid, callstack_iid, cpu_mode: USER_MODE };
            output.push(&TracePacket { perf_sample: Some(Box::new(sample)), ..self.packet(ns) });
        }
    }

    /// One dump at the peak, of what was held then, and one at the end, of everything.
    pub fn heap(
        &mut self,
        recording: &'a RankRecording,
        process: &Process,
        pid: u32,
        ns_of: impl Fn(u64) -> u64,
        output: &mut Output,
    ) {
        let leaked = process.weigh(Weight::Leaked);
        let peak = ns_of(process.heap.peak_tick);
        let end = process.threads.iter().map(|thread| ns_of(thread.until)).fold(peak + 1, u64::max);
        for (ns, weight) in [(peak, Weight::Peak), (end, Weight::Allocated)] {
            let mut samples = IndexMap::<u64, [Tally; 2]>::new();
            for (frame, allocated) in process.weigh(weight) {
                let held = match weight {
                    Weight::Peak => allocated,
                    _ => leaked.get(&frame).copied().unwrap_or_default(),
                };
                if let Some(callstack) = self.callstack(recording, frame) {
                    let [all_allocated, all_held] = samples.entry(callstack).or_default();
                    all_allocated.add(allocated);
                    all_held.add(held);
                }
                // Packets are kept small, so the stacks go ahead of the dump.
                if self.new.callstacks.len() >= 64 {
                    output.push(&self.packet(self.end_ns));
                }
            }
            if !samples.is_empty() {
                let sample = |(callstack_id, [allocated, held]): (u64, [Tally; 2])| HeapSample {
                    callstack_id,
                    self_allocated: allocated.amount,
                    self_freed: allocated.amount.saturating_sub(held.amount),
                    alloc_count: allocated.count,
                    free_count: allocated.count.saturating_sub(held.count),
                };
                let (samples, heap_name) =
                    (samples.into_iter().map(sample).collect(), "libc.malloc".into());
                let process_dump = HeapDump { pid: pid.into(), samples, timestamp: ns, heap_name };
                let profile_packet =
                    Some(Box::new(ProfilePacket { process_dump, index: self.dumps }));
                // Perfetto sorts packets by time, and then wants their indices in order.
                output.push(&TracePacket { profile_packet, ..self.packet(self.end_ns) });
                self.dumps += 1;
            }
        }
    }

    /// Gives the frames their files and lines, which must come after the last use of any.
    pub fn finish(self, output: &mut Output) {
        for (path, (_, address_symbols)) in self.mappings {
            if !address_symbols.is_empty() {
                let symbols = ModuleSymbols { path, build_id: BUILD_ID.into(), address_symbols };
                let (timestamp, module_symbols) = (Some(self.end_ns), Some(Box::new(symbols)));
                output.push(&TracePacket {
                    timestamp,
                    module_symbols,
                    ..TracePacket::on(self.sequence)
                });
            }
        }
    }
}
