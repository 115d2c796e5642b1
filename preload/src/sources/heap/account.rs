//! Counting one thread's allocations, and choosing those that get a record and a stack.
#![allow(unsafe_code)]

use std::cell::Cell;

use rexec_record::clock::monotonic_ns;
use rexec_record::live::Record;
use rexec_record::sources::Source;

use super::order::Order;
use super::{Block, sampled};
use crate::recorder::{ThreadState, process};
use crate::sources::stacks::{Purpose, StackSender};
use crate::sys::Registers;

/// A thread records the heap's level once it has changed it by more than this.
const MAX_UNREPORTED: i64 = 32 << 10;
/// One byte in each stretch of this many is picked at random, and its block gets a stack. So
/// does every block that is at least as large. 100 MB are then known to within about 2.5%.
const STRETCH: i64 = 64 << 10;

/// One thread's bookkeeping.
struct Heap {
    is_on: Cell<bool>,
    records_all: Cell<bool>,
    /// The smallest size that needs no more than counting, and how many sizes from there do.
    usual_sizes: Cell<(u64, u64)>,
    unreported: Cell<i64>,
    /// A free that takes `unreported` below this needs more than counting.
    min_unreported: Cell<i64>,
    order: Order,
    /// Bytes until the picked one, and from there to the end of its stretch.
    to_pick: Cell<i64>,
    after_pick: Cell<i64>,
    random: Cell<u64>,
    stack: StackSender,
}

source_state!(Heap, Memory);

/// It has the thread's synchronous stack, which calls share with allocations.
pub fn stack_sender(thread: &ThreadState) -> &StackSender {
    &thread.slots.get::<Heap>().stack
}

impl Heap {
    /// The bytes from one pick to the next.
    fn next_pick(&self) -> i64 {
        let random = self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random.set(random);
        let pick = (random >> 40) as i64 % STRETCH;
        self.after_pick.replace(STRETCH - pick) + pick
    }

    /// How many bytes the block stands for, if it is to be recorded.
    fn weigh(&self, size: i64) -> Option<u64> {
        if self.records_all.get() || size >= STRETCH {
            return Some(size as u64);
        }
        self.to_pick.update(|bytes| bytes - size);
        let mut weight = 0;
        while self.to_pick.get() < 0 {
            self.to_pick.update(|bytes| bytes + self.next_pick());
            weight += STRETCH as u64;
        }
        (weight > 0).then_some(weight)
    }
}

/// A thread's [`Heap`], with the rings and the tally that it writes to.
#[derive(Clone, Copy)]
pub struct Account<'a>(pub &'a ThreadState);

impl<'a> Account<'a> {
    fn heap(self) -> &'a Heap {
        self.0.slots.get()
    }

    #[inline(always)]
    pub fn is_on(self) -> bool {
        self.heap().is_on.get()
    }

    /// Returns whether the free needs more than counting.
    #[inline(always)]
    pub fn shrink(self, block: Block, usable: i64) -> bool {
        self.heap().unreported.update(|bytes| bytes - usable);
        self.heap().unreported.get() < self.heap().min_unreported.get()
            || sampled::may_hold(block as u64)
    }

    #[inline(always)]
    fn heap_time(self, is_shown: bool) -> u64 {
        self.heap().order.stamp(self.0.clock, self.heap().records_all.get() && !is_shown)
    }

    #[inline(always)]
    pub fn note_allocation(self, block: Block, size: usize, usable: i64) -> Block {
        let (heap, size) = (self.heap(), size as u64);
        let ((smallest, count), to_pick) =
            (heap.usual_sizes.get(), heap.to_pick.get().wrapping_sub(size as i64));
        heap.unreported.update(|bytes| bytes + usable);
        if size.wrapping_sub(smallest) >= count
            || to_pick < 0
            || heap.unreported.get() > MAX_UNREPORTED
        {
            return self.record_allocation(block, size);
        }
        heap.to_pick.set(to_pick);
        self.0.tally.count_usual_allocation(size);
        block
    }

    #[inline(never)]
    fn record_allocation(self, block: Block, size: u64) -> Block {
        let (heap, mut registers, address) = (self.heap(), Registers::here(), block as u64);
        self.0.tally.count_allocation(size);
        let (smallest, largest) = self.0.tally.range();
        heap.usual_sizes
            .set((smallest, (largest + 1).min(STRETCH as u64).saturating_sub(smallest)));
        // The level and its peak are shown over time.
        let moves_the_level = heap.unreported.get() > MAX_UNREPORTED;
        let time = self.heap_time(moves_the_level);
        let frame = registers.stack();
        if let Some(weight) = heap.weigh(size as i64) {
            let write = |record| {
                self.0.write_record(time, frame, record);
                true
            };
            let purpose = if heap.records_all.get() {
                Purpose::EveryAllocation
            } else {
                Purpose::SampledAllocation
            };
            // SAFETY: the registers are this function's own.
            let from = unsafe { self.0.cursor(&mut registers) };
            let depth = heap.stack.send(from, purpose, &write).unwrap_or(0);
            self.0.write(time, frame, record!(Allocate { address, size, weight, depth }));
            if !heap.records_all.get() && !sampled::insert(address) {
                self.0.write(time, frame, record!(Free { address }));
            }
        }
        if moves_the_level {
            self.0.write(time, frame, record!(HeapChange { bytes: heap.unreported.take() }));
        }
        block
    }

    /// Returns whether the block's end was recorded.
    #[inline(always)]
    pub fn note_free(self, block: Block, usable: i64) -> bool {
        self.shrink(block, usable) && self.record_free(block as u64)
    }

    #[inline(never)]
    pub fn record_free(self, address: u64) -> bool {
        let heap = self.heap();
        let is_recorded = heap.records_all.get() || sampled::remove(address);
        let moves_the_level = heap.unreported.get() < -MAX_UNREPORTED;
        if is_recorded {
            let frame = std::ptr::from_ref(&address) as u64;
            self.0.write(self.heap_time(moves_the_level), frame, record!(Free { address }));
        }
        if moves_the_level {
            self.write_level();
        }
        is_recorded
    }

    #[cold]
    pub fn take_back_free(self, block: Block, usable: i64, was_recorded: bool) {
        self.heap().unreported.update(|bytes| bytes + usable);
        self.write_level();
        if was_recorded && (self.heap().records_all.get() || sampled::insert(block as u64)) {
            self.0.write_now(Record::Restore {});
        }
    }

    pub fn write_level(self) {
        let bytes = self.heap().unreported.take();
        if bytes != 0 {
            self.0.write_now(Record::HeapChange { bytes });
        }
    }

    /// Writes the totals of the state's last thread, which is gone, and prepares for the next.
    pub fn reset(self) {
        let counts = self.0.tally.read();
        if !matches!(counts, Record::HeapCounts { allocations: 0, frees: 0, .. }) {
            self.0.write_now(counts);
            self.0.tally.clear();
            self.heap().usual_sizes.take();
        }
        let heap = self.heap();
        heap.stack.reset();
        // The state's first thread sets it up.
        if !self.is_on()
            && let Some(config) = process::config()
        {
            heap.is_on.set(config.sources.contains(Source::Memory));
            heap.records_all.set(config.every_allocation);
            heap.min_unreported.set(if config.every_allocation {
                i64::MAX
            } else {
                -MAX_UNREPORTED
            });
            heap.random.set(monotonic_ns());
            heap.to_pick.set(if config.every_allocation { -1 } else { heap.next_pick() });
        }
    }
}
