//! The heap: exact counts, its level, and the stacks of all allocations or of a sample.
//!
//! Blocks get no header, and a call's usual path touches only its own thread's counters.

mod allocator;
mod hooks;
mod namespaces;
mod order;
mod sampled;

use std::cell::Cell;
use std::ffi::c_void;

use rexec_record::clock::monotonic_ns;
use rexec_record::live::{HeapTally, Record, RecorderConfig};
use rexec_record::sources::Source;
use rexec_record::stored::schema::Degradation;

pub use self::namespaces::hook_in_namespace;
use self::order::Order;
use crate::arch::{Registers, local};
use crate::lane::Lane;
use crate::memory::ForkMark;
use crate::stacks::{Purpose, StackSender};
use crate::{process, thread};

type Block = *mut c_void;

/// A thread tells of the level once it has moved it by more than this.
const MAX_UNTOLD: i64 = 32 << 10;
/// One byte in each stretch of this many is picked at random, and its block gets a stack. So
/// does every block that is at least as large. 100 MB are then known to within about 2.5%.
const STRETCH: i64 = 64 << 10;
/// A thread that can get no lane asks again only after this many calls.
const CALLS_BETWEEN_TRIES: u32 = 1 << 16;

/// A lane's part.
pub struct Heap {
    is_on: bool,
    records_all: bool,
    tally: HeapTally<'static>,
    /// The smallest size that needs no more than counting, and how many sizes from there do.
    usual_sizes: Cell<(u64, u64)>,
    untold: Cell<i64>,
    /// A free that takes `untold` below this needs more than counting.
    least_untold: i64,
    order: Order,
    /// Bytes until the picked one, and from there to the end of its stretch.
    to_pick: Cell<i64>,
    after_pick: Cell<i64>,
    random: Cell<u64>,
    stack: StackSender,
}

/// While it lives, the thread's allocations are the allocator's own, or rexec's.
struct Inside;

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        local().in_allocator.set(false);
    }
}

pub fn uncounted<R>(work: impl FnOnce() -> R) -> R {
    local().glibc_heap.take();
    let _inside = (!local().in_allocator.replace(true)).then(|| Inside);
    work()
}

/// The thread's lane, if this call is to be counted.
#[inline(always)]
fn enter() -> Option<(&'static Lane, Inside)> {
    let local = local();
    if local.in_allocator.get() {
        return None;
    }
    let lane = thread::existing_lane().or_else(first_lane).filter(|lane| lane.heap.is_on)?;
    local.in_allocator.set(true);
    local.glibc_heap.take();
    Some((lane, Inside))
}

#[cold]
#[inline(never)]
fn first_lane() -> Option<&'static Lane> {
    if !process::has_environment() || !process::is_on(Source::Memory) {
        return None;
    }
    let calls_to_skip = &local().heap_calls_to_skip;
    if calls_to_skip.replace(calls_to_skip.get().saturating_sub(1)) > 0 {
        return None;
    }
    uncounted(thread::lane).or_else(|| {
        process::count_unrecorded();
        calls_to_skip.set(CALLS_BETWEEN_TRIES);
        None
    })
}

/// glibc's `malloc`, `calloc` and `free` call no hook, so the thread need not be marked as inside.
#[inline(always)]
fn glibc_lane() -> Option<&'static Lane> {
    let local = local();
    local.glibc_heap.get().filter(
        #[inline(always)]
        |_| local.glibc_heap_mark.get().is_some_and(ForkMark::is_set),
    )
}

#[inline(always)]
fn open_short_way(lane: &'static Lane) {
    local().glibc_heap_mark.set(Some(lane.mark));
    local().glibc_heap.set(allocator::is_all_glibcs().then_some(lane));
}

#[inline(always)]
fn allocate_quickly(size: usize, real: impl FnOnce() -> Block) -> Block {
    let Some(lane) = glibc_lane() else { return allocate(size, real) };
    let block = real();
    if block.is_null() {
        block
    } else {
        lane.note_allocation(block, size, allocator::glibc_usable_size(block))
    }
}

#[inline(always)]
fn release_quickly(block: Block, real: impl FnOnce()) {
    let Some(lane) = glibc_lane().filter(|_| !block.is_null()) else { return release(block, real) };
    lane.heap.tally.count_free();
    if lane.heap.shrink(block, allocator::glibc_usable_size(block)) {
        return record_and_release(lane, block, real);
    }
    real();
}

/// Out of line, so that the usual way needs no frame.
#[inline(never)]
fn record_and_release(lane: &Lane, block: Block, real: impl FnOnce()) {
    lane.record_free(block as u64);
    real();
}

#[inline(never)]
fn allocate(size: usize, real: impl FnOnce() -> Block) -> Block {
    let Some((lane, _inside)) = enter() else { return real() };
    let block = real();
    open_short_way(lane);
    if block.is_null() {
        block
    } else {
        lane.note_allocation(block, size, allocator::usable_size(block))
    }
}

#[inline(never)]
fn release(block: Block, real: impl FnOnce()) {
    let Some((lane, _inside)) = (!block.is_null()).then(enter).flatten() else { return real() };
    lane.heap.tally.count_free();
    lane.note_free(block, allocator::usable_size(block));
    real();
    open_short_way(lane);
}

/// It counts as a free and an allocation, whether or not the block moves.
#[inline(always)]
fn reallocate(old: Block, size: usize, real: impl FnOnce() -> Block) -> Block {
    if old.is_null() {
        return allocate(size, real);
    }
    let Some((lane, _inside)) = enter() else { return real() };
    let usable = allocator::usable_size(old);
    let was_recorded = lane.note_free(old, usable);
    let block = real();
    if block.is_null() && size > 0 {
        lane.take_back_free(old, usable, was_recorded);
        return block;
    }
    lane.heap.tally.count_free();
    if !block.is_null() {
        lane.note_allocation(block, size, allocator::usable_size(block));
    }
    block
}

