//! The allocator that the program would have used: glibc's, or one that it links or preloads.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::Block;
use crate::interpose::allocations::uncounted;
use crate::interpose::{Real, in_any_scope, next, next_of_version};
use crate::sys::{MALLOC_VERSIONS, MappedObject};

/// The address of the allocator's `malloc_usable_size`, or one of these.
static SIZER: AtomicUsize = AtomicUsize::new(UNSET);
const UNSET: usize = 0;
const GLIBC: usize = 1;
const HIDDEN: usize = 2;

/// A library may wrap `malloc` alone, so the allocator is the one that takes blocks back.
static FREE: Real = Real::new("free\0");
static IS_ALL_GLIBCS: AtomicBool = AtomicBool::new(false);

thread_local_block!(fn is_finding() -> Cell<bool>, "rexec_finding_allocator");

/// Before version 2.34, glibc's `dlsym` calls `calloc`, and makes do if that fails.
fn find(name: &CStr) -> usize {
    if is_finding().replace(true) {
        return 0;
    }
    let mut found = next(name);
    // glibc's debugging allocator can be found only by version.
    if found != 0 && share_an_object(found, next(c"gnu_get_libc_version")) {
        let mut versioned =
            MALLOC_VERSIONS.into_iter().map(|version| next_of_version(name, version));
        found = versioned.find(|it| *it != 0).unwrap_or(found);
    }
    is_finding().set(false);
    found
}

fn share_an_object(first: usize, second: usize) -> bool {
    MappedObject::holding(first as u64) == MappedObject::holding(second as u64)
}

fn is_allocators(function: usize) -> bool {
    share_an_object(function, FREE.resolve(find))
}

/// One of the functions that hand out or take back blocks.
pub struct AllocatorFunction {
    real: Real,
    /// Its address, once it and `is_counted` are known.
    address: AtomicUsize,
    is_counted: AtomicBool,
}

impl AllocatorFunction {
    pub const fn new(name_with_nul: &'static str) -> Self {
        let (address, is_counted) = (AtomicUsize::new(0), AtomicBool::new(false));
        Self { real: Real::new(name_with_nul), address, is_counted }
    }

    /// 0 until [`Self::look_up`] has found the real function.
    pub fn known_address(&self) -> usize {
        self.address.load(Acquire)
    }

    /// Whether it is the allocator's. Any other, as libstdc++'s `new`, is built on those that are.
    pub fn is_counted(&self) -> bool {
        self.is_counted.load(Relaxed)
    }

    pub fn look_up_early(&'static self) {
        self.real.look_up_early(find);
        self.remember(self.real.known_address());
    }

    /// Finds the real function, even in a plug-in's scope. One that was loaded before this library
    /// could hide the export may be bound to it.
    pub fn look_up(&self) -> bool {
        self.remember(self.real.resolve(|name| match find(name) {
            0 if !is_finding().get() => in_any_scope(name),
            found => found,
        }))
    }

    fn remember(&self, address: usize) -> bool {
        if address != 0 {
            choose_sizer();
            self.is_counted.store(is_allocators(address), Relaxed);
            self.address.store(address, Release);
        }
        address != 0
    }
}

fn choose_sizer() {
    static MALLOC: Real = Real::new("malloc\0");
    static USABLE_SIZE: Real = Real::new("malloc_usable_size\0");
    static GLIBC_VERSION: Real = Real::new("gnu_get_libc_version\0");
    if SIZER.load(Relaxed) == UNSET {
        let sizer = match USABLE_SIZE.resolve(find) {
            _ if is_allocators(GLIBC_VERSION.resolve(find)) => GLIBC,
            function if function != 0 && is_allocators(function) => function,
            _ => HIDDEN,
        };
        IS_ALL_GLIBCS.store(sizer == GLIBC && is_allocators(MALLOC.resolve(find)), Relaxed);
        SIZER.store(sizer, Relaxed);
    }
}

pub fn hides_sizes() -> bool {
    uncounted(choose_sizer);
    SIZER.load(Relaxed) == HIDDEN
}

/// Whether the allocator is glibc's, with no other library in front of it.
pub fn is_all_glibcs() -> bool {
    IS_ALL_GLIBCS.load(Relaxed)
}

pub fn has_glibcs_blocks() -> bool {
    SIZER.load(Relaxed) == GLIBC
}

/// If the block has a mapping to itself, this is 8 too many.
///
/// # Safety
/// `block` is a live one of glibc's.
pub unsafe fn glibc_usable_size(block: Block) -> i64 {
    // SAFETY: glibc keeps a chunk's size and flags in the word before its block. Its own
    // function would also read the next chunk, which is seldom in the cache.
    (unsafe { block.cast::<i64>().sub(1).read() } & !7) - 8
}

/// 0 if the allocator does not say.
///
/// # Safety
/// `block` is a live one of the allocator's.
#[inline(always)]
pub unsafe fn usable_size(block: Block) -> i64 {
    let sizer = SIZER.load(Relaxed);
    if sizer == GLIBC {
        // SAFETY: as the caller promises.
        unsafe { glibc_usable_size(block) }
    } else if sizer > HIDDEN {
        // SAFETY: it is the `malloc_usable_size` of the allocator that made the block.
        unsafe { std::mem::transmute::<usize, extern "C" fn(Block) -> i64>(sizer)(block) }
    } else {
        0
    }
}
