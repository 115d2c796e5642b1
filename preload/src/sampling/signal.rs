//! The signal that samples arrive by, and that halts threads at exit.
//!
//! It is glibc's own cancellation signal. glibc lets no program block, catch, ignore or wait for
//! that one, so it is hidden without a single hook, and all of the program's signals stay free.
//! glibc's handler gets whatever is neither.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{SA_ONSTACK, SI_QUEUE, SI_TIMER, SIG_DFL, SIG_IGN, pthread_t, siginfo_t, ucontext_t};

use super::clock::Ring;
use crate::arch::{Registers, has_glibcs_thread_pointer, system_call};
use crate::elf;
use crate::hook::{keeping_errno, next};
use crate::signal_action::SignalAction;

pub const SIGNAL: c_int = 32;
/// The `si_code` of a perf event's overflow, and of its last.
const POLL_IN: c_int = 1;
const POLL_HUP: c_int = 6;

pub type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// The handler that ours displaced. Until ours is installed, it is `NOT_INSTALLED`.
static DISPLACED: AtomicUsize = AtomicUsize::new(NOT_INSTALLED);
const NOT_INSTALLED: usize = usize::MAX;
static USES_ALTERNATE_STACKS: AtomicBool = AtomicBool::new(true);

pub fn swap_action(signal: c_int, new: *const SignalAction) -> SignalAction {
    let mut old = SignalAction::default();
    // SAFETY: `new` is null or a whole action, and `old` has room for one.
    unsafe { system_call(libc::SYS_rt_sigaction, [signal as _, new as _, &raw mut old as _, 8]) };
    old
}

pub fn install() {
    let ours = handle as Handler as usize;
    let flags = if USES_ALTERNATE_STACKS.load(Relaxed) { SA_ONSTACK } else { 0 };
    // The first look is in time for a signal that comes at once. The second misses no change.
    for new in [null(), &SignalAction::new(ours, flags) as *const _] {
        match swap_action(SIGNAL, new).handler {
            handler if handler == ours => return,
            handler => DISPLACED.store(handler, Relaxed),
        }
    }
}

/// For when the program brings such a stack of its own. Go must have every handler on one, and sets
/// the flag itself if it is loaded later.
pub fn keep_off_alternate_stacks() {
    let is_go = |object: &elf::Object| object.defines(b"_cgo_topofstack");
    if elf::with_objects(|objects| objects.iter().any(is_go)) != Some(true) {
        USES_ALTERNATE_STACKS.store(false, Relaxed);
        if is_installed() {
            swap_action(SIGNAL, &SignalAction::new(handle as Handler as usize, 0));
        }
    }
}

/// Other threads' alarms go on, so the default action, which would end the process, is not put back.
pub fn uninstall() {
    let action = match DISPLACED.swap(NOT_INSTALLED, Relaxed) {
        NOT_INSTALLED => return,
        SIG_DFL => SignalAction::default().with(SIG_IGN, 0),
        handler => SignalAction::default().with(handler, libc::SA_SIGINFO | libc::SA_RESTART),
    };
    swap_action(SIGNAL, &action);
}

/// The handler that the signal would have without rexec, while it has rexec's.
pub fn displaced() -> Option<usize> {
    Some(DISPLACED.load(Relaxed)).filter(|handler| *handler != NOT_INSTALLED)
}

pub fn set_displaced(handler: usize) {
    DISPLACED.store(handler, Relaxed);
}

fn is_installed() -> bool {
    displaced().is_some()
}

/// Returns the mask as it was.
pub fn change_mask(how: c_int, signals: *const u64) -> u64 {
    let mut before = 0;
    // SAFETY: both are the kernel's 8-byte sets.
    unsafe {
        system_call(libc::SYS_rt_sigprocmask, [how as _, signals as _, &raw mut before as _, 8])
    };
    before
}

/// Makes `thread` call [`crate::standstill::halt`].
pub fn send_halt(thread: rustix::thread::Pid) {
    install();
    // SAFETY: zeroes are a valid `siginfo_t`.
    let mut info: siginfo_t = unsafe { std::mem::zeroed() };
    (info.si_signo, info.si_code) = (SIGNAL, SI_QUEUE);
    send_to_thread(thread, SIGNAL, Some(&info));
}

pub fn send_to_thread(thread: rustix::thread::Pid, signal: c_int, info: Option<&siginfo_t>) {
    let (process, thread) = (rustix::process::getpid().as_raw_pid(), thread.as_raw_pid());
    let arguments =
        [process as _, thread as _, signal as _, info.map_or(0, |info| &raw const *info as _)];
    // SAFETY: the calls only read `info`.
    unsafe {
        // A sandbox may forbid the first.
        if system_call(libc::SYS_rt_tgsigqueueinfo, arguments) != 0 && signal != SIGNAL {
            system_call(libc::SYS_tgkill, arguments);
        }
    }
}

pub fn without_signals(work: impl FnOnce()) {
    let before = change_mask(libc::SIG_BLOCK, &u64::MAX);
    work();
    change_mask(libc::SIG_SETMASK, &before);
}

pub fn set_blocked(blocked: bool) {
    if is_installed() {
        change_mask(
            if blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK },
            &(1 << (SIGNAL - 1)),
        );
    }
}

unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler with `SA_SIGINFO`.
    let (cause, interrupted) = unsafe { (&*info, &*context.cast::<ucontext_t>()) };
    if let SI_TIMER | POLL_IN | POLL_HUP = cause.si_code {
        if !has_glibcs_thread_pointer() {
            return;
        }
        let ring = match cause.si_code {
            // SAFETY: a timer's `si_overrun` is where a sender's `si_uid` would be.
            SI_TIMER => Ring::Timer { periods: 1 + u64::from(unsafe { cause.si_uid() }) },
            POLL_HUP => Ring::LastOverflow,
            _ => Ring::Overflow,
        };
        return keeping_errno(|| super::take_sample(Registers::interrupted(interrupted), ring));
    }
    if cause.si_code == SI_QUEUE {
        return crate::standstill::halt();
    }
    // Cancellation does not return here, and would leave every signal blocked.
    change_mask(libc::SIG_SETMASK, (&raw const interrupted.uc_sigmask).cast());
    match DISPLACED.load(Relaxed) {
        SIG_IGN | NOT_INSTALLED => {}
        SIG_DFL => {
            swap_action(SIGNAL, &SignalAction::default());
            // SAFETY: the signal now ends the process, as it would have without rexec.
            unsafe { libc::kill(libc::getpid(), SIGNAL) };
        }
        // SAFETY: it was installed as this signal's handler.
        handler => unsafe { std::mem::transmute::<usize, Handler>(handler)(signal, info, context) },
    }
}

/// Since version 2.34, glibc installs its handler in the first `pthread_cancel`.
struct Reinstall;

impl Drop for Reinstall {
    fn drop(&mut self) {
        if is_installed() {
            install();
        }
    }
}

hook! {
    fn pthread_cancel(thread: pthread_t) -> c_int,
    found by next, else libc::ENOSYS,
    |_, real| {
        if is_installed() && swap_action(SIGNAL, null()).flags() & SA_ONSTACK != 0 {
            // Go may have asked for it since.
            USES_ALTERNATE_STACKS.store(true, Relaxed);
        }
        let _afterwards = Reinstall;
        real(thread)
    }
}
