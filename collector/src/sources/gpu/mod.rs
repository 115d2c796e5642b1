//! The records about a process's devices.

mod busy;
mod clocks;
mod exchanges;
mod streams;

use std::collections::BTreeMap;

use rexec_record::live::{GpuRecord, NameKey, StreamId};
use rexec_record::sources::Action;
use rexec_record::stored::schema::{self, Category, Gauge, Platform, Transfer, Trouble, Work};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;

use self::clocks::Clocks;
use self::exchanges::Exchanges;
use self::streams::{Item, Streams};
use crate::calls::CallStack;
use crate::procfs;
use crate::shared::Shared;

/// Of OpenCL commands, ranges and blocks each.
const MAX_OPEN: usize = 1 << 20;
const MAX_TROUBLES: usize = 16;
const RANGES: StreamId = StreamId { platform: Platform::Ranges, device: 0, number: 0 };

#[derive(Default)]
pub struct Gpu {
    stored: schema::Gpu,
    streams: Streams,
    clocks: Clocks,
    exchanges: Exchanges,
    /// OpenCL's work by launch, each starting when it was queued.
    planned: BTreeMap<u64, Item>,
    open_ranges: BTreeMap<u64, Item>,
    blocks: FxHashMap<u64, u64>,
    allocated: u64,
}

/// Each platform counts its launches itself.
fn unique(platform: Platform, launch: u64) -> u64 {
    if launch == 0 {
        0
    } else {
        launch.wrapping_mul(Platform::ALL.len() as u64).wrapping_add(platform as u64)
    }
}

fn item(stream: StreamId, work: Work, detail: u64, launch: u64, shared: &mut Shared) -> Item {
    let name = || shared.definitions.names.number(NameKey(detail)).into();
    let detail = work.is_named().then(name).unwrap_or(detail);
    Item { stream, work, detail, launch: unique(stream.platform, launch), start: 0, ns: 0 }
}

impl Gpu {
    pub fn new(pid: u32) -> Box<Self> {
        let stored = schema::Gpu { arguments: procfs::arguments(pid), ..Default::default() };
        Box::new(Self { stored, ..Self::default() })
    }

    #[inline(never)]
    pub fn apply(&mut self, calls: &mut CallStack, record: GpuRecord, shared: &mut Shared) {
        use GpuRecord::*;
        let (now, rate) = (calls.time(), shared.ticks_per_ns);
        match record {
            Launch { platform, launch } => self.launch(calls, unique(platform, launch), shared),
            Kernel { name } => {
                let name = shared.definitions.names.number(name);
                calls.write(Event::Kernel { name }, shared);
            }
            DeviceClock { platform, ns } => self.clocks.read(platform, now, ns),
            Worked { stream, work, detail, launch, start, end } => {
                let ns = end.saturating_sub(start);
                let start = self.clocks.tick(stream.platform, start, rate).unwrap_or(now);
                let item = Item { start, ns, ..item(stream, work, detail, launch, shared) };
                self.add(item, calls, shared);
            }
            Planned { stream, work, detail, launch } => {
                let item = Item { start: now, ..item(stream, work, detail, launch, shared) };
                self.planned.insert(launch, item);
                if self.planned.len() > MAX_OPEN {
                    self.planned.pop_first();
                }
            }
            Timed { launch, queued, start, end } => match self.planned.remove(&launch) {
                Some(item) if end >= start.max(1) => {
                    let (device, bounds) = (item.stream.device, item.start..now);
                    let tick = self.clocks.fit(device, bounds, [queued, start, end], rate);
                    self.add(Item { start: tick, ns: end - start, ..item }, calls, shared);
                }
                _ => self.lack_times(1),
            },
            Unplanned { launch } => _ = self.planned.remove(&launch),
            Untimed { count } => self.lack_times(count),
            RangeStart { id, name } => {
                let item = Item { start: now, ..item(RANGES, Work::Range, name.0, 0, shared) };
                self.open_ranges.insert(id, item);
                if self.open_ranges.len() > MAX_OPEN {
                    self.end_oldest_range(now, calls, shared);
                }
            }
            RangeEnd { id } => {
                if let Some(range) = self.open_ranges.remove(&id) {
                    self.end_range(range, now, calls, shared);
                }
            }
            DeviceBlock { platform, address, bytes, ns } => {
                let time = (ns > 0).then(|| self.clocks.tick(platform, ns, rate)).flatten();
                let gauge =
                    Event::Gauge { gauge: Gauge::DeviceBytes, value: self.resize(address, bytes) };
                shared.timeline.push(calls.id(), time.unwrap_or(now).min(now), gauge);
            }
            GpuTrouble { platform, cause, code } => {
                let trouble = Trouble { platform: platform.into(), cause: cause.into(), code };
                let troubles = &mut self.stored.troubles;
                if troubles.len() < MAX_TROUBLES && !troubles.contains(&trouble) {
                    troubles.push(trouble);
                }
            }
            Synchronized { stream } => self.exchanges.finish(stream, calls.call_start()),
            NcclCommMade { handle, seed } => self.exchanges.make_communicator(handle, seed),
            NcclCommSplit { parent, handle, colour } => {
                self.exchanges.split_communicator(parent, handle, colour)
            }
            NcclCommEnded { handle } => self.exchanges.end_communicator(handle),
            Exchanged { team, stream, bytes, peer } => {
                self.exchanges.begin(calls, team, stream, bytes, peer);
                self.stored.last_progress = now;
                calls.count_message(Transfer::DeviceExchange, -1, bytes);
                calls.write(Event::Moved { bytes }, shared);
            }
        }
    }

