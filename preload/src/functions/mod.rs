//! Timing the program's own functions.
//!
//! A compiler's [`hooks`] work on any CPU. Patching takes a decoder, which only x86-64 has.

mod coroutines;
mod hooks;
#[cfg_attr(not(target_arch = "x86_64"), path = "unpatched.rs")]
mod patched;

use rexec_record::live::Record;

pub use self::patched::{
    forget_unloaded, patch_new_objects, restore_return_address, see_through, settle,
};
use crate::arch::local;
use crate::lane::Lane;

const WORD: u64 = size_of::<u64>() as u64;

fn write(lane: &Lane, frame: u64, record: Record) {
    lane.write(lane.stamp(), frame, record);
}

/// Keeps out the calls that recording itself makes, as of a `memcpy` that the program defines.
fn unless_recording<R>(frame: u64, work: impl FnOnce() -> Option<R>) -> Option<R> {
    let outer = &local().function_frame;
    // A signal handler may have left that one by `longjmp`.
    if outer.get().wrapping_sub(frame).wrapping_sub(1) < 64 << 10 {
        return None;
    }
    outer.set(frame);
    let result = work();
    outer.set(0);
    result
}