impl Heap {
    pub fn new(plan: &RecorderConfig, tally: HeapTally<'static>) -> Self {
        let heap = Self {
            is_on: plan.sources.contains(Source::Memory),
            records_all: plan.every_allocation,
            tally,
            usual_sizes: Cell::default(),
            untold: Cell::new(0),
            least_untold: if plan.every_allocation { i64::MAX } else { -MAX_UNTOLD },
            order: Order::default(),
            to_pick: Cell::new(0),
            after_pick: Cell::new(0),
            random: Cell::new(monotonic_ns()),
            stack: StackSender::default(),
        };
        heap.to_pick.set(if heap.records_all { -1 } else { heap.next_pick() });
        heap
    }

    /// The bytes from one pick to the next.
    fn next_pick(&self) -> i64 {
        let random = self.random.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random.set(random);
        let pick = (random >> 40) as i64 % STRETCH;
        self.after_pick.replace(STRETCH - pick) + pick
    }

    /// Tells whether the free needs more than counting.
    #[inline(always)]
    fn shrink(&self, block: Block, usable: i64) -> bool {
        self.untold.update(|bytes| bytes - usable);
        self.untold.get() < self.least_untold || sampled::may_hold(block as u64)
    }

    /// How many bytes the block stands for, if it is to be recorded.
    fn weigh(&self, size: i64) -> Option<u64> {
        if self.records_all || size >= STRETCH {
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

impl Lane {
    #[inline(always)]
    fn heap_time(&self, is_shown: bool) -> u64 {
        self.heap.order.stamp(self.clock, self.heap.records_all && !is_shown)
    }

    #[inline(always)]
    fn note_allocation(&self, block: Block, size: usize, usable: i64) -> Block {
        let (heap, size) = (&self.heap, size as u64);
        let ((smallest, count), to_pick) =
            (heap.usual_sizes.get(), heap.to_pick.get().wrapping_sub(size as i64));
        heap.untold.update(|bytes| bytes + usable);
        if size.wrapping_sub(smallest) >= count || to_pick < 0 || heap.untold.get() > MAX_UNTOLD {
            return self.record_allocation(block, size);
        }
        heap.to_pick.set(to_pick);
        heap.tally.count_usual_allocation(size);
        block
    }

    #[inline(never)]
    fn record_allocation(&self, block: Block, size: u64) -> Block {
        let (heap, mut registers, address) = (&self.heap, Registers::here(), block as u64);
        heap.tally.count_allocation(size);
        let (smallest, largest) = heap.tally.range();
        heap.usual_sizes
            .set((smallest, (largest + 1).min(STRETCH as u64).saturating_sub(smallest)));
        // The level and its peak are shown over time.
        let moves_the_level = heap.untold.get() > MAX_UNTOLD;
        let time = self.heap_time(moves_the_level);
        let frame = registers.0[Registers::STACK];
        if let Some(weight) = heap.weigh(size as i64) {
            let write = |record| {
                self.write(time, frame, record);
                true
            };
            let purpose = if heap.records_all {
                Purpose::EveryAllocation
            } else {
                Purpose::SampledAllocation
            };
            let depth =
                heap.stack.send(&mut registers, self.own_stack(), purpose, write).unwrap_or(0);
            self.write(time, frame, Record::Allocate { address, size, weight, depth });
            if !heap.records_all && !sampled::insert(address) {
                self.write(time, frame, Record::Free { address });
            }
        }
        if moves_the_level {
            self.write(time, frame, Record::HeapChange { bytes: heap.untold.take() });
        }
        block
    }

    /// Tells whether the block's end was recorded.
    #[inline(always)]
    fn note_free(&self, block: Block, usable: i64) -> bool {
        self.heap.shrink(block, usable) && self.record_free(block as u64)
    }

    #[inline(never)]
    fn record_free(&self, address: u64) -> bool {
        let heap = &self.heap;
        let is_recorded = heap.records_all || sampled::remove(address);
        let moves_the_level = heap.untold.get() < -MAX_UNTOLD;
        if is_recorded {
            let frame = std::ptr::from_ref(&address) as u64;
            self.write(self.heap_time(moves_the_level), frame, Record::Free { address });
        }
        if moves_the_level {
            self.tell_heap_level();
        }
        is_recorded
    }

    #[cold]
    fn take_back_free(&self, block: Block, usable: i64, was_recorded: bool) {
        self.heap.untold.update(|bytes| bytes + usable);
        self.tell_heap_level();
        if was_recorded && (self.heap.records_all || sampled::insert(block as u64)) {
            self.write_now(Record::Restore {});
        }
    }

    pub fn tell_heap_level(&self) {
        let bytes = self.heap.untold.take();
        if bytes != 0 {
            self.write_now(Record::HeapChange { bytes });
        }
    }

    /// Settles the account of the lane's last thread, which is gone.
    pub fn close_heap_counts(&self) {
        let counts = self.heap.tally.read();
        if !matches!(counts, Record::HeapCounts { allocations: 0, frees: 0, .. }) {
            self.write_now(counts);
            self.heap.tally.clear();
            self.heap.usual_sizes.take();
        }
        self.heap.stack.reset();
    }

    pub fn heap_shortfall(&self) -> Option<Degradation> {
        (self.heap.is_on && allocator::hides_sizes()).then_some(Degradation::HeapLevelUnknown)
    }
}
