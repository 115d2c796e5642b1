//! The timer or perf event that signals one thread.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use rexec_record::counters::Counter;
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::thread::gettid;

use crate::recorder::reserved_signal::SIGNAL;
use crate::sys::system_call;

/// Zeroes are `None`, as a thread-local block needs.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Alarm {
    None = 0,
    Timer(c_int),
    /// The perf descriptor is closed after `mmap`, and this mapping keeps the event alive until an
    /// exec.
    Perf(Page),
}

/// Only [`Alarm::perf`] makes one.
#[derive(Clone, Copy)]
pub struct Page(*mut c_void);

impl Alarm {
    /// glibc's `timer_create` may allocate, so these are the system calls.
    pub fn timer(clock: libc::clockid_t, first_ns: u64, period_ns: u64) -> Option<Self> {
        let time = |ns| libc::timespec { tv_sec: ns / 1_000_000_000, tv_nsec: ns % 1_000_000_000 };
        let (first_ns, period_ns) = (first_ns as i64, period_ns as i64);
        let times = libc::itimerspec { it_interval: time(period_ns), it_value: time(first_ns) };
        let mut id: c_int = 0;
        // SAFETY: zeroes are a valid `sigevent`, and each call gets the structures that it takes.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
            event.sigev_notify_thread_id = gettid().as_raw_pid();
            if libc::syscall(libc::SYS_timer_create, i64::from(clock), &event, &mut id) != 0 {
                return None;
            }
            libc::syscall(libc::SYS_timer_settime, i64::from(id), 0i64, &times, 0u64);
        }
        Some(Self::Timer(id))
    }

    /// It stops after this many `signals`, of which the last has `POLL_HUP`.
    pub fn perf(counter: Counter, period: u64, signals: u16) -> Option<Self> {
        const PERF_EVENT_IOC_REFRESH: libc::Ioctl = 0x2402;
        const F_SETSIG: c_int = 10;
        const F_SETOWN_EX: c_int = 15;
        const F_OWNER_TID: c_int = 0;
        let event = counter.open_stopped(period).ok()?;
        let (descriptor, owner) = (event.as_raw_fd(), [F_OWNER_TID, gettid().as_raw_pid()]);
        // SAFETY: each command gets the argument that it takes, and a new mapping overlaps nothing.
        unsafe {
            let is_routed = libc::fcntl(descriptor, F_SETSIG, SIGNAL) == 0
                && libc::fcntl(descriptor, F_SETOWN_EX, &owner) == 0
                && libc::fcntl(descriptor, libc::F_SETFL, libc::O_ASYNC) == 0;
            if !is_routed {
                return None;
            }
            let size = rustix::param::page_size();
            let page = mmap(null_mut(), size, ProtFlags::READ, MapFlags::SHARED, &event, 0).ok()?;
            libc::ioctl(descriptor, PERF_EVENT_IOC_REFRESH, c_int::from(signals));
            Some(Self::Perf(Page(page)))
        }
    }

    /// Only for the process that made it: a child inherits neither kind.
    pub fn stop(self) {
        // SAFETY: the timer or the page is this thread's own, and nothing else refers to it.
        unsafe {
            match self {
                Self::None => {}
                Self::Timer(id) => _ = libc::syscall(libc::SYS_timer_delete, i64::from(id)),
                Self::Perf(Page(page)) => _ = munmap(page, rustix::param::page_size()),
            }
        }
    }
}

/// The microseconds of user and system time that the kernel's ticks have charged to the calling
/// thread, modulo 2³².
pub fn user_and_system_ticks() -> [u32; 2] {
    // The calling thread's `CPUCLOCK_PROF` and `CPUCLOCK_VIRT`. Unlike `getrusage`, they are not
    // scaled.
    let [all, user] = [-4, -3].map(|clock| {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        let arguments = [clock as isize as usize, &raw mut time as usize, 0, 0];
        // SAFETY: the call only fills in `time`.
        unsafe { system_call(libc::SYS_clock_gettime, arguments) };
        (time.tv_sec * 1_000_000 + time.tv_nsec / 1000) as u32
    });
    [user, all.wrapping_sub(user)]
}
