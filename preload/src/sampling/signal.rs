//! The signal that samples arrive by, and that halts threads at exit.
//!
//! It is glibc's own cancellation signal. glibc lets no program block, catch, ignore or wait for
//! that one, so it is hidden without a single hook, and all of the program's signals stay free.
//! glibc's handler gets whatever is neither.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr::null;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use libc::{SI_QUEUE, SI_TIMER, SIG_DFL, SIG_IGN, pthread_t, siginfo_t, ucontext_t};

use crate::arch::{Registers, SignalAction};
use crate::hook::{keeping_errno, next};

pub const SIGNAL: c_int = 32;
/// The `si_code` of a perf event's overflow.
const POLL_IN: c_int = 1;

type Handler = unsafe extern "C-unwind" fn(c_int, *mut siginfo_t, *mut c_void);

/// The handler that ours displaced. Until ours is installed, it is `NEVER_INSTALLED`.
static DISPLACED: AtomicUsize = AtomicUsize::new(NEVER_INSTALLED);
const NEVER_INSTALLED: usize = usize::MAX;

pub fn swap_action(signal: c_int, new: *const SignalAction) -> SignalAction {
    let mut old = SignalAction::default();
    // SAFETY: `new` is null or a whole action, and `old` has room for one.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, i64::from(signal), new, &mut old, 8u64) };
    old
}

pub fn install() {
    let ours = handle as Handler as usize;
    // The first look is in time for a signal that comes at once. The second misses no change.
    for new in [null(), &SignalAction::new(ours) as *const _] {
        match swap_action(SIGNAL, new).handler {
            handler if handler == ours => return,
            handler => DISPLACED.store(handler, Relaxed),
        }
    }
}

/// Returns the mask as it was.
pub fn change_mask(how: c_int, signals: *const u64) -> u64 {
    let mut before = 0;
    // SAFETY: both are the kernel's 8-byte sets.
    keeping_errno(|| unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, i64::from(how), signals, &raw mut before, 8u64)
    });
    before
}

/// Makes `thread` call [`crate::standstill::halt`].
pub fn send_halt(thread: rustix::thread::Pid) {
    install();
    // SAFETY: zeroes are a valid `siginfo_t`.
    let mut info: siginfo_t = unsafe { std::mem::zeroed() };
    (info.si_signo, info.si_code) = (SIGNAL, SI_QUEUE);
    send_to_thread(thread, &info);
}

pub fn send_to_thread(thread: rustix::thread::Pid, info: &siginfo_t) {
    let (process, thread) = (std::process::id() as i64, i64::from(thread.as_raw_pid()));
    let signal = i64::from(info.si_signo);
    // SAFETY: the call only reads `info`.
    unsafe {
        // A sandbox may forbid the first.
        if libc::syscall(libc::SYS_rt_tgsigqueueinfo, process, thread, signal, info) != 0
            && info.si_signo != SIGNAL
        {
            libc::syscall(libc::SYS_tgkill, process, thread, signal);
        }
    }
}

pub fn without_signals(work: impl FnOnce()) {
    let before = change_mask(libc::SIG_BLOCK, &u64::MAX);
    work();
    change_mask(libc::SIG_SETMASK, &before);
}

pub fn set_blocked(blocked: bool) {
    if DISPLACED.load(Relaxed) != NEVER_INSTALLED {
        change_mask(
            if blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK },
            &(1 << (SIGNAL - 1)),
        );
    }
}

unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler with `SA_SIGINFO`.
    let (cause, interrupted) = unsafe { (&*info, &*context.cast::<ucontext_t>()) };
    if let SI_TIMER | POLL_IN = cause.si_code {
        let (registers, by_timer) =
            (Registers::interrupted(interrupted), cause.si_code == SI_TIMER);
        // SAFETY: a timer's `si_overrun` is where a sender's `si_uid` would be.
        let missed = if by_timer { unsafe { cause.si_uid() } } else { 0 };
        return keeping_errno(|| super::take_sample(registers, 1 + u64::from(missed), by_timer));
    }
    if cause.si_code == SI_QUEUE {
        return crate::standstill::halt();
    }
    // Cancellation does not return here, and would leave every signal blocked.
    change_mask(libc::SIG_SETMASK, (&raw const interrupted.uc_sigmask).cast());
    match DISPLACED.load(Relaxed) {
        SIG_IGN | NEVER_INSTALLED => {}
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
        if DISPLACED.load(Relaxed) != NEVER_INSTALLED {
            keeping_errno(install);
        }
    }
}

hook! {
    fn pthread_cancel(thread: pthread_t) -> c_int,
    found by next, else libc::ENOSYS,
    |_, real| {
        let _afterwards = Reinstall;
        real(thread)
    }
}
