//! A process's counter tracks.

use rexec_analysis::recording::Gauge;
use rustc_hash::FxHashMap;

use super::output::{DESCRIPTIONS, Output};
use super::schema::{COUNTER, CounterDescriptor, TracePacket, TrackDescriptor, TrackEvent};

const NO_UNIT: u32 = 0;
const COUNT: u32 = 2;
const BYTES: u32 = 3;
/// The kernel tells CPU time in steps of 10 ms, so a shorter span says nothing.
const MIN_CPU_SPAN_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Gauges {
    /// For each track that has been described: the time and value of its last reading.
    last: FxHashMap<u64, Option<(u64, u64)>>,
}

fn write(track_uuid: u64, ns: u64, value: TrackEvent, output: &mut Output) {
    let track_event = Some(TrackEvent { r#type: COUNTER, track_uuid, ..value });
    output.push(&TracePacket { timestamp: Some(ns), track_event, ..TracePacket::on(DESCRIPTIONS) });
}

impl Gauges {
    /// Describes the track if it is new, and returns its last reading. One without a unit is a group.
    fn track(
        &mut self,
        [uuid, parent_uuid]: [u64; 2],
        (name, unit): (&str, Option<u32>),
        output: &mut Output,
    ) -> &mut Option<(u64, u64)> {
        self.last.entry(uuid).or_insert_with(|| {
            let (name, counter) = (name.into(), unit.map(|unit| CounterDescriptor { unit }));
            output.describe(TrackDescriptor {
                uuid,
                name,
                parent_uuid,
                counter,
                ..Default::default()
            });
            None
        })
    }

    /// Adds a value to one of the program's own counters, which has a number and a name.
    pub fn count(
        &mut self,
        process: u64,
        counter: (u32, &str),
        ns: u64,
        value: f64,
        output: &mut Output,
    ) {
        let uuid = process | u64::from(counter.0 & 0xff_ffff) << 32 | 3 << 61;
        self.track([uuid, process], (counter.1, Some(NO_UNIT)), output);
        let value = TrackEvent { double_counter_value: Some(value), ..Default::default() };
        write(uuid, ns, value, output);
    }

    /// `process` is the uuid of the process's track.
    pub fn write(&mut self, process: u64, gauge: Gauge, ns: u64, value: u64, output: &mut Output) {
        let (name, unit) = match gauge {
            Gauge::Heap => ("Heap in use", BYTES),
            Gauge::ResidentBytes => ("RSS", BYTES),
            Gauge::CpuNs => ("CPU use (%)", NO_UNIT),
            Gauge::ContextSwitches => ("Context switches", COUNT),
            Gauge::PageFaults => ("Page faults", COUNT),
            Gauge::DeviceBytes => ("Device memory", BYTES),
        };
        // In a group, which starts folded, they do not push the next rank off the screen.
        let (uuid, group) = (process | (gauge as u64 + 1) << 32, process | 1 << 63);
        self.track([group, process], ("Counters", None), output);
        let last = self.track([uuid, group], (name, Some(unit)), output);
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
            let value = TrackEvent { counter_value: Some(shown as i64), ..Default::default() };
            write(uuid, at, value, output);
        }
    }
}
