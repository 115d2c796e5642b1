//! The hooks on locks. Each first tries its lock, and records a call only if that has to wait.
//!
//! # Safety
//! Each `unsafe fn` here must be given the lock or the deadline that the program has passed to a
//! hook.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;

use libc::{EBUSY, ENOSYS, ETIMEDOUT, clockid_t, pthread_mutex_t, pthread_rwlock_t, timespec};
use rexec_record::sources::Source;
use rustix::time::{ClockId, Timespec, clock_gettime};

use super::{Deadline, wait_for};
use crate::interpose::{Real, next};
use crate::recorder::{process, thread};
use crate::sys::{MUTEX_KIND_INDEX, MUTEX_OWNER_INDEX, function_at};

/// How taking a lock without waiting went.
enum Attempt {
    Done(c_int),
    /// It is held, so there will be a wait to record. A mutex tells by whom.
    Contended(Option<u32>),
    /// The real function must be called, and is not expected to wait.
    NotMade,
}

impl From<c_int> for Attempt {
    #[inline(always)]
    fn from(result: c_int) -> Self {
        if result == EBUSY { Self::Contended(None) } else { Self::Done(result) }
    }
}

unsafe fn mutex_word(mutex: *mut pthread_mutex_t, index: usize) -> i32 {
    // SAFETY: the program passed a mutex, which begins with `int`s. The first is its lock word.
    unsafe { AtomicI32::from_ptr(mutex.cast::<i32>().add(index)) }.load(Relaxed)
}

#[inline(always)]
unsafe fn try_mutex(mutex: *mut pthread_mutex_t) -> Attempt {
    const ROBUST: i32 = 16;
    const OWNER: i32 = 0x3fff_ffff;
    let word = |index| mutex_word(mutex, index);
    if word(MUTEX_KIND_INDEX) & ROBUST != 0 {
        // glibc's trylock leaves an unrecoverable robust mutex locked, and the next locker hangs.
        let owner = word(0) & OWNER;
        let is_foreign = owner != 0 && owner != rustix::thread::gettid().as_raw_pid();
        return if is_foreign { Attempt::Contended(Some(owner as u32)) } else { Attempt::NotMade };
    }
    // SAFETY: the program passed a mutex.
    match unsafe { libc::pthread_mutex_trylock(mutex) } {
        EBUSY => Attempt::Contended(Some(word(MUTEX_OWNER_INDEX) as u32).filter(|tid| *tid != 0)),
        result => Attempt::Done(result),
    }
}

/// C11 has the same mutex and the same code for success, but its own for errors.
#[inline(always)]
unsafe fn try_c11_mutex(mutex: *mut pthread_mutex_t) -> Attempt {
    match try_mutex(mutex) {
        Attempt::Done(error) if error != 0 => Attempt::NotMade,
        attempt => attempt,
    }
}

unsafe fn try_read(lock: *mut pthread_rwlock_t) -> Attempt {
    // SAFETY: the program passed a read-write lock.
    unsafe { libc::pthread_rwlock_tryrdlock(lock) }.into()
}

unsafe fn try_write(lock: *mut pthread_rwlock_t) -> Attempt {
    // SAFETY: the program passed a read-write lock.
    unsafe { libc::pthread_rwlock_trywrlock(lock) }.into()
}

// glibc may refuse a bad clock or deadline even when the lock is free.
fn is_clock(clock: clockid_t) -> bool {
    matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC)
}

unsafe fn is_deadline(deadline: Deadline) -> bool {
    // SAFETY: the program passed a time, or null.
    unsafe { deadline.as_ref() }.is_none_or(|time| (0..1_000_000_000).contains(&time.tv_nsec))
}

static TIMED_LOCK: Real = Real::new("pthread_mutex_timedlock\0");
look_up_early!(TIMED_LOCK.resolve(next));