    fn launch(&mut self, calls: &mut CallStack, launch: u64, shared: &mut Shared) {
        calls.write(Event::Launch { launch }, shared);
        let mut open = calls.open_sites().map(|site| &shared.definitions.sites[site as usize]);
        if open.next_back().is_some_and(|call| call.meaning().0 == Action::Launch)
            && open.any(|outer| outer.category() == Category::Nccl)
        {
            self.exchanges.launch(calls.id(), launch);
        }
    }

    fn lack_times(&mut self, count: u64) {
        self.stored.untimed = self.stored.untimed.saturating_add(count);
    }

    /// Returns the bytes of all blocks.
    fn resize(&mut self, address: u64, bytes: u64) -> u64 {
        self.allocated = self.allocated.wrapping_sub(self.blocks.remove(&address).unwrap_or(0));
        if bytes > 0 && self.blocks.len() < MAX_OPEN {
            self.blocks.insert(address, bytes);
            self.allocated = self.allocated.wrapping_add(bytes);
        }
        self.stored.peak_bytes = self.stored.peak_bytes.max(self.allocated);
        self.allocated
    }

    fn add(&mut self, mut item: Item, calls: &CallStack, shared: &mut Shared) {
        // A device's clock may be wrong, but the work has ended by now.
        let (now, ticks) = (calls.time(), (item.ns as f64 * shared.ticks_per_ns) as u64);
        let earliest = shared.first_tick.min(now);
        item.start = item.start.min(now.saturating_sub(ticks)).max(earliest);
        let end = item.start.saturating_add(ticks).min(now);
        if item.work != Work::Range {
            self.exchanges.finish_launch(item.launch);
            self.stored.last_progress = self.stored.last_progress.max(end);
        }
        self.file(item, end, calls, shared);
    }

    fn file(&mut self, item: Item, end: u64, calls: &CallStack, shared: &mut Shared) {
        let (stream, Item { work, detail, launch, start, ns, .. }) =
            (self.streams.add(&item, end), item);
        shared.timeline.push(calls.id(), start, Event::Work { stream, work, detail, ns, launch });
    }

    fn end_range(&mut self, range: Item, now: u64, calls: &CallStack, shared: &mut Shared) {
        let ns = (now.saturating_sub(range.start) as f64 / shared.ticks_per_ns) as u64;
        self.file(Item { ns, ..range }, now, calls, shared);
    }

    /// False if none is open.
    fn end_oldest_range(&mut self, now: u64, calls: &CallStack, shared: &mut Shared) -> bool {
        let oldest = self.open_ranges.pop_first();
        oldest.map(|(_, range)| self.end_range(range, now, calls, shared)).is_some()
    }

    /// For when the process has ended.
    pub fn close(&mut self, now: u64, calls: &CallStack, shared: &mut Shared) {
        while self.end_oldest_range(now, calls, shared) {}
        let unfinished = std::mem::take(&mut self.planned);
        self.lack_times(unfinished.len() as u64);
    }

    pub fn snapshot(&self) -> Box<schema::Gpu> {
        let mut stored = self.stored.clone();
        self.streams.describe(&mut stored);
        self.exchanges.describe(&mut stored);
        Box::new(stored)
    }
}
