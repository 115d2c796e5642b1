//! Threads, and what they wait for.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use libc::{
    EBUSY, ENOSYS, ETIMEDOUT, clockid_t, pthread_mutex_t, pthread_rwlock_t, pthread_t, timespec,
};
use rexec_record::live::Record;
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::Origin;
use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::arch::{COND_VERSION, MUTEX_KIND_INDEX, MUTEX_OWNER_INDEX, local};
use crate::hook::{Caller, Real, next, next_of_version};
use crate::lane::Lane;
use crate::span::Span;
use crate::{elf, process, python, thread};

type Opaque = *mut c_void;
type Deadline = *const timespec;
type Routine = unsafe extern "C-unwind" fn(Opaque) -> Opaque;

#[derive(Clone, Copy)]
pub struct Birth {
    routine: Routine,
    argument: Opaque,
    origin: Origin,
    created: u64,
    stack_bytes: u64,
}

hook! {
    fn pthread_create(handle: *mut pthread_t, attributes: Opaque, routine: Routine, argument: Opaque) -> c_int,
    found by next, else ENOSYS,
    |caller, real| create(caller, attributes, routine, argument, |routine, argument| real(handle, attributes, routine, argument))
}

hook! {
    /// glibc starts such a thread without passing through `pthread_create`. The routine returns an
    /// `int`, in the register that a pointer would be in.
    fn thrd_create(handle: Opaque, routine: Routine, argument: Opaque) -> c_int,
    found by next, else ENOSYS,
    |caller, real| create(caller, std::ptr::null_mut(), routine, argument, |routine, argument| real(handle, routine, argument))
}

fn create(
    caller: Caller,
    attributes: Opaque,
    routine: Routine,
    argument: Opaque,
    real: impl FnOnce(Routine, Opaque) -> c_int,
) -> c_int {
    Span::around(Span::enter(Source::Pthread, FunctionId::pthread_create, caller), || {
        python::expect_thread();
        // Whatever the sources, a thread needs its lane from the start if it is to be sampled.
        let Some(lane) = thread::lane().and_then(|_| thread::claim()) else {
            return real(routine, argument);
        };
        let in_gpu_call =
            thread::existing_lane().is_some_and(|it| it.gpu.is_inside(caller.frame()));
        let in_call = in_gpu_call || caller.frame() < local().mpi_frame.get();
        let in_library = in_call || local().is_helper.get() || local().in_gpu_tool.get();
        let origin = if in_library { Origin::Library } else { Origin::Program };
        let (created, stack_bytes) = (lane.clock.now(), stack_bytes(attributes));
        lane.birth.set(Some(Birth { routine, argument, origin, created, stack_bytes }));
        let error = real(timed_routine, std::ptr::from_ref(lane).cast_mut().cast());
        if error != 0 {
            thread::unclaim(lane);
        }
        error
    })
}

fn stack_bytes(attributes: Opaque) -> u64 {
    let mut bytes = 0;
    // SAFETY: the program passed attributes or null, and zeroed ones ask for the default size.
    unsafe {
        let defaults = std::mem::zeroed();
        let attributes = attributes.cast::<libc::pthread_attr_t>().as_ref().unwrap_or(&defaults);
        libc::pthread_attr_getstacksize(attributes, &mut bytes);
    }
    bytes as u64
}

/// aarch64 has thread-local storage above a thread's descriptor, and still within its stack's size.
static ABOVE_DESCRIPTOR: AtomicU64 = AtomicU64::new(0);

pub fn measure_thread_locals() {
    if cfg!(target_arch = "aarch64") {
        let bytes = elf::with_objects(|all| all.iter().map(elf::Object::thread_local_bytes).sum());
        ABOVE_DESCRIPTOR.store(bytes.unwrap_or(0), Relaxed);
    }
}

unsafe extern "C-unwind" fn timed_routine(lane: Opaque) -> Opaque {
    // SAFETY: `pthread_create` passed a lane, and lanes are never freed.
    let lane: &'static Lane = unsafe { &*lane.cast() };
    let Some(birth) = lane.birth.take() else { return std::ptr::null_mut() };
    // SAFETY: it only reads the thread's own pointer.
    let top = unsafe { libc::pthread_self() };
    // glibc keeps a thread's descriptor, of less than 8 KiB, at the top of its stack.
    let lowest = top.saturating_sub(birth.stack_bytes) + 8192 + ABOVE_DESCRIPTOR.load(Relaxed);
    lane.stack_bounds.set((lowest, top));
    thread::adopt(lane, birth.origin, birth.created);
    let span =
        Span::enter_always(FunctionId::thread, Caller::of_routine(birth.routine as usize, &birth));
    // SAFETY: this is the call that the program asked for.
    Span::around(span, || unsafe { (birth.routine)(birth.argument) })
}