/// Waits in slices, and tells the mutex's owner after each: it may change hands unseen before a
/// deadlock closes, and only a waiter can safely read it. `None` leaves the wait to the caller.
unsafe fn lock_watching_owner(mutex: *mut pthread_mutex_t) -> Option<c_int> {
    const SLICE: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
    /// A waiter for such a mutex changes priorities, which a pause in the wait would undo.
    const PRIORITY_PROTOCOLS: i32 = 32 | 64;
    /// Its owner may be in another process. glibc marks robust mutexes so too.
    const SHARED: i32 = 128;
    type TimedLock = unsafe extern "C-unwind" fn(*mut pthread_mutex_t, Deadline) -> c_int;
    if mutex_word(mutex, MUTEX_KIND_INDEX) & (PRIORITY_PROTOCOLS | SHARED) != 0 {
        return None;
    }
    // SAFETY: the address is null or that of `pthread_mutex_timedlock`.
    let lock = unsafe { function_at::<TimedLock>(TIMED_LOCK.known_address()) }?;
    while process::records(Source::Pthread) {
        let Timespec { tv_sec, tv_nsec } = clock_gettime(ClockId::RealtimeCoarse) + SLICE;
        // SAFETY: the program passed a mutex.
        match unsafe { lock(mutex, &timespec { tv_sec, tv_nsec }) } {
            ETIMEDOUT => {}
            result => return Some(result),
        }
        let thread = thread::existing().filter(|_| process::records(Source::Pthread))?;
        // Stamped first, so that the owner is never said to be newer than it is.
        let time = thread.clock.now();
        let tid = mutex_word(mutex, MUTEX_OWNER_INDEX) as u32;
        thread.write(time, &raw const tid as u64, record!(Owner { tid }));
    }
    None
}

/// A row is a hook, the function that tries its lock, when that may be tried, and any way of
/// waiting that comes before the real function.
macro_rules! locks {
    ($($name:ident($lock:ident: $kind:ty $(, $parameter:ident: $type:ty)*) $(as $posix:ident)? by $attempt:path, if $valid:expr $(, first $wait:expr)?;)*) => {$(
        hook! {
            fn $name($lock: *mut $kind $(, $parameter: $type)*) -> c_int,
            found by next, else ENOSYS,
            |caller, real| match if $valid { $attempt($lock) } else { Attempt::NotMade } {
                Attempt::Done(result) => result,
                Attempt::NotMade => real($lock $(, $parameter)*),
                Attempt::Contended(holder) => wait_for(recorded_as!($name $($posix)?), caller, $lock as u64, holder, move || {
                    $(if let Some(result) = $wait { return result; })?
                    real($lock $(, $parameter)*)
                }),
            }
        }
    )*};
}

locks! {
    pthread_mutex_lock(mutex: pthread_mutex_t) by try_mutex, if true, first lock_watching_owner(mutex);
    mtx_lock(mutex: pthread_mutex_t) as pthread_mutex_lock
        by try_c11_mutex, if true, first lock_watching_owner(mutex).filter(|error| *error == 0);
    pthread_mutex_timedlock(mutex: pthread_mutex_t, deadline: Deadline) by try_mutex, if true;
    pthread_mutex_clocklock(mutex: pthread_mutex_t, clock: clockid_t, deadline: Deadline)
        by try_mutex, if is_clock(clock);
    mtx_timedlock(mutex: pthread_mutex_t, deadline: Deadline) as pthread_mutex_timedlock
        by try_c11_mutex, if true;
    pthread_rwlock_rdlock(lock: pthread_rwlock_t) by try_read, if true;
    pthread_rwlock_wrlock(lock: pthread_rwlock_t) by try_write, if true;
    pthread_rwlock_timedrdlock(lock: pthread_rwlock_t, deadline: Deadline)
        by try_read, if is_deadline(deadline);
    pthread_rwlock_timedwrlock(lock: pthread_rwlock_t, deadline: Deadline)
        by try_write, if is_deadline(deadline);
    pthread_rwlock_clockrdlock(lock: pthread_rwlock_t, clock: clockid_t, deadline: Deadline)
        by try_read, if is_clock(clock) && is_deadline(deadline);
    pthread_rwlock_clockwrlock(lock: pthread_rwlock_t, clock: clockid_t, deadline: Deadline)
        by try_write, if is_clock(clock) && is_deadline(deadline);
}
