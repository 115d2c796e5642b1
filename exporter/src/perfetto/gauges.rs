//! A process's counter tracks.

use rexec_record::stored::schema::Gauge;
use rustc_hash::FxHashMap;

use super::DESCRIPTIONS;
use super::output::Output;
use super::schema::{COUNTER, CounterDescriptor, TracePacket, TrackDescriptor, TrackEvent};

const COUNT: u32 = 2;
const BYTES: u32 = 3;
/// The kernel tells CPU time in steps of 10 ms, so a shorter span says nothing.
const MIN_CPU_SPAN_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Gauges {
    /// For each track that has been described: the time and value of its last reading.
    last: FxHashMap<u64, Option<(u64, u64)>>,
}

fn packet() -> TracePacket {
    TracePacket { trusted_packet_sequence_id: DESCRIPTIONS, ..Default::default() }
}

impl Gauges {
    /// For one of the program's own, by its number and name.
    pub fn count(
        &mut self,
        process: u64,
        (number, name): (u32, &str),
        ns: u64,
        value: f64,
        output: &mut Output,
    ) {
        let uuid = process | u64::from(number & 0xff_ffff) << 32 | 3 << 61;
        self.last.entry(uuid).or_insert_with(|| {
            let (name, counter) = (name.into(), Some(CounterDescriptor { unit: 0 }));
            let track =
                TrackDescriptor { uuid, name, parent_uuid: process, counter, ..Default::default() };
            output.push(&TracePacket { track_descriptor: Some(Box::new(track)), ..packet() });
            None
        });
        let event = TrackEvent {
            r#type: COUNTER,
            track_uuid: uuid,
            double_counter_value: Some(value),
            ..Default::default()
        };
        output.push(&TracePacket { timestamp: Some(ns), track_event: Some(event), ..packet() });
    }

    /// `process` is the uuid of the process's track.
    pub fn write(&mut self, process: u64, gauge: Gauge, ns: u64, value: u64, output: &mut Output) {
        let uuid = process | (gauge as u64 + 1) << 32;
        // In a group, which starts folded, they do not push the next rank off the screen.
        let group = process | 1 << 63;
        self.last.entry(group).or_insert_with(|| {
            let track = TrackDescriptor {
                uuid: group,
                name: "Counters".into(),
                parent_uuid: process,
                ..Default::default()
            };
            output.push(&TracePacket { track_descriptor: Some(Box::new(track)), ..packet() });
            None
        });
        let last = self.last.entry(uuid).or_insert_with(|| {
            let (name, unit) = match gauge {
                Gauge::Heap => ("Heap in use", BYTES),
                Gauge::ResidentBytes => ("RSS", BYTES),
                Gauge::CpuNs => ("CPU use (%)", 0),
                Gauge::ContextSwitches => ("Context switches", COUNT),
                Gauge::PageFaults => ("Page faults", COUNT),
                Gauge::DeviceBytes => ("Device memory", BYTES),
            };
            let (name, counter) = (name.into(), Some(CounterDescriptor { unit }));
            let track =
                TrackDescriptor { uuid, name, parent_uuid: group, counter, ..Default::default() };
            output.push(&TracePacket { track_descriptor: Some(Box::new(track)), ..packet() });
            None
        });
        // A counter's value holds from its time on, so a rate goes at the start of its span.
        let (at, shown) = match (gauge, *last) {
            (Gauge::CpuNs, Some((then, _))) if ns < then + MIN_CPU_SPAN_NS => return,
            (Gauge::CpuNs, Some((then, before))) => {
                (then, Some(value.saturating_sub(before).saturating_mul(100) / (ns - then)))
            }
            _ => (ns, (gauge != Gauge::CpuNs).then_some(value)),
        };
        *last = Some((ns, value));
        if let Some(shown) = shown {
            let counter_value = Some(shown as i64);
            let event = TrackEvent {
                r#type: COUNTER,
                track_uuid: uuid,
                counter_value,
                ..Default::default()
            };
            output.push(&TracePacket { timestamp: Some(at), track_event: Some(event), ..packet() });
        }
    }
}
