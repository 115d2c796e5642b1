//! An alternate signal stack for each thread that has none.
//!
//! An overflow can then be recorded, and a sample needs no room on a small thread's or a
//! coroutine's stack.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SS_DISABLE, SS_ONSTACK, stack_t, ucontext_t};

use crate::arch::{Registers, SIGNAL_FRAME_BYTES, local, system_call};
use crate::hook::{keeping_errno, next};
use crate::unwind::is_readable;
use crate::{crash, sampling};

/// Generous, as any handler with `SA_ONSTACK` gets it too. Untouched pages cost nothing.
const BYTES: usize = 256 << 10;
const NONE: stack_t = stack_t { ss_sp: null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

static PROGRAM_HAS_ITS_OWN: AtomicBool = AtomicBool::new(false);

/// A lane's, which it keeps for its next thread.
#[derive(Default)]
pub struct SpareStack(Cell<*mut c_void>);

impl SpareStack {
    pub fn lend_to_thread(&self) {
        // A forked child still has its parent's.
        if !local().spare_stack.get().is_null() {
            return;
        }
        let mut memory = Vec::<u8>::new();
        if self.0.get().is_null() {
            let Ok(()) = memory.try_reserve_exact(BYTES) else { return };
            self.0.set(memory.leak().as_mut_ptr().cast());
        }
        local().spare_stack.set(self.0.get());
        fill_vacancy();
    }
}

fn fill_vacancy() {
    let spare = local().spare_stack.get();
    if !spare.is_null() && swap(null()).ss_flags & SS_DISABLE != 0 {
        swap(&stack_t { ss_sp: spare, ss_flags: 0, ss_size: BYTES });
    }
}

fn swap(new: *const stack_t) -> stack_t {
    let mut old = NONE;
    // SAFETY: `new` is null or names memory that is never freed, and `old` is writable.
    unsafe { system_call(libc::SYS_sigaltstack, [new as _, &raw mut old as _, 0, 0]) };
    old
}

pub fn is_on_an_alternate_stack() -> bool {
    swap(null()).ss_flags & SS_ONSTACK != 0
}

/// A stack of the program's may be too small for a handler that did not ask for it, or long freed.
pub fn is_the_only_kind() -> bool {
    !PROGRAM_HAS_ITS_OWN.load(Relaxed)
}

/// Whether the interrupted stack lacks the room for a signal's frame.
pub fn was_needed(context: &ucontext_t) -> bool {
    let top = Registers::interrupted(context).0[Registers::STACK];
    [256, SIGNAL_FRAME_BYTES].into_iter().any(|depth| !is_readable(top.wrapping_sub(depth)))
}

hook! {
    fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int,
    found by next, else -1,
    |_, real| {
        if !new.is_null() && !PROGRAM_HAS_ITS_OWN.swap(true, Relaxed) {
            keeping_errno(|| {
                crash::cover(libc::SIGSEGV);
                sampling::signal::keep_off_alternate_stacks();
            });
        }
        let result = real(new, old);
        // SAFETY: the kernel has just filled it in.
        if result == 0 && let Some(old) = unsafe { old.as_mut() }
            && old.ss_sp == local().spare_stack.get()
        {
            *old = NONE;
        }
        if !new.is_null() {
            fill_vacancy();
        }
        result
    }
}
