//! The hook on `syscall`, which watches the few system calls that concern rexec. For the others,
//! its stub only jumps to the real function.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};

use libc::{SYS_futex, SYS_prctl, SYS_rt_sigaction, SYS_seccomp};
use rexec_record::stored::schema::Blocker;

use super::detach;
use crate::interpose::{Real, next};
use crate::recorder::reserved_signal;
use crate::sources::crash;
use crate::sources::sampling::blocked;
use crate::sys::{SignalAction, probe};

static REAL: Real = Real::new("syscall\0");

selective_stub!("syscall", [SYS_futex, SYS_prctl, SYS_rt_sigaction, SYS_seccomp], REAL, watch);
look_up_early!(REAL.look_up_early(next));

// Any call comes here until the real function is known.
hook_fn!(fn watch(_, _, number: c_int, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    type Function = unsafe extern "C-unwind" fn(c_long, ...) -> c_long;
    // SAFETY: the address is null or that of the function of this name.
    let Some(real) = (unsafe { REAL.function::<Function>(next) }) else { return -1 };
    let number = c_long::from(number);
    // SAFETY: these are the program's arguments, or null in place of an optional one.
    let call = |b: usize| unsafe { real(number, a, b, c, d, e, f) };
    if number == SYS_futex {
        if matches!(b as c_int & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) {
            return blocked::watch(|| call(b), || (REAL.known_address(), Blocker::Futex));
        }
    } else if number == SYS_rt_sigaction {
        // SAFETY: these are the program's arguments.
        return unsafe { change_action(a as c_int, b, c as *mut SignalAction, call) };
    } else if number == SYS_seccomp {
        detach::before_seccomp(a as u32, b as u32, c);
    } else if number == SYS_prctl {
        detach::before_prctl(a as c_int, b as u32, c);
    }
    call(b)
});

/// Keeps the reserved signal's handler in place. Launchers reset every signal by this system call,
/// even glibc's own, and the next sample would then be fatal.
///
/// # Safety
/// `call` makes the system call, with `old` as the place for the old action.
unsafe fn change_action(
    number: c_int,
    new: usize,
    old: *mut SignalAction,
    call: impl Fn(usize) -> c_long,
) -> c_long {
    let displaced = reserved_signal::displaced().filter(|_| number == reserved_signal::SIGNAL);
    let held_back = displaced.and_then(|_| probe::read::<SignalAction>(new as u64));
    let result = call(if held_back.is_some() { 0 } else { new });
    if result != 0 {
        return result;
    }
    held_back.inspect(|action| reserved_signal::set_displaced(action.handler));
    if !old.is_null() {
        // SAFETY: the kernel has just filled it in.
        unsafe {
            let seen = old.read_unaligned();
            old.write_unaligned(
                displaced.map_or(crash::programs_action(seen), |it| seen.with(it, seen.flags())),
            );
        }
    }
    result
}
