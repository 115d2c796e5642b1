//! Signals, which rexec only ever blocks and waits for: a handler would change what the program
//! inherits.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::{Duration, SystemTime};

use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, c_int, siginfo_t, sigset_t};

pub struct Mask(sigset_t);

impl Mask {
    pub fn restore(&self) {
        // SAFETY: the set is valid, and the old mask is not asked for.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.0, null_mut()) };
    }
}

pub fn all_but_faults() -> Vec<c_int> {
    let faults = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS];
    (1..=libc::SIGRTMAX()).filter(|signal| !faults.contains(signal)).collect()
}

fn set_of(signals: &[c_int]) -> sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        signals.iter().for_each(|signal| _ = libc::sigaddset(set.as_mut_ptr(), *signal));
        set.assume_init()
    }
}

/// Returns the mask as it was.
pub fn block(signals: &[c_int]) -> Mask {
    let mut before = set_of(&[]);
    // SAFETY: both sets are valid.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &set_of(signals), &mut before) };
    Mask(before)
}

fn is_pending(signal: c_int) -> bool {
    let mut pending = set_of(&[]);
    // SAFETY: the set is valid and writable.
    unsafe { libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1 }
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

/// Waits for one of `signals`, which must be blocked.
pub fn take(signals: &[c_int], timeout: Duration) -> Option<siginfo_t> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: the set and the timeout are valid, and `info` is filled in on success.
    unsafe {
        let signal = libc::sigtimedwait(&set_of(signals), info.as_mut_ptr(), &timespec(timeout));
        (signal > 0).then(|| info.assume_init())
    }
}

/// Those of `signals` that `work` causes neither act nor stay pending.
pub fn dropping<R>(signals: &[c_int], work: impl FnOnce() -> R) -> R {
    let before = block(signals);
    let fresh: Vec<_> = signals.iter().copied().filter(|signal| !is_pending(*signal)).collect();
    let result = work();
    while take(&fresh, Duration::ZERO).is_some() {}
    before.restore();
    result
}

/// Has the kernel send `signal` to this process at each multiple of `period` on the wall clock.
pub fn repeat(signal: c_int, period: Duration) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let first = Duration::from_secs((now.as_secs() / period.as_secs() + 1) * period.as_secs());
    let times = libc::itimerspec { it_interval: timespec(period), it_value: timespec(first) };
    let mut timer = null_mut();
    // SAFETY: zeroes are a valid `sigevent`, and each call gets the structures that it takes.
    unsafe {
        let mut event: libc::sigevent = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, signal);
        if libc::timer_create(libc::CLOCK_REALTIME, &mut event, &mut timer) == 0 {
            libc::timer_settime(timer, libc::TIMER_ABSTIME, &times, null_mut());
        }
    }
}

pub fn send(pid: c_int, signal: c_int) {
    // SAFETY: it touches no memory.
    unsafe { libc::kill(pid, signal) };
}

/// Returns the disposition as it was. `disposition` is `SIG_DFL` or `SIG_IGN`.
pub fn dispose(signal: c_int, disposition: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: no code is installed.
    unsafe { libc::signal(signal, disposition) }
}
