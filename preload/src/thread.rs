//! Giving each thread a lane, and taking it back.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use once_cell::race::OnceNonZeroUsize;
use rexec_record::live::Record;
use rexec_record::sources::Source;
use rexec_record::stored::schema::Origin;
use rustix::process::getpid;
use rustix::thread::gettid;

use crate::arch::local;
use crate::crash::Fault;
use crate::hook::keeping_errno;
use crate::lane::Lane;
use crate::memory::ForkMark;
use crate::process::{self, Process};
use crate::sampling::{self, SampleClock};

/// Starts as zeroes. It must stay tiny: glibc takes it out of every thread's stack.
pub struct Local {
    pub lane: Cell<Option<&'static Lane>>,
    /// The frame of the MPI call that the thread is in, or 0.
    pub mpi_frame: Cell<u64>,
    /// The thread belongs to an MPI or GPU library.
    pub is_helper: Cell<bool>,
    /// rexec is setting the thread up. A signal handler must not try to lock the pool, and the
    /// descriptors that are closed meanwhile are not the program's.
    pub in_own_work: Cell<bool>,
    pub in_allocator: Cell<bool>,
    /// The lane, while heap calls can take the short way: see [`crate::heap`].
    pub glibc_heap: Cell<Option<&'static Lane>>,
    /// That lane's, where it can be read without waiting for the lane.
    pub glibc_heap_mark: Cell<Option<ForkMark>>,
    pub finding_allocator: Cell<bool>,
    pub heap_calls_to_skip: Cell<u32>,
    pub sample_clock: SampleClock,
    /// The thread is in a libfabric call.
    pub in_fabric: Cell<bool>,
    /// rexec is calling a library that has gates.
    pub in_gpu_tool: Cell<bool>,
    /// An address in the OpenMP runtime whose work the thread is doing, or 0.
    pub openmp_runtime: Cell<usize>,
    /// The frame of the instrumented call that is being recorded the long way, or 0.
    pub function_frame: Cell<u64>,
    pub fault: Cell<Fault>,
    /// The alternate signal stack that the program is not to see.
    pub spare_stack: Cell<*mut c_void>,
}

/// The thread's lane, if it has one in this process.
#[inline(always)]
pub fn existing_lane() -> Option<&'static Lane> {
    local().lane.get().filter(
        #[inline(always)]
        |lane| lane.mark.is_set(),
    )
}

#[inline(always)]
pub fn lane() -> Option<&'static Lane> {
    existing_lane().or_else(first_lane)
}

/// For a thread that the `pthread_create` hook did not start: the main one, or one made otherwise.
#[cold]
#[inline(never)]
fn first_lane() -> Option<&'static Lane> {
    let lane = claim()?;
    let origin = if gettid() == getpid() { Origin::Main } else { Origin::Program };
    lane.stack_bounds.set(if origin == Origin::Main { main_stack() } else { (0, 0) });
    adopt(lane, origin, lane.clock.now());
    Some(lane)
}

/// The kernel maps nothing else within 128 MiB of the main stack's top.
fn main_stack() -> (u64, u64) {
    // SAFETY: it only reads the auxiliary vector. This entry points near that top.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) } & !7;
    (top.saturating_sub(120 << 20), top)
}

pub fn own_work<R>(work: impl FnOnce() -> R) -> R {
    let before = local().in_own_work.replace(true);
    compiler_fence(SeqCst);
    let result = keeping_errno(|| without_cancellation(work));
    compiler_fence(SeqCst);
    local().in_own_work.set(before);
    result
}

/// Closing a descriptor would otherwise act on a request that waits for a call of the program's.
fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    const DISABLED: c_int = 1;
    unsafe extern "C-unwind" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }
    let mut before = DISABLED;
    pthread_setcancelstate(DISABLED, &mut before);
    let result = work();
    pthread_setcancelstate(before, &mut 0);
    result
}

fn with_pool<R>(work: impl FnOnce(&'static Process) -> Option<R>) -> Option<R> {
    (!local().in_own_work.get()).then(|| own_work(|| Process::current().and_then(work)))?
}

pub fn claim() -> Option<&'static Lane> {
    with_pool(Process::claim)
}

/// Returns a lane that was claimed and never adopted.
pub fn unclaim(lane: &'static Lane) {
    with_pool(|process| process.give_back(lane, None));
}

pub fn adopt(lane: &'static Lane, origin: Origin, created: u64) {
    lane.reset();
    lane.write_now(Record::ThreadStart { tid: gettid().as_raw_pid() as u32, origin, created });
    // A signal handler that ran first has given the thread a lane of its own.
    end_lane();
    local().lane.set(Some(lane));
    local().glibc_heap.take();
    local().is_helper.set(origin == Origin::Library);
    if let Some(key) = exit_key() {
        // SAFETY: the key exists. Any value but null makes its destructor run.
        crate::heap::uncounted(|| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) });
    }
    own_work(|| {
        if let Some(plan) = process::plan() {
            lane.metrics.start(&plan.metrics, |record| lane.write_now(record));
        }
        if process::is_on(Source::Crash) || process::is_on(Source::Sampling) {
            lane.spare_stack.lend_to_thread();
        }
        for degradation in sampling::start().into_iter().chain(lane.heap_shortfall()) {
            lane.write_now(Record::Degraded { degradation });
        }
    });
}

fn exit_key() -> Option<libc::pthread_key_t> {
    extern "C" fn at_thread_exit(_: *mut c_void) {
        end_lane();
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

/// The thread keeps the lane for its remaining destructors: nobody gets it until the thread is gone.
fn end_lane() {
    if let Some(lane) = existing_lane() {
        sampling::stop();
        lane.metrics.stop(|record| lane.write_now(record));
        lane.tell_heap_level();
        lane.write_now(Record::ThreadEnd {});
        with_pool(|process| process.give_back(lane, Some(gettid())));
    }
}