/// Out of line, to keep an uncontended lock's hook free of a large frame.
#[inline(never)]
fn wait_for(
    function: FunctionId,
    caller: Caller,
    address: u64,
    holder: Option<u32>,
    wait: impl FnOnce() -> c_int,
) -> c_int {
    // A runtime's sleep is part of a wait that is recorded already.
    if thread::existing_lane().is_some_and(|lane| lane.openmp.is_waiting()) {
        return wait();
    }
    let span = Span::enter(Source::Pthread, function, caller);
    if let Some(span) = &span {
        span.note(Record::Object { address });
        holder.inspect(|&tid| span.note(Record::Holder { tid }));
    }
    Span::around(span, wait)
}

/// C11's functions go by the names of the POSIX ones, which glibc calls past the hooks.
macro_rules! recorded_as {
    ($_name:ident $posix:ident) => {
        FunctionId::$posix
    };
    ($name:ident) => {
        FunctionId::$name
    };
}

/// Hooks for calls that are always recorded. The first parameter is what they wait for.
macro_rules! waits {
    ($($name:ident($object:ident: $kind:ty $(, $parameter:ident: $type:ty)*) $(as $posix:ident)? by $find:path;)*) => {$(
        hook! {
            fn $name($object: $kind $(, $parameter: $type)*) -> c_int,
            found by $find, else ENOSYS,
            |caller, real| wait_for(recorded_as!($name $($posix)?), caller, $object as _, None, move || real($object $(, $parameter)*))
        }
    )*};
}

waits! {
    pthread_join(thread: pthread_t, result: Opaque) by next;
    pthread_timedjoin_np(thread: pthread_t, result: Opaque, deadline: Deadline) by next;
    pthread_clockjoin_np(thread: pthread_t, result: Opaque, clock: clockid_t, deadline: Deadline) by next;
    pthread_barrier_wait(barrier: Opaque) by next;
    pthread_cond_wait(condition: Opaque, mutex: Opaque) by current_cond;
    pthread_cond_timedwait(condition: Opaque, mutex: Opaque, deadline: Deadline) by current_cond;
    pthread_cond_clockwait(condition: Opaque, mutex: Opaque, clock: clockid_t, deadline: Deadline) by next;
    sem_wait(semaphore: Opaque) by next;
    sem_timedwait(semaphore: Opaque, deadline: Deadline) by next;
    sem_clockwait(semaphore: Opaque, clock: clockid_t, deadline: Deadline) by next;
    thrd_join(thread: pthread_t, result: Opaque) as pthread_join by next;
    cnd_wait(condition: Opaque, mutex: Opaque) as pthread_cond_wait by next;
    cnd_timedwait(condition: Opaque, mutex: Opaque, deadline: Deadline) as pthread_cond_timedwait by next;
}

/// Before glibc 2.36, `dlsym` finds the obsolete version of these.
fn current_cond(name: &CStr) -> *mut c_void {
    next_of_version(name, COND_VERSION)
}

/// Hooks that record nothing. A library linked without symbol versions would get the obsolete
/// functions, which must not meet the current waits on one condition.
macro_rules! same_version {
    ($($name:ident($($parameter:ident),*);)*) => {$(
        hook! {
            fn $name($($parameter: Opaque),*) -> c_int,
            found by current_cond, else ENOSYS,
            |_, real| real($($parameter),*)
        }
    )*};
}

same_version! {
    pthread_cond_init(condition, attributes);
    pthread_cond_destroy(condition);
    pthread_cond_signal(condition);
    pthread_cond_broadcast(condition);
}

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

#[inline(always)]
fn mutex_word(mutex: *mut pthread_mutex_t, index: usize) -> i32 {
    // SAFETY: the program passed a mutex, which begins with `int`s. The first is its lock word.
    unsafe { AtomicI32::from_ptr(mutex.cast::<i32>().add(index)) }.load(Relaxed)
}

