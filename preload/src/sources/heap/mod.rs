//! The heap: exact counts, its level, and the stacks of all allocations or of a sample.
//!
//! Blocks get no header, and a call's usual path touches only its own thread's counters.
//!
//! # Safety
//! Each `unsafe fn` here must be given a live block or null, and a `real` that calls the program's
//! allocator.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod account;
mod allocator;
mod hooks;
mod namespaces;
mod order;
mod sampled;

use std::cell::Cell;
use std::ffi::c_void;

use rexec_record::sources::Source;
use rexec_record::stored::schema::Degradation;

use self::account::Account;
pub use self::account::stack_sender;
pub use self::namespaces::hook_in_namespace;
use crate::interpose::allocations::{self, Nested, uncounted};
use crate::recorder::{Lifecycle, ThreadState, process, thread};
use crate::sys::ForkMark;

type Block = *mut c_void;

/// A thread that can get no state asks again only after this many calls.
const CALLS_BETWEEN_TRIES: u32 = 1 << 16;

thread_local_block!(fn calls_to_skip() -> Cell<u32>, "rexec_heap_calls_to_skip");

pub struct Memory;

impl Lifecycle for Memory {
    fn thread_reset(&self, thread: &ThreadState) {
        Account(thread).reset();
    }

    fn thread_start(&self, thread: &ThreadState) {
        if Account(thread).is_on() && allocator::hides_sizes() {
            thread.degrade(Degradation::HeapLevelUnknown);
        }
    }

    fn flush(&self, thread: &ThreadState) {
        Account(thread).write_level();
    }
}

/// The thread's account, if this call is to be counted.
#[inline(always)]
fn enter() -> Option<(Account<'static>, Nested)> {
    let local = allocations::local();
    if local.is_nested.get() {
        return None;
    }
    let account = Account(thread::existing().or_else(first_use)?);
    account.is_on().then(|| (account, Nested::enter(local)))
}

#[cold]
#[inline(never)]
fn first_use() -> Option<&'static ThreadState> {
    if !process::has_environment() || !process::is_on(Source::Memory) {
        return None;
    }
    if calls_to_skip().replace(calls_to_skip().get().saturating_sub(1)) > 0 {
        return None;
    }
    uncounted(thread::current).or_else(|| {
        process::count_unrecorded();
        calls_to_skip().set(CALLS_BETWEEN_TRIES);
        None
    })
}

/// The account, where the allocator is glibc's. Its `malloc`, `calloc` and `free` call no hook, so
/// the thread need not be marked as inside them.
#[inline(always)]
fn fast_path() -> Option<Account<'static>> {
    let local = allocations::local();
    // SAFETY: only `open_fast_path` sets it, to a state that is never freed.
    let thread = unsafe { local.fast_path.get().cast::<ThreadState>().as_ref() }?;
    local.fast_path_mark.get().is_some_and(ForkMark::is_set).then_some(Account(thread))
}

#[inline(always)]
fn open_fast_path(Account(thread): Account<'static>) {
    if allocator::is_all_glibcs() {
        let local = allocations::local();
        local.fast_path_mark.set(Some(thread.mark));
        local.fast_path.set(std::ptr::from_ref(thread).cast());
    }
}

#[inline(always)]
unsafe fn allocate_quickly(size: usize, real: impl FnOnce() -> Block) -> Block {
    let Some(account) = fast_path() else { return allocate(size, real) };
    let block = real();
    if block.is_null() {
        return block;
    }
    account.note_allocation(block, size, allocator::glibc_usable_size(block))
}

#[inline(always)]
unsafe fn release_quickly(block: Block, real: impl FnOnce()) {
    let Some(account) = fast_path().filter(|_| !block.is_null()) else {
        return release(block, real);
    };
    account.0.tally.count_free();
    if account.shrink(block, allocator::glibc_usable_size(block)) {
        return record_and_release(account, block, real);
    }
    real();
}

/// Out of line, so that the fast path needs no frame.
#[inline(never)]
fn record_and_release(account: Account, block: Block, real: impl FnOnce()) {
    account.record_free(block as u64);
    real();
}

#[inline(never)]
unsafe fn allocate(size: usize, real: impl FnOnce() -> Block) -> Block {
    let Some((account, _nested)) = enter() else { return real() };
    let block = real();
    open_fast_path(account);
    if block.is_null() {
        return block;
    }
    account.note_allocation(block, size, allocator::usable_size(block))
}

#[inline(never)]
unsafe fn release(block: Block, real: impl FnOnce()) {
    let Some((account, _nested)) = (if block.is_null() { None } else { enter() }) else {
        return real();
    };
    account.0.tally.count_free();
    account.note_free(block, allocator::usable_size(block));
    real();
    open_fast_path(account);
}

/// It counts as a free and an allocation, whether or not the block moves.
#[inline(always)]
unsafe fn reallocate(old: Block, size: usize, real: impl FnOnce() -> Block) -> Block {
    if old.is_null() {
        return allocate(size, real);
    }
    let Some((account, _nested)) = enter() else { return real() };
    let usable = allocator::usable_size(old);
    let was_recorded = account.note_free(old, usable);
    let block = real();
    if block.is_null() && size > 0 {
        account.take_back_free(old, usable, was_recorded);
        return block;
    }
    account.0.tally.count_free();
    if !block.is_null() {
        account.note_allocation(block, size, allocator::usable_size(block));
    }
    block
}
