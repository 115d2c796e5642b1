//! The records about what threads use: samples, metrics, the heap and files.

use rexec_record::live::ring::Consumer;
use rexec_record::live::{MOST_METRICS, Record};
use rexec_record::stored::schema::{
    self, Context, FileUsage, Gauge, HeapUsage, Movement, Share, Sizes,
};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;

use crate::Shared;
use crate::addresses::Addresses;
use crate::drain::Window;
use crate::heap::{Block, Holdings, Level};
use crate::stacks::Stacks;
use crate::thread::Thread;
use crate::timeline::Timeline;

/// More than a process sends.
const DEEPEST_STACK: usize = 8192;
const LONGEST_NAME: usize = 4096;

/// A thread's part.
#[derive(Default)]
pub struct ThreadResources {
    /// The frames of its last stack, outermost first: for samples, and for the heap.
    stacks: [Vec<u32>; 2],
    readings: [Option<u64>; MOST_METRICS],
    last_freed: Option<(u64, Block)>,
    /// By the depth of the call.
    heap_at_entry: Vec<u64>,
    /// Its own, and a sample's.
    texts: [Vec<u8>; 2],
    /// The place in a path's usage of each file and movement.
    file_usages: FxHashMap<(Option<u32>, u32, Movement), usize>,
}

impl ThreadResources {
    pub fn take_text(&mut self, is_aside: bool) -> Vec<u8> {
        std::mem::take(&mut self.texts[usize::from(is_aside)])
    }
}

/// A process's part.
#[derive(Default)]
pub struct Resources {
    pub every_allocation: bool,
    holdings: Holdings,
    level: Level,
    /// Whom the level's events are filed under.
    first_thread: Option<u32>,
    files: FxHashMap<i32, u32>,
}

/// Those that a signal handler may stamp in the middle of another. They do not move the thread's time.
#[inline(always)]
pub fn may_interrupt(record: Record) -> bool {
    matches!(record, Record::Frames { .. } | Record::Sample { .. } | Record::Reading { .. })
        || matches!(record, Record::Stalled { .. } | Record::Text { is_aside: true, .. })
        || matches!(record, Record::Script { is_aside: true, .. })
}

#[inline(always)]
pub fn context(thread: &Thread, for_heap: bool, depth: u32, shared: &mut Shared) -> Context {
    let stack = &thread.resources.stacks[usize::from(for_heap)];
    let frame = stack.get((depth as usize).wrapping_sub(1)).copied();
    let frame = frame.unwrap_or_else(|| shared.stacks.unknown());
    Context { thread: thread.id(), path: thread.path(), frame }
}

#[inline(always)]
fn heap_usage(thread: &mut Thread) -> &mut HeapUsage {
    thread.usage().heap.get_or_insert_default()
}

impl Resources {
    pub fn new(every_allocation: bool) -> Self {
        Self { every_allocation, ..Self::default() }
    }

    /// False if the record is of another kind.
    #[inline(always)]
    pub fn apply(
        &mut self,
        thread: &mut Thread,
        time: u64,
        record: Record,
        addresses: &mut Addresses,
        shared: &mut Shared,
    ) -> bool {
        match record {
            Record::Frames { for_heap, keep, a, b, c, d } => {
                let stack = &mut thread.resources.stacks[usize::from(for_heap)];
                extend_stack(stack, keep, [a, b, c, d], addresses, shared);
            }
            Record::Sample { depth, periods, ns } => {
                sample(thread, time, depth, periods, ns, shared)
            }
            Record::Reading { metric, value } => _ = count(thread, metric as usize, value),
            Record::Allocate { address, size, weight, depth } => {
                self.allocate(thread, address, size, weight, depth, shared)
            }
            Record::Free { address } => self.free(thread, address),
            Record::Restore {} => self.restore(thread),
            Record::HeapChange { bytes } => self.change_level(thread, bytes, &mut shared.timeline),
            Record::HeapCounts { .. } => thread.set_heap_counts(record),
            Record::FellShort { shortfall } => thread.fall_short(shortfall),
            Record::Stalled { ticks } => stall(thread, time, ticks, &mut shared.timeline),
            Record::Text { is_aside, a, b, c, d, e, f } => {
                add_text(thread, is_aside, [a, b, c, d, e, f])
            }
            Record::Name { key, is_range } => {
                let text = thread.resources.take_text(false);
                shared.definitions.names.define(key, &text, is_range)
            }
            Record::Named { descriptor } => self.name(thread, descriptor, shared),
            Record::Duplicated { descriptor, from } => self.duplicate(descriptor, from),
            Record::File { descriptor } => self.use_file(thread, descriptor, shared),
            Record::Moved { movement, bytes } => _ = moved(thread, movement, bytes, shared),
            _ => return false,
        }
        true
    }

