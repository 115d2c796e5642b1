//! Memory straight from the kernel. The program's allocator may be mid-call, or not yet set up.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap_anonymous, munmap};

/// Gives each allocation whole pages, which suits the few, long-lived ones made here.
struct Pages;

#[global_allocator]
static PAGES: Pages = Pages;

// SAFETY: each block is a fresh mapping of its own, and nothing here needs more than page
// alignment.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping, at an address of the kernel's choosing, overlaps nothing.
        let block = unsafe { mmap_anonymous(null_mut(), layout.size(), access, MapFlags::PRIVATE) };
        block.map_or(null_mut(), |block| block.cast())
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a block that `alloc` mapped with this size.
        let _ = unsafe { munmap(block.cast(), layout.size()) };
    }
}

/// An empty vector with this capacity. `None` if memory is short, where `Vec` would abort.
pub fn reserved<T>(capacity: usize) -> Option<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(capacity).ok().map(|()| items)
}

/// Moves `values` to memory that is never freed. `None` if memory is short.
pub fn leak<T>(capacity: usize, values: impl IntoIterator<Item = T>) -> Option<&'static [T]> {
    let mut kept = reserved(capacity)?;
    kept.extend(values.into_iter().take(capacity));
    Some(kept.leak())
}

pub fn leak_one<T>(value: T) -> Option<&'static mut T> {
    let mut kept = reserved(1)?;
    kept.push(value);
    kept.leak().first_mut()
}

/// Spreads addresses over a table of `1 << bits` places.
pub fn hash_index(address: u64, bits: u32) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

/// True in the process that made it, and false in its children.
///
/// The kernel clears it, so it also catches `_Fork` and a raw `clone`, which run no fork handlers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct ForkMark(&'static AtomicBool);

impl ForkMark {
    pub fn new() -> Option<Self> {
        let mark = leak_one(AtomicBool::new(true))?;
        // SAFETY: the mark has its page to itself, and zero is a valid value for it.
        let _ = unsafe { madvise(mark.as_ptr().cast(), 1, Advice::LinuxWipeOnFork) };
        Some(Self(mark))
    }

    pub fn is_set(self) -> bool {
        self.0.load(Relaxed)
    }

    /// For the fork handler, since kernels before 4.14 wipe nothing.
    pub fn clear(self) {
        self.0.store(false, Relaxed);
    }
}
