//! The signal that rexec reserves: samples arrive by it, and it parks threads at exit.
//!
//! It is signal 32, glibc's SIGCANCEL. glibc lets no program block, catch, ignore or wait for that
//! one, so it is hidden without a single hook, and all of the program's signals stay free. A real
//! cancellation is passed on to glibc's handler.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use libc::{SA_ONSTACK, SI_QUEUE, SI_TIMER, SIG_DFL, SIG_IGN, pthread_t, siginfo_t, ucontext_t};
use rustix::thread::futex;

use super::events::sources;
use crate::interpose::next;
use crate::sys::{
    Handler, SignalAction, change_mask, elf, has_glibcs_thread_pointer, keeping_errno,
    queue_signal, sleep_ms, swap_action,
};

pub const SIGNAL: c_int = 32;
/// The `si_code` of a perf event's overflow, and of its last.
const POLL_IN: c_int = 1;
pub const POLL_HUP: c_int = 6;

/// The handler that ours displaced. Until ours is installed, it is `NOT_INSTALLED`.
static DISPLACED: AtomicUsize = AtomicUsize::new(NOT_INSTALLED);
const NOT_INSTALLED: usize = usize::MAX;
static USES_ALTERNATE_STACKS: AtomicBool = AtomicBool::new(true);

/// How many threads are waiting to exit. The others stay parked while there are any.
pub(super) static EXITING: AtomicU32 = AtomicU32::new(0);
/// How long the rest of `exit` gets before the threads go on. It may need a lock that one holds.
pub(super) const EXIT_GRACE_MS: u64 = 100;

/// Generous, as any handler with `SA_ONSTACK` gets it too. Untouched pages cost nothing.
pub const SPARE_STACK_BYTES: usize = 256 << 10;

thread_local_block!(
    /// The thread's stack for handlers, which the program is not to see, or null.
    pub fn spare_stack() -> Cell<*mut c_void>, "rexec_spare_stack"
);

// The kernel does not switch stacks once the program has an alternate one. A sample near the end of
// the thread's stack would then overflow it with SIGSEGV blocked, and kill a program that recovers.
// A cancellation stays where it is, as it unwinds.
naked_fn!(enter, [call_on_spare_stack!("rexec_spare_stack"),],
    bytes = const SPARE_STACK_BYTES, unless = const libc::SI_TKILL, body = sym handle);

pub fn install() {
    let ours = enter as *const () as usize;
    let flags = if USES_ALTERNATE_STACKS.load(Relaxed) { SA_ONSTACK } else { 0 };
    // The first look at the old handler is in time for a signal that comes at once. The second,
    // which installs ours, catches any change in between.
    for new in [None, Some(&SignalAction::new(ours, flags))] {
        match swap_action(SIGNAL, new).handler {
            handler if handler == ours => return,
            handler => DISPLACED.store(handler, Relaxed),
        }
    }
}

/// For when the program sets an alternate stack of its own. Go needs every handler to run on one,
/// and sets `SA_ONSTACK` itself if it is loaded later.
pub fn keep_off_alternate_stacks() {
    let is_go = |object: &elf::Object| object.defines(b"_cgo_topofstack");
    if elf::with_objects(|objects| objects.iter().any(is_go)) != Some(true) {
        USES_ALTERNATE_STACKS.store(false, Relaxed);
        if is_installed() {
            swap_action(SIGNAL, Some(&SignalAction::new(enter as *const () as usize, 0)));
        }
    }
}

/// Other threads' alarms go on, so the default action, which would end the process, is not put
/// back.
pub fn uninstall() {
    let action = match DISPLACED.swap(NOT_INSTALLED, Relaxed) {
        NOT_INSTALLED => return,
        SIG_DFL => SignalAction::default().with(SIG_IGN, 0),
        handler => SignalAction::default().with(handler, libc::SA_SIGINFO | libc::SA_RESTART),
    };
    swap_action(SIGNAL, Some(&action));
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

/// Makes `thread` wait in the signal's handler, while another is [`EXITING`].
pub(super) fn park(thread: rustix::thread::Pid) {
    install();
    // SAFETY: zeroes are a valid `siginfo_t`.
    let mut info: siginfo_t = unsafe { std::mem::zeroed() };
    (info.si_signo, info.si_code) = (SIGNAL, SI_QUEUE);
    queue_signal(thread, SIGNAL, Some(&info));
}

pub fn set_blocked(blocked: bool) {
    if is_installed() {
        change_mask(if blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK }, 1 << (SIGNAL - 1));
    }
}

unsafe extern "C-unwind" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both to a handler with `SA_SIGINFO`.
    let (cause, interrupted) = unsafe { (&*info, &*context.cast::<ucontext_t>()) };
    if let SI_TIMER | POLL_IN | POLL_HUP = cause.si_code {
        if has_glibcs_thread_pointer() {
            // SAFETY: this is the handler.
            keeping_errno(|| sources().for_each(|it| unsafe { it.alarm(cause, interrupted) }));
        }
        return;
    }
    if cause.si_code == SI_QUEUE {
        while let exiting @ 1.. = EXITING.load(Relaxed) {
            let _ = futex::wait(&EXITING, futex::Flags::PRIVATE, exiting, None);
        }
        return sleep_ms(EXIT_GRACE_MS);
    }
    // Cancellation does not return here, and would leave every signal blocked.
    // SAFETY: a `sigset_t` begins with the kernel's mask.
    change_mask(libc::SIG_SETMASK, unsafe { *(&raw const interrupted.uc_sigmask).cast() });
    match DISPLACED.load(Relaxed) {
        SIG_IGN | NOT_INSTALLED => {}
        SIG_DFL => {
            swap_action(SIGNAL, Some(&SignalAction::default()));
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
        if is_installed() && swap_action(SIGNAL, None).flags() & SA_ONSTACK != 0 {
            // Go may have set that flag since.
            USES_ALTERNATE_STACKS.store(true, Relaxed);
        }
        let _afterwards = Reinstall;
        real(thread)
    }
}
