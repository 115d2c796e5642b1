//! The kernel's coarse clock, read straight from the vDSO's data.
//!
//! It moves on at each scheduler tick, whatever the thread does. Two plain loads read it, where
//! even the vDSO's own function would cost half as much as the CPU's counter. The data's layout
//! changes between kernels, so the clock is found by its value.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceRef;
use rustix::time::{ClockId, clock_gettime};

use super::probe::is_readable;

/// Linux 6.13 has six pages of data below the vDSO.
const MAX_PAGES: u64 = 8;
/// The clock is near the start of its page.
const SEARCHED_WORDS: usize = 256;

/// Seconds and nanoseconds.
#[derive(Clone, Copy)]
pub struct CoarseClock(&'static [AtomicU64; 2]);

static STOPPED: [AtomicU64; 2] = [const { AtomicU64::new(0) }; _];

impl CoarseClock {
    /// For a thread that has not looked for the real one.
    pub fn stopped() -> Self {
        Self(&STOPPED)
    }

    /// `None` without a vDSO, as under valgrind, and where its data lies elsewhere.
    pub fn find() -> Option<Self> {
        static FOUND: OnceRef<[AtomicU64; 2]> = OnceRef::new();
        // A tick may fall into the first search, and make it fail.
        let words = FOUND.get_or_init(|| search().or_else(search).unwrap_or(&STOPPED));
        (!std::ptr::eq(words, &STOPPED)).then_some(Self(words))
    }

    /// Only good for telling whether it has changed. It is never `u64::MAX`.
    pub fn reading(self) -> u64 {
        self.0[0].load(Relaxed).wrapping_add(self.0[1].load(Relaxed))
    }
}

fn search() -> Option<&'static [AtomicU64; 2]> {
    let vdso = super::glibc::auxiliary(libc::AT_SYSINFO_EHDR);
    let page_bytes = rustix::param::page_size() as u64;
    let pages = (1..=MAX_PAGES).filter_map(|count| vdso.checked_sub(count * page_bytes));
    pages.filter(|page| is_readable(*page)).find_map(|page| {
        // SAFETY: the page has just been probed. Only the kernel's holds the present time, and
        // that one stays for good. Relaxed loads suit memory that cannot be written.
        let words = unsafe { &*(page as *const [AtomicU64; SEARCHED_WORDS]) };
        let now = clock_gettime(ClockId::RealtimeCoarse);
        let wanted = [now.tv_sec as u64, now.tv_nsec as u64];
        words.array_windows().find(|pair| pair.each_ref().map(|it| it.load(Relaxed)) == wanted)
    })
}
