//! The records about a process's devices.

mod busy;
mod clocks;
mod communicators;
mod exchanges;
mod graphs;
mod launches;
mod streams;

use std::collections::BTreeMap;

use rexec_record::live::{GpuRecord, NameKey, StreamId};
use rexec_record::stored::schema::{self, Card, Category, Gauge, Outcome, Platform};
use rexec_record::stored::schema::{Transfer, Trouble, Work};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;

use self::clocks::Clocks;
use self::exchanges::{Exchanges, Operation, Place};
use self::graphs::Graphs;
use self::launches::{Launches, Queued};
use self::streams::{Item, Streams};
use crate::calls::CallStack;
use crate::procfs;
use crate::shared::Shared;

/// Of OpenCL commands, ranges and blocks each.
const MAX_OPEN: usize = 1 << 20;
const MAX_CARDS: usize = 256;
const MAX_TROUBLES: usize = 16;
const RANGES: StreamId = StreamId { platform: Platform::Ranges, device: 0, number: 0 };

#[derive(Default)]
pub struct Gpu {
    stored: schema::Gpu,
    streams: Streams,
    clocks: Clocks,
    exchanges: Exchanges,
    graphs: Graphs,
    launches: Launches,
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

fn narrow(number: Option<u64>) -> Option<u32> {
    number.map(|it| it as u32)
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
            Launch { platform, launch } => {
                let launch = unique(platform, launch);
                calls.write(Event::Launch { launch }, shared);
                self.launches.begin(calls.id(), launch);
            }
            LaunchSite { key, a, b, c, d, e, f } => {
                let sites = &mut shared.definitions.launch_sites;
                sites.extend((sites.len() < MAX_OPEN).then_some((key, [a, b, c, d, e, f])));
            }
            Sized { platform, launch, work, bytes } => {
                self.launches.note_size(unique(platform, launch), work, bytes)
            }
            GpuRecord::Queued { platform, launch, stream, device, is_graph } => {
                let place = Place { stream, device: narrow(device) };
                self.queue(unique(platform, launch), place, is_graph, calls, shared);
            }
            Kernel { name } => {
                let name = shared.definitions.names.number(name);
                calls.write(Event::Kernel { name }, shared);
            }
            DeviceClock { platform, ns } => self.clocks.read(platform, now, ns),
            Worked { stream, work, detail, launch, start, end } => {
                let item = item(stream, work, detail, launch, shared);
                self.report(item, start, end, calls, shared);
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
            Untimed { count } => {
                self.launches.unattributed = self.launches.unattributed.saturating_add(count);
                self.lack_times(count);
            }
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
            DeviceFound { platform, number, is_visible, bus, uuid_high, uuid_low } => {
                let uuid = u128::from(uuid_high) << 64 | u128::from(uuid_low);
                let uuid = if uuid == 0 { Vec::new() } else { uuid.to_be_bytes().into() };
                let (platform, number) = (platform.into(), narrow(number));
                self.add_card(Card { platform, number, bus, uuid, is_visible });
            }
            Synchronized { stream, device, since } => {
                self.exchanges.finish(stream, narrow(device), since)
            }
            NcclCommMade { handle, seed, device } => {
                self.exchanges.communicators.make(handle, seed, narrow(device))
            }
            NcclCommDerived { parent, handle, seed, is_by_all } => {
                self.exchanges.communicators.derive(parent, handle, seed, is_by_all)
            }
            NcclCommAliased { handle, seed } => {
                _ = self.exchanges.communicators.get(handle).map(|it| it.stored.alias = seed)
            }
            NcclCommArrived { provisional, handle } => {
                self.exchanges.communicators.rename(provisional, handle)
            }
            NcclCommEnded { handle } => self.exchanges.end_communicator(handle),
            Exchanged { team, stream, graph, count, form } => {
                let site = calls.open_sites().next_back().filter(|_| !calls.is_paused());
                let operation = Operation { site, team, count, form };
                match graph {
                    0 => self.exchange(&operation, stream, calls, shared),
                    _ => self.graphs.add(graph, &[operation]),
                }
            }
            ExchangeRefused { team, stream, graph: 0, form } => {
                self.exchanges.retract(team, stream, form)
            }
            ExchangeRefused { graph, .. } => self.graphs.remove_last(graph),
            GraphCopied { from, to, is_added } => self.graphs.copy(from, to, is_added),
            GraphEnded { graph } => self.graphs.end(graph),
            GraphLaunched { graph, stream, is_hidden } => {
                self.replay(graph, stream, is_hidden, calls, shared)
            }
        }
    }