    /// Takes allocations and frees up to `until`. With all of them recorded, few others come between.
    #[inline(never)]
    pub fn take_heap_records(
        &mut self,
        thread: &mut Thread,
        ring: &mut Consumer,
        window: Window,
        until: u64,
        most: usize,
        shared: &mut Shared,
    ) {
        let words = ring.straight();
        let words = &words[..words.len().min(most)];
        let mut rest = words;
        while let &[header, address, size, weight, depth, ..] = rest
            && let time = window.time_in(header)
            && time <= until
            && Record::is_heaps(header)
        {
            thread.advance_to(time);
            if header as u8 == Record::FREE_KIND {
                self.free(thread, address);
                rest = &rest[2..];
            } else {
                self.allocate(thread, address, size, weight, depth as u32, shared);
                rest = &rest[5..];
            }
        }
        ring.advance(words.len() - rest.len());
    }

    #[inline(always)]
    fn allocate(
        &mut self,
        thread: &mut Thread,
        address: u64,
        size: u64,
        weight: u64,
        depth: u32,
        shared: &mut Shared,
    ) {
        self.settle_free(thread);
        let context = context(thread, true, depth, shared);
        self.holdings.allocate(address, context, size, weight, thread.time());
        if self.every_allocation {
            let usage = heap_usage(thread);
            usage.allocated.add(size, 1);
            usage.level.add(self.holdings.bytes, 1);
        }
    }

    #[inline(always)]
    fn free(&mut self, thread: &mut Thread, address: u64) {
        self.settle_free(thread);
        let block = self.holdings.remove(address);
        thread.resources.last_freed = block.map(|block| (address, block));
    }

    /// Counts the thread's last free, now that it is certain not to be taken back.
    #[inline(always)]
    pub fn settle_free(&self, thread: &mut Thread) {
        if let Some((_, block)) = thread.resources.last_freed.take()
            && self.every_allocation
        {
            let usage = heap_usage(thread);
            usage.freed.add(block.size, 1);
            usage.level.add(self.holdings.bytes, 1);
        }
    }

    #[cold]
    fn restore(&mut self, thread: &mut Thread) {
        if let Some((address, block)) = thread.resources.last_freed.take() {
            self.holdings.insert(address, block, thread.time());
        }
    }

    /// Follows an entry, if every allocation is recorded.
    #[inline(never)]
    pub fn note_entry(&self, thread: &mut Thread) {
        let (level, depth) = (self.holdings.bytes, thread.depth());
        thread.resources.heap_at_entry.resize(depth.saturating_sub(1), level);
        thread.resources.heap_at_entry.push(level);
        heap_usage(thread).at_entry.add(level, 1);
    }

    /// Comes before an exit, if every allocation is recorded.
    #[inline(never)]
    pub fn note_exit(&self, thread: &mut Thread) {
        self.settle_free(thread);
        let (level, depth) = (self.holdings.bytes, thread.depth());
        let at_entry = thread.resources.heap_at_entry.get(depth.wrapping_sub(1));
        let (at_entry, usage) = (at_entry.copied().unwrap_or(level), heap_usage(thread));
        usage.at_exit.add(level, 1);
        if level != at_entry {
            let change = if level > at_entry { &mut usage.increase } else { &mut usage.decrease };
            change.add(level.abs_diff(at_entry), 1);
        }
    }

    #[inline(never)]
    fn change_level(&mut self, thread: &Thread, bytes: i64, timeline: &mut Timeline) {
        let owner = *self.first_thread.get_or_insert(thread.id());
        self.level.change(bytes, thread.time(), level_writer(owner, timeline));
    }

    pub fn flush_level(&mut self, timeline: &mut Timeline) {
        if let Some(owner) = self.first_thread {
            self.level.flush(level_writer(owner, timeline));
        }
    }

    pub fn hand_in_totals(&mut self, stacks: &mut Stacks) {
        stacks.allocations.extend(self.holdings.take_totals());
    }