#[inline(always)]
fn try_mutex(mutex: *mut pthread_mutex_t) -> Attempt {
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
fn try_c11_mutex(mutex: *mut pthread_mutex_t) -> Attempt {
    match try_mutex(mutex) {
        Attempt::Done(error) if error != 0 => Attempt::NotMade,
        attempt => attempt,
    }
}

fn try_read(lock: *mut pthread_rwlock_t) -> Attempt {
    // SAFETY: the program passed a read-write lock.
    unsafe { libc::pthread_rwlock_tryrdlock(lock) }.into()
}

fn try_write(lock: *mut pthread_rwlock_t) -> Attempt {
    // SAFETY: the program passed a read-write lock.
    unsafe { libc::pthread_rwlock_trywrlock(lock) }.into()
}

// glibc may refuse a bad clock or deadline even when the lock is free.
fn is_clock(clock: clockid_t) -> bool {
    matches!(clock, libc::CLOCK_REALTIME | libc::CLOCK_MONOTONIC)
}

fn is_deadline(deadline: Deadline) -> bool {
    // SAFETY: the program passed a time, or null.
    unsafe { deadline.as_ref() }.is_none_or(|time| (0..1_000_000_000).contains(&time.tv_nsec))
}

hook! {
    fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int,
    found by next, else ENOSYS,
    |caller, real| match try_mutex(mutex) {
        Attempt::Done(result) => result,
        Attempt::NotMade => real(mutex),
        Attempt::Contended(holder) => {
            let lock = move || lock_watching_owner(mutex).unwrap_or_else(|| real(mutex));
            wait_for(FunctionId::pthread_mutex_lock, caller, mutex as u64, holder, lock)
        }
    }
}

hook! {
    fn mtx_lock(mutex: *mut pthread_mutex_t) -> c_int,
    found by next, else ENOSYS,
    |caller, real| match try_c11_mutex(mutex) {
        Attempt::Done(result) => result,
        Attempt::NotMade => real(mutex),
        Attempt::Contended(holder) => {
            let lock = move || lock_watching_owner(mutex).filter(|error| *error == 0).unwrap_or_else(|| real(mutex));
            wait_for(FunctionId::pthread_mutex_lock, caller, mutex as u64, holder, lock)
        }
    }
}

static TIMED_LOCK: Real = Real::new("pthread_mutex_timedlock\0");
look_up_early!(TIMED_LOCK.resolve(next));

/// Waits in slices, and tells the mutex's owner after each: it may change hands unseen before a
/// deadlock closes, and only a waiter can safely read it. `None` leaves the wait to the caller.
fn lock_watching_owner(mutex: *mut pthread_mutex_t) -> Option<c_int> {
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
    let lock =
        unsafe { std::mem::transmute::<usize, Option<TimedLock>>(TIMED_LOCK.known_address()) }?;
    while process::records(Source::Pthread) {
        let Timespec { tv_sec, tv_nsec } = clock_gettime(ClockId::RealtimeCoarse) + SLICE;
        // SAFETY: the program passed a mutex.
        match unsafe { lock(mutex, &timespec { tv_sec, tv_nsec }) } {
            ETIMEDOUT => {}
            result => return Some(result),
        }
        let lane = thread::existing_lane().filter(|_| process::records(Source::Pthread))?;
        // Stamped first, so that the owner is never said to be newer than it is.
        let time = lane.clock.now();
        let owner = Record::Owner { tid: mutex_word(mutex, MUTEX_OWNER_INDEX) as u32 };
        lane.write(time, std::ptr::from_ref(&owner) as u64, owner);
    }
    None
}

/// Hooks for other locks, which likewise are recorded only when they have to wait.
macro_rules! locks {
    ($($name:ident($lock:ident: $kind:ty $(, $parameter:ident: $type:ty)*) $(as $posix:ident)? by $attempt:path, if $valid:expr;)*) => {$(
        hook! {
            fn $name($lock: *mut $kind $(, $parameter: $type)*) -> c_int,
            found by next, else ENOSYS,
            |caller, real| match if $valid { $attempt($lock) } else { Attempt::NotMade } {
                Attempt::Done(result) => result,
                Attempt::NotMade => real($lock $(, $parameter)*),
                Attempt::Contended(holder) => wait_for(recorded_as!($name $($posix)?), caller, $lock as u64, holder, move || real($lock $(, $parameter)*)),
            }
        }
    )*};
}

locks! {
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