    fn queue(
        &mut self,
        launch: u64,
        place: Place,
        is_graph: bool,
        calls: &CallStack,
        shared: &Shared,
    ) {
        let is_nccls = |site| shared.definitions.sites[site as usize].category() == Category::Nccl;
        let nccl_call =
            calls.open_calls().find(|(_, it)| is_nccls(it.site)).map(|(_, it)| it.since);
        let (tick, is_nccls) = (calls.time(), nccl_call.is_some());
        self.exchanges.launch(place, tick, nccl_call);
        if !self.launches.queue(launch, Queued { place, tick, is_graph, is_nccls }) {
            self.exchanges.finish_launch(place, tick);
        }
    }

    /// `start` and `end` are by the tracer's clock.
    fn report(
        &mut self,
        mut item: Item,
        start: u64,
        end: u64,
        calls: &CallStack,
        shared: &mut Shared,
    ) {
        let queued = self.launches.report(item.launch, item.work);
        if start == 0 || end < start {
            return self.lack_times(1);
        }
        queued.inspect(|it| self.exchanges.finish_launch(it.place, it.tick));
        if !item.work.is_named() {
            (item.work, item.detail) = self.launches.complete(item.launch, item.work, item.detail);
        }
        let tick = self.clocks.tick(item.stream.platform, start, shared.ticks_per_ns);
        let item = Item { start: tick.unwrap_or(calls.time()), ns: end - start, ..item };
        self.add(item, calls, shared);
    }

    fn exchange(
        &mut self,
        operation: &Operation,
        stream: u64,
        calls: &mut CallStack,
        shared: &mut Shared,
    ) {
        self.exchanges.begin(operation, stream, calls.time());
        self.stored.last_progress = calls.time();
        if operation.site.is_some() {
            calls.count_message(Transfer::DeviceExchange, -1, operation.bytes());
            calls.write(Event::Moved { bytes: operation.bytes() }, shared);
        }
    }

    /// Each of the graph's operations counts as a call that takes no time, at the site that
    /// captured it.
    fn replay(
        &mut self,
        graph: u64,
        stream: u64,
        is_hidden: bool,
        calls: &mut CallStack,
        shared: &mut Shared,
    ) {
        for index in 0..self.graphs.of(graph).len() {
            let operation = self.graphs.of(graph)[index];
            let site = operation.site.filter(|site| !is_hidden && calls.enter_at(*site, shared));
            self.exchange(&Operation { site, ..operation }, stream, calls, shared);
            if site.is_some() {
                calls.exit_slowly(Outcome::Returned, shared);
            }
        }
    }

    /// A GPU may be told of twice: by the runtime, and by the tracer.
    fn add_card(&mut self, card: Card) {
        let cards = &mut self.stored.cards;
        let is_same =
            |it: &Card| (it.platform, it.bus, &it.uuid) == (card.platform, card.bus, &card.uuid);
        match cards.iter().position(is_same) {
            Some(index) => {
                cards[index].number = cards[index].number.or(card.number);
                cards[index].is_visible |= card.is_visible;
            }
            None if cards.len() < MAX_CARDS => cards.push(card),
            None => {}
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
        self.stored.unreported = self.launches.unreported();
    }

    pub fn snapshot(&self) -> Box<schema::Gpu> {
        let mut stored = self.stored.clone();
        self.streams.describe(&mut stored);
        self.exchanges.describe(&mut stored, self.launches.oldest_other());
        Box::new(stored)
    }
}
