//! The exact totals of a process's streams and devices.

use std::collections::BTreeMap;

use rexec_record::live::StreamId;
use rexec_record::stored::schema::{Card, Device, Gpu, Platform, Stream, Work, WorkTotal};
use rustc_hash::FxHashMap;

use super::busy::Busy;

/// Each has a profile of its own.
const MAX_STREAMS: usize = 128;

/// Something that a device did.
#[derive(Clone, Copy)]
pub struct Item {
    pub stream: StreamId,
    pub work: Work,
    /// The number of its name, or else its bytes.
    pub detail: u64,
    pub launch: u64,
    /// A tick.
    pub start: u64,
    pub ns: u64,
}

#[derive(Default)]
pub struct Streams {
    stored: Vec<Stream>,
    places: FxHashMap<StreamId, u32>,
    /// The place in a stream's totals, by stream, work and name.
    totals: FxHashMap<(u32, Work, u32), usize>,
    devices: BTreeMap<(Platform, u16), (Device, Busy)>,
}

impl Streams {
    /// Returns the place of its stream.
    pub fn add(&mut self, item: &Item, end: u64) -> u32 {
        let place = self.place(item.stream);
        let totals = &mut self.stored[place as usize].totals;
        let name = if item.work.is_named() { item.detail as u32 } else { 0 };
        let index = *self.totals.entry((place, item.work, name)).or_insert_with(|| {
            totals.push(WorkTotal { work: item.work.into(), name, ..WorkTotal::default() });
            totals.len() - 1
        });
        totals[index].ns.add(item.ns, 1);
        if !item.work.is_named() {
            totals[index].bytes.add(item.detail, 1);
        }

        let StreamId { platform, device: number, .. } = item.stream;
        let (device, busy) = self.devices.entry((platform, number)).or_insert_with(|| {
            let (platform, number, first) = (platform.into(), number.into(), item.start);
            (Device { platform, number, first, last: end, busy_ticks: 0 }, Busy::default())
        });
        busy.add(item.start, end);
        (device.first, device.last) = (device.first.min(item.start), device.last.max(end));
        device.busy_ticks = busy.ticks;
        place
    }

    fn place(&mut self, mut id: StreamId) -> u32 {
        if self.stored.len() >= MAX_STREAMS && !self.places.contains_key(&id) {
            id.number = Stream::OTHERS;
        }
        *self.places.entry(id).or_insert_with(|| {
            let (platform, device) = (id.platform.into(), id.device.into());
            self.stored.push(Stream { platform, device, number: id.number, ..Stream::default() });
            self.stored.len() as u32 - 1
        })
    }

    pub fn describe(&self, gpu: &mut Gpu) {
        gpu.streams = self.stored.clone();
        for stream in &mut gpu.streams {
            let is_own =
                |it: &&Card| (it.platform, it.number) == (stream.platform, Some(stream.device));
            // ROCTracer's numbers say nothing, but a process may see only one GPU.
            let mut visible =
                gpu.cards.iter().filter(|it| it.platform == stream.platform && it.is_visible);
            let only = visible.next().filter(|_| visible.next().is_none());
            stream.bus = gpu.cards.iter().find(is_own).or(only).map(|card| card.bus);
        }
        gpu.devices = self.devices.values().map(|(device, _)| *device).collect();
    }
}
