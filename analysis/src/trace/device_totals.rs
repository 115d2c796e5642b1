//! What a process's devices did in one stretch of time, counted from its trace.

use std::collections::BTreeMap;

use crate::Process;
use crate::recording::{Timebase, Work, WorkTotal};

#[derive(Clone, Default)]
pub struct DeviceTotals {
    /// By stream, kind and name.
    totals: BTreeMap<(u32, Work, u32), WorkTotal>,
    /// Each work's start, its end and its stream. They come in no fixed order.
    spans: Vec<(u64, u64, u32)>,
}

impl DeviceTotals {
    /// The arguments are those of [`EventKind::Work`](super::EventKind::Work).
    pub fn add(&mut self, time: u64, stream: u32, work: Work, detail: u64, ns: u64) {
        let name = if work.is_named() { detail as u32 } else { 0 };
        let new = || WorkTotal { work: work.into(), name, ..WorkTotal::default() };
        let total = self.totals.entry((stream, work, name)).or_insert_with(new);
        total.ns.add(ns, 1);
        if !work.is_named() {
            total.bytes.add(detail, 1);
        }
        self.spans.push((time, time.saturating_add(ns), stream));
    }

    /// Replaces the totals of the process's streams and devices.
    pub fn store(mut self, process: &mut Process, timebase: Timebase) {
        let gpu = &mut process.gpu;
        gpu.streams.iter_mut().for_each(|stream| stream.totals.clear());
        for ((stream, ..), total) in self.totals {
            gpu.streams.get_mut(stream as usize).into_iter().for_each(|it| it.totals.push(total));
        }
        self.spans.sort_unstable();
        for device in &mut gpu.devices {
            let is_own = |stream: u32| {
                let stream = gpu.streams.get(stream as usize);
                stream
                    .is_some_and(|it| (it.platform, it.device) == (device.platform, device.number))
            };
            let (mut first, mut last, mut busy_ns) = (None, 0, 0);
            for &(start, end, _) in self.spans.iter().filter(|(.., stream)| is_own(*stream)) {
                busy_ns += end.saturating_sub(start.max(last));
                (first, last) = (first.or(Some(start)), last.max(end));
            }
            let ticks = first.map(|first| (timebase.tick(first), timebase.tick(last)));
            (device.first, device.last) = ticks.unwrap_or_default();
            device.busy_ticks = timebase.ticks(busy_ns);
        }
    }
}
