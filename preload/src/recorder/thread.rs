//! Giving each thread a [`ThreadState`] from the process's pool, and taking it back.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;

use once_cell::race::OnceNonZeroUsize;
use rexec_record::live::Record;
use rexec_record::stored::schema::Origin;
use rustix::process::getpid;
use rustix::thread::gettid;

use super::events::sources;
use super::own_work::{is_in_own_work, own_work};
use super::process::{self, Process};
use super::state::ThreadState;
use crate::interpose::allocations::uncounted;
use crate::sys::auxiliary;

// The thunks of patched functions read it by this symbol.
thread_local_block!(fn local() -> Cell<Option<&'static ThreadState>>, "rexec_thread");

/// The calling thread's state, if it already has one in this process.
#[inline(always)]
pub fn existing() -> Option<&'static ThreadState> {
    local().get().filter(|thread| thread.mark.is_set())
}

/// Whether `thread` is still the calling thread's state.
pub fn is_current(thread: &ThreadState) -> bool {
    local().get().is_some_and(|own| std::ptr::eq(own, thread)) && thread.mark.is_set()
}

/// The calling thread's state. It gets one first if need be, and the process attaches.
#[inline(always)]
pub fn current() -> Option<&'static ThreadState> {
    existing().or_else(first_use)
}

/// For a thread that the `pthread_create` hook did not start: the main one, or one made otherwise.
#[cold]
#[inline(never)]
fn first_use() -> Option<&'static ThreadState> {
    let thread = claim()?;
    let origin = if gettid() == getpid() { Origin::Main } else { Origin::Program };
    if origin == Origin::Main {
        // This entry points near the main stack's top.
        let top = auxiliary(libc::AT_RANDOM) & !7;
        // SAFETY: the kernel maps nothing else within 128 MiB of that top.
        unsafe {
            adopt_with_stack(thread, origin, thread.clock.now(), top.saturating_sub(120 << 20)..top)
        };
    } else {
        adopt(thread, origin);
    }
    Some(thread)
}

fn with_pool<R>(work: impl FnOnce(&'static Process) -> R) -> Option<R> {
    if is_in_own_work() { None } else { own_work(|| Process::current().map(work)) }
}

/// Takes a state from the pool, for a thread that will then adopt it.
pub fn claim() -> Option<&'static ThreadState> {
    with_pool(Process::claim)?
}

/// Returns a state to the pool, for use once the thread `user` is gone, or at once if it had none.
pub fn release(thread: &'static ThreadState, user: Option<rustix::process::Pid>) {
    with_pool(|process| process.release(thread, user));
}

/// Makes a claimed state the calling thread's, and starts recording the thread.
pub fn adopt(thread: &'static ThreadState, origin: Origin) {
    // SAFETY: an empty range claims nothing.
    unsafe { adopt_with_stack(thread, origin, thread.clock.now(), 0..0) };
}

/// # Safety
/// All of `stack` belongs to the calling thread's stack.
pub unsafe fn adopt_with_stack(
    thread: &'static ThreadState,
    origin: Origin,
    created: u64,
    stack: Range<u64>,
) {
    // SAFETY: as the caller promises.
    unsafe { thread.reset(origin, stack) };
    sources().for_each(|source| source.thread_reset(thread));
    thread.write_now(Record::ThreadStart { tid: gettid().as_raw_pid() as u32, origin, created });
    // A signal handler that ran first has given the thread another state.
    end_thread();
    local().set(Some(thread));
    // SAFETY: the key exists. Any value but null makes its destructor run.
    let arm = |key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
    uncounted(|| exit_key().map(arm));
    own_work(|| {
        if let Some(config) = process::config() {
            thread.metrics.start(&config.metrics, |record| thread.write_now(record));
        }
        sources().for_each(|source| source.thread_start(thread));
    });
}

fn exit_key() -> Option<libc::pthread_key_t> {
    extern "C" fn at_thread_exit(_: *mut c_void) {
        end_thread();
    }
    static KEY_PLUS_ONE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let create = || {
        let mut key = 0;
        // SAFETY: `key` is writable, and the destructor lives as long as the process.
        let failed = unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } != 0;
        if failed { Err(()) } else { (key as usize + 1).try_into().map_err(drop) }
    };
    KEY_PLUS_ONE.get_or_try_init(create).ok().map(|key| (key.get() - 1) as _)
}

/// The thread keeps its state for its remaining destructors: no other gets it until the thread is
/// gone.
fn end_thread() {
    if let Some(thread) = existing() {
        sources().for_each(|source| source.thread_end());
        thread.metrics.stop(|record| thread.write_now(record));
        sources().for_each(|source| source.flush(thread));
        thread.write_now(Record::ThreadEnd {});
        release(thread, Some(gettid()));
    }
}

/// Pauses or resumes the whole process, as the program has asked.
pub fn set_paused(is_paused: bool) {
    if process::swap_paused(is_paused) != is_paused {
        write(Record::Paused { is_paused });
    }
}

/// Writes a record that belongs to no call, if the calling thread has a state or can get one.
pub fn write(record: Record) {
    current().inspect(|thread| thread.write_now(record));
}