    pub fn describe(&self, heap: &mut schema::Heap, has_ended: bool) {
        self.holdings.describe(heap);
        heap.peak_bytes = self.level.peak;
        if has_ended && self.every_allocation {
            heap.leaks = self.holdings.leaks();
        }
    }

    #[inline(never)]
    fn name(&mut self, thread: &mut Thread, descriptor: i32, shared: &mut Shared) {
        let name = thread.resources.take_text(false);
        self.files.insert(descriptor, shared.definitions.file(name));
    }

    #[inline(never)]
    fn duplicate(&mut self, descriptor: i32, from: i32) {
        if let Some(&file) = self.files.get(&from) {
            self.files.insert(descriptor, file);
        }
    }

    #[inline(never)]
    fn use_file(&self, thread: &mut Thread, descriptor: i32, shared: &mut Shared) {
        let file = self.files.get(&descriptor).copied();
        let file = file.unwrap_or_else(|| shared.definitions.file(Vec::new()));
        thread.work_on(file.into(), Event::File { file }, &mut shared.timeline);
    }
}

fn level_writer(thread: u32, timeline: &mut Timeline) -> impl FnMut((u64, u64)) {
    move |(time, value)| timeline.push(thread, time, Event::Gauge { gauge: Gauge::Heap, value })
}

#[inline(never)]
fn extend_stack(
    stack: &mut Vec<u32>,
    keep: u32,
    added: [u64; 4],
    addresses: &mut Addresses,
    shared: &mut Shared,
) {
    // It is too short only after records were lost.
    stack.resize_with((keep as usize).min(DEEPEST_STACK), || shared.stacks.unknown());
    for address in added.into_iter().take_while(|address| *address != 0) {
        stack.push(addresses.frame(stack.last().copied(), address, shared));
    }
}

#[inline(never)]
fn sample(thread: &mut Thread, time: u64, depth: u32, periods: u64, ns: u64, shared: &mut Shared) {
    let context = context(thread, false, depth, shared);
    thread.note_sample(context.frame, time, ns, &shared.definitions.sites);
    shared.stacks.samples.entry(context).or_default().add(Share { count: periods, amount: ns });
    shared.timeline.push(thread.id(), time, Event::Sample { frame: context.frame, periods });
}

#[cold]
pub fn stall(thread: &Thread, time: u64, ticks: u64, timeline: &mut Timeline) {
    timeline.push(thread.id(), time, Event::Stall { ticks });
}

/// What a metric has counted since its last reading belongs to the innermost call.
#[inline(never)]
fn count(thread: &mut Thread, metric: usize, value: u64) -> Option<()> {
    let last = thread.resources.readings.get_mut(metric)?.get_or_insert(value);
    let counted = value.saturating_sub(*last);
    *last += counted;
    let counts = &mut thread.usage().counts;
    counts.resize(counts.len().max(metric + 1), 0);
    counts[metric] = counts[metric].wrapping_add(counted);
    Some(())
}

#[inline(never)]
fn add_text(thread: &mut Thread, is_aside: bool, words: [u64; 6]) {
    let text = &mut thread.resources.texts[usize::from(is_aside)];
    text.extend(words.into_iter().flat_map(u64::to_le_bytes).take_while(|byte| *byte != 0));
    match is_aside {
        // A full ring leaves stray pieces, which come first.
        true => drop(text.drain(..text.len().saturating_sub(LONGEST_NAME))),
        false => text.truncate(LONGEST_NAME),
    }
}

#[inline(never)]
fn moved(thread: &mut Thread, movement: Movement, bytes: u64, shared: &mut Shared) -> Option<()> {
    let (file, ticks) = (thread.object()? as u32, thread.time() - thread.call_start());
    let (path, next) = (thread.path(), thread.usage().files.len());
    let place = *thread.resources.file_usages.entry((path, file, movement)).or_insert(next);
    let files = &mut thread.usage().files;
    if place == next {
        files.push(FileUsage { file, movement: movement.into(), ..FileUsage::default() });
    }
    let usage = &mut files[place];
    let rate = bytes as f64 * FileUsage::RATE_TICKS as f64 / ticks.max(1) as f64;
    let sizes: [(&mut Sizes, u64); 3] =
        [(&mut usage.ticks, ticks), (&mut usage.bytes, bytes), (&mut usage.rates, rate as u64)];
    sizes.into_iter().for_each(|(sizes, size)| sizes.add(size, 1));
    if movement != Movement::Neither {
        thread.write(&mut shared.timeline, Event::Moved { bytes });
    }
    Some(())
}
