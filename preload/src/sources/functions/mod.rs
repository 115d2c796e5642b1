//! Timing the program's own functions.
//!
//! They either call a compiler's [`hooks`], or are [`patched`].

mod coroutines;
mod hooks;
mod patched;

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use self::patched::{Patched, restore_return_address};
use crate::recorder::{Encoded, Lifecycle, Nesting, ThreadState};
use crate::unwind::Overlay;

const WORD: u64 = size_of::<u64>() as u64;

/// For each call that the compiler's hooks have reported, whether it began in a pause.
struct HiddenCalls(Nesting);

source_state!(HiddenCalls, Functions);
// The frame of the call that Rust code is recording at the moment, or 0.
thread_local_block!(fn recording_frame() -> Cell<u64>, "rexec_function_frame");

pub struct Functions;

impl Lifecycle for Functions {
    fn init(&self) {
        patched::patch_new_objects();
    }

    fn thread_reset(&self, thread: &ThreadState) {
        thread.slots.get::<HiddenCalls>().0.clear();
    }

    fn longjmp(&self, _: u64) -> bool {
        is_timing()
    }

    fn unloaded(&self) {
        patched::forget_unloaded();
    }
}

static IS_TIMING: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn note_timing() {
    if !IS_TIMING.load(Relaxed) {
        IS_TIMING.store(true, Relaxed);
    }
}

/// Whether any of the program's functions is timed.
fn is_timing() -> bool {
    IS_TIMING.load(Relaxed)
}

/// The return address that would be on the stack if no function were patched.
pub fn original_return_address(address: u64) -> u64 {
    <Patched as Overlay>::original_return_address(address)
}

#[inline(always)]
fn write<const N: usize>(thread: &ThreadState, frame: u64, record: Encoded<N>) {
    thread.write(thread.stamp(), frame, record);
}

/// Skips `work` for a call that the recording itself makes, such as to a `memcpy` that the program
/// defines.
fn unless_recording<R>(frame: u64, work: impl FnOnce() -> Option<R>) -> Option<R> {
    let outer = recording_frame();
    // Only a frame close below counts, as a signal handler may have left the outer call by
    // `longjmp`.
    if outer.get().wrapping_sub(frame).wrapping_sub(1) < 64 << 10 {
        return None;
    }
    outer.set(frame);
    let result = work();
    outer.set(0);
    result
}
