//! An alternate signal stack for each thread that has none.
//!
//! An overflow can then be recorded, and a sample needs no room on a small thread's or a
//! coroutine's stack.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SS_DISABLE, stack_t, ucontext_t};

use crate::recorder::ThreadState;
use crate::recorder::reserved_signal::{SPARE_STACK_BYTES, spare_stack};
use crate::sys::probe::is_readable;
use crate::sys::{Registers, SIGNAL_FRAME_BYTES, alternate_stack, reserved, system_call};

static PROGRAM_HAS_ITS_OWN: AtomicBool = AtomicBool::new(false);

/// The memory, which passes from each thread to a later one.
struct AltStack(Cell<*mut c_void>);

source_state!(AltStack, Crash);

pub fn install(thread: &ThreadState) {
    let AltStack(memory) = thread.slots.get();
    // A forked child still has its parent's.
    if spare_stack().get().is_null() {
        if memory.get().is_null()
            && let Some(new) = reserved::<u8>(SPARE_STACK_BYTES)
        {
            memory.set(new.leak().as_mut_ptr().cast());
        }
        spare_stack().set(memory.get());
        enable_unless_replaced();
    }
}

pub fn enable_unless_replaced() {
    let ours = stack_t { ss_sp: spare_stack().get(), ss_flags: 0, ss_size: SPARE_STACK_BYTES };
    if !ours.ss_sp.is_null() && alternate_stack().ss_flags & SS_DISABLE != 0 {
        // SAFETY: the memory is this thread's, and is never freed.
        unsafe { system_call(libc::SYS_sigaltstack, [&raw const ours as _, 0, 0, 0]) };
    }
}

pub fn is_ours(stack: &stack_t) -> bool {
    stack.ss_sp == spare_stack().get()
}

/// Notes that the program sets a stack of its own. Returns whether that is its first.
pub fn note_programs() -> bool {
    !PROGRAM_HAS_ITS_OWN.swap(true, Relaxed)
}

/// Whether all alternate stacks are rexec's. One of the program's may be too small for a handler
/// that did not ask for it, or may have been freed.
pub fn all_are_ours() -> bool {
    !PROGRAM_HAS_ITS_OWN.load(Relaxed)
}

/// Whether the interrupted stack lacks the room for a signal's frame.
pub fn was_needed(context: &ucontext_t) -> bool {
    let top = Registers::interrupted(context).stack();
    [256, SIGNAL_FRAME_BYTES].into_iter().any(|depth| !is_readable(top.wrapping_sub(depth)))
}
