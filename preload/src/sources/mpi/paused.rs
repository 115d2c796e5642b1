//! The time of calls that are made during a pause.
//!
//! Their messages are still counted, so that later ones can be matched. Their time only orders them
//! among other threads' calls. So while one thread alone uses MPI, they do not read the clock.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::recorder::ThreadState;

/// The address of the thread that has started MPI, until another one may use it too.
static SOLE_THREAD: AtomicUsize = AtomicUsize::new(0);
static IS_SHARED: AtomicBool = AtomicBool::new(false);
static INIT_TICK: AtomicU64 = AtomicU64::new(0);

pub fn note_init(thread: &ThreadState, tick: u64) {
    INIT_TICK.store(tick, Relaxed);
    if !IS_SHARED.load(Relaxed) {
        SOLE_THREAD.store(std::ptr::from_ref(thread).addr(), Relaxed);
    }
}

pub fn note_shared() {
    IS_SHARED.store(true, Relaxed);
    SOLE_THREAD.store(0, Relaxed);
}

#[inline(always)]
pub fn stamp(thread: &ThreadState) -> u64 {
    match SOLE_THREAD.load(Relaxed) {
        sole if sole == std::ptr::from_ref(thread).addr() => INIT_TICK.load(Relaxed),
        sole => read_clock(thread, sole != 0),
    }
}

/// Programs call MPI from several threads without having asked for that.
#[inline(never)]
fn read_clock(thread: &ThreadState, is_second_thread: bool) -> u64 {
    if is_second_thread {
        note_shared();
    }
    thread.stamp()
}
