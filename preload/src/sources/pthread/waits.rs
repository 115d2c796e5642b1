//! The hooks on joins, barriers, conditions and semaphores.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};

use libc::{ENOSYS, clockid_t, pthread_t};

use super::{Deadline, Opaque, wait_for};
use crate::interpose::{next, next_of_version};
use crate::sys::COND_VERSION;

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
fn current_cond(name: &CStr) -> usize {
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
