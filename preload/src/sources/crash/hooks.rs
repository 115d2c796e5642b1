//! The hooks by which the program sets signal actions and stacks, and never sees rexec's.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use libc::{SIG_ERR, sighandler_t, stack_t};

use super::altstack;
use super::trampolines::{Action, intercept};
use crate::interpose::next;
use crate::recorder::reserved_signal;
use crate::sys::{NO_STACK, keeping_errno, signal_return};

macro_rules! sigaction_hooks {
    ($($name:ident)*) => {$(hook! {
        fn $name(signal: c_int, new: *const c_void, old: *mut libc::sigaction) -> c_int,
        found by next, else -1,
        |_, real| {
            let result = real(signal, new, old);
            let old = if result == 0 { old } else { null_mut() };
            // SAFETY: glibc has just filled it in.
            if let Some(old) = unsafe { old.as_mut() }
                && let Some(action) = Action::behind(old.sa_sigaction)
            {
                (old.sa_sigaction, old.sa_flags) = (action.handler, old.sa_flags & !action.added);
                if old.sa_restorer.is_some_and(|restorer| Some(restorer as usize) == signal_return()) {
                    (old.sa_flags, old.sa_restorer) = (0, None);
                }
            }
            if !new.is_null() {
                keeping_errno(|| intercept(signal));
            }
            result
        }
    })*};
}

sigaction_hooks!(sigaction __sigaction);

macro_rules! signal_hooks {
    ($($name:ident)*) => {$(hook! {
        fn $name(signal: c_int, handler: sighandler_t) -> sighandler_t,
        found by next, else SIG_ERR,
        |_, real| {
            let old = real(signal, handler);
            keeping_errno(|| intercept(signal));
            Action::behind(old).map_or(old, |action| action.handler)
        }
    })*};
}

signal_hooks!(signal bsd_signal ssignal sysv_signal __sysv_signal sigset);

hook! {
    fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int,
    found by next, else -1,
    |_, real| {
        if !new.is_null() && altstack::note_programs() {
            keeping_errno(|| {
                intercept(libc::SIGSEGV);
                reserved_signal::keep_off_alternate_stacks();
            });
        }
        let result = real(new, old);
        // SAFETY: the kernel has just filled it in.
        if result == 0 && let Some(old) = unsafe { old.as_mut() }
            && altstack::is_ours(old)
        {
            *old = NO_STACK;
        }
        if !new.is_null() {
            altstack::enable_unless_replaced();
        }
        result
    }
}
