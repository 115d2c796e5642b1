//! A process's allocations and frees.

mod holdings;

use rexec_record::live::HeapRecord;
use rexec_record::stored::schema::{self, Gauge, HeapUsage, Sizes};
use rexec_record::stored::timeline::Event;

use self::holdings::{Block, Holdings, Level};
use super::samples::LastStack;
use crate::calls::CallStack;
use crate::definitions::Stacks;
use crate::shared::Shared;
use crate::storage::Timeline;

/// A thread's part.
#[derive(Default)]
pub struct ThreadHeap {
    pub stack: LastStack,
    last_freed: Option<(u64, Block)>,
    /// By the depth of the call.
    level_at_entry: Vec<u64>,
}

/// A process's part.
#[derive(Default)]
pub struct Heap {
    pub every_allocation: bool,
    holdings: Holdings,
    level: Level,
    /// Whom the level's events are filed under.
    first_thread: Option<u32>,
}

#[inline(always)]
fn usage(calls: &mut CallStack) -> &mut HeapUsage {
    calls.usage().heap.get_or_insert_default()
}

impl Heap {
    pub fn apply(
        &mut self,
        calls: &mut CallStack,
        own: &mut ThreadHeap,
        record: HeapRecord,
        shared: &mut Shared,
    ) {
        use HeapRecord::*;
        match record {
            Allocate { address, size, weight, depth } => {
                self.allocate(calls, own, [address, size, weight], depth, shared)
            }
            Free { address } => self.free(calls, own, address),
            Restore {} => self.restore(calls, own),
            HeapChange { bytes } => self.change_level(calls, bytes, &mut shared.timeline),
            HeapCounts { allocations, bytes, squares, squares_high, largest, smallest, frees } => {
                let sum_of_squares = squares as f64 + squares_high as f64 * 2f64.powi(64);
                let (count, min, max) = (allocations, smallest.min(largest), largest);
                calls.stored.allocated = Sizes { count, min, max, sum: bytes, sum_of_squares };
                calls.stored.frees = frees;
            }
        }
    }

    pub fn new(every_allocation: bool) -> Self {
        Self { every_allocation, ..Self::default() }
    }

    /// The block stands for `weight` bytes, and the thread is at `depth` of its stack.
    #[inline(always)]
    pub fn allocate(
        &mut self,
        calls: &mut CallStack,
        own: &mut ThreadHeap,
        [address, size, weight]: [u64; 3],
        depth: u32,
        shared: &mut Shared,
    ) {
        self.settle_free(calls, own);
        let context = own.stack.context(calls, depth, shared);
        self.holdings.allocate(address, context, size, weight, calls.time());
        if self.every_allocation {
            let usage = usage(calls);
            usage.allocated.add(size, 1);
            usage.level.add(self.holdings.bytes, 1);
        }
    }

    #[inline(always)]
    pub fn free(&mut self, calls: &mut CallStack, own: &mut ThreadHeap, address: u64) {
        self.settle_free(calls, own);
        own.last_freed = self.holdings.remove(address).map(|block| (address, block));
    }

    /// Counts the thread's last free, now that it is certain not to be taken back.
    #[inline(always)]
    pub fn settle_free(&self, calls: &mut CallStack, own: &mut ThreadHeap) {
        if self.every_allocation
            && let Some((_, block)) = own.last_freed.take()
        {
            let usage = usage(calls);
            usage.freed.add(block.size, 1);
            usage.level.add(self.holdings.bytes, 1);
        }
    }

    pub fn restore(&mut self, calls: &CallStack, own: &mut ThreadHeap) {
        if let Some((address, block)) = own.last_freed.take() {
            self.holdings.insert(address, block, calls.time());
        }
    }

    /// Follows an entry.
    pub fn note_entry(&self, calls: &mut CallStack, own: &mut ThreadHeap) {
        if self.every_allocation && !calls.is_paused() {
            let level = self.holdings.bytes;
            own.level_at_entry.resize(calls.depth().saturating_sub(1), level);
            own.level_at_entry.push(level);
            usage(calls).at_entry.add(level, 1);
        }
    }

    /// Comes before an exit.
    pub fn note_exit(&self, calls: &mut CallStack, own: &mut ThreadHeap) {
        if !self.every_allocation || calls.is_paused() {
            return;
        }
        self.settle_free(calls, own);
        let level = self.holdings.bytes;
        let at_entry = own.level_at_entry.get(calls.depth().wrapping_sub(1));
        let (at_entry, usage) = (at_entry.copied().unwrap_or(level), usage(calls));
        usage.at_exit.add(level, 1);
        if level != at_entry {
            let change = if level > at_entry { &mut usage.increase } else { &mut usage.decrease };
            change.add(level.abs_diff(at_entry), 1);
        }
    }

    pub fn change_level(&mut self, calls: &CallStack, bytes: i64, timeline: &mut Timeline) {
        let owner = *self.first_thread.get_or_insert(calls.id());
        self.level.change(bytes, calls.time(), level_writer(owner, timeline));
    }

    pub fn flush_level(&mut self, timeline: &mut Timeline) {
        if let Some(owner) = self.first_thread {
            self.level.flush(level_writer(owner, timeline));
        }
    }

    pub fn store_totals(&mut self, stacks: &mut Stacks) {
        stacks.allocations.extend(self.holdings.take_totals());
    }

    pub fn describe(&self, heap: &mut schema::Heap, has_ended: bool) {
        self.holdings.describe(heap);
        heap.peak_bytes = self.level.peak;
        if has_ended && self.every_allocation {
            heap.leaks = self.holdings.leaks();
        }
    }
}

fn level_writer(thread: u32, timeline: &mut Timeline) -> impl FnMut((u64, u64)) {
    move |(time, value)| timeline.push(thread, time, Event::Gauge { gauge: Gauge::Heap, value })
}
