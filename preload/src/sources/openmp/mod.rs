//! OpenMP's regions, waits and tasks: through OMPT where the runtime has it, and otherwise by
//! standing in front of libgomp.

mod gomp;
mod ompt;
mod runtimes;

use std::cell::Cell;

use rexec_record::live::{OmpTeam, Record};
use rexec_record::sources::{FunctionId, Source};

use crate::interpose::Table;
use crate::recorder::{Lifecycle, Nesting, ThreadState, process, thread};

/// What a thread is in the middle of.
struct Work {
    /// How many regions the thread is the master of.
    depth: Cell<u64>,
    /// For each open wait or task, whether it is a wait, and whether it began in a pause.
    waits: Nesting,
    hidden: Nesting,
    /// The program's call site, for a runtime that takes an interposer for its caller.
    interposed_caller: Cell<u64>,
    /// When the thread last asked for a lock.
    lock_wanted: Cell<u64>,
}

/// Taking a free lock is quicker, even if its line is in another core's cache.
const MIN_LOCK_WAIT_NS: u64 = 300;

source_state!(Work, OpenMp);
// An address in the runtime whose work the thread is doing, or 0.
thread_local_block!(fn current_runtime() -> Cell<usize>, "rexec_openmp_runtime");

fn work(thread: &ThreadState) -> &Work {
    thread.slots.get()
}

pub struct OpenMp;

impl Lifecycle for OpenMp {
    fn interposers(&self) -> &'static [&'static Table] {
        const { &[&gomp::INTERPOSERS] }
    }

    fn thread_reset(&self, thread: &ThreadState) {
        work(thread).depth.take();
        work(thread).waits.clear();
        work(thread).hidden.clear();
    }
}

/// Whether the calling thread is in an OpenMP wait, and not running a task there.
pub fn is_waiting() -> bool {
    thread::existing().is_some_and(|thread| work(thread).waits.top())
}

fn recording_thread() -> Option<&'static ThreadState> {
    thread::current().filter(|_| process::records(Source::OpenMp))
}

fn begin_region(code: u64) -> Option<OmpTeam> {
    let thread = recording_thread()?;
    let master = (std::ptr::from_ref(thread).addr() / size_of::<ThreadState>()) as u64;
    let depth = work(thread).depth.replace(work(thread).depth.get() + 1);
    let team = OmpTeam::new(code, master.wrapping_add(1021 * depth));
    thread.write_stamped(Record::ParallelBegin { team, is_master: true });
    Some(team)
}

fn join(team: OmpTeam) {
    if let Some(thread) = thread::current() {
        thread.has_waited.set(true);
        thread.write_stamped(Record::ParallelBegin { team, is_master: false });
    }
}

/// The master's stack tells apart the callers of a function that has a region.
fn end_region(team: OmpTeam) {
    if let Some(thread) = thread::existing() {
        thread.has_waited.set(true);
        work(thread).depth.update(|depth| depth.saturating_sub(1));
        let frame = &raw const team as u64;
        thread.write_record(thread.stamp_return(frame), frame, Record::ParallelEnd { team });
    }
}

fn open(is_wait: bool, record: Record) {
    if let Some(thread) = thread::current() {
        let is_shown = process::records(Source::OpenMp);
        work(thread).waits.push(is_wait);
        work(thread).hidden.push(!is_shown);
        if is_shown {
            thread.write_stamped(record);
        }
    }
}

fn close(record: Record) {
    if let Some(thread) = thread::existing() {
        thread.has_waited.set(true);
        work(thread).waits.pop();
        if !work(thread).hidden.pop() {
            thread.write_stamped(record);
        }
    }
}

/// `code` is 0 for that of the region.
fn begin_wait(function: FunctionId, code: u64) {
    open(true, Record::WaitBegin { function, code });
}

fn end_wait() {
    close(Record::WaitEnd {});
}

fn want_lock() {
    thread::existing().inspect(|thread| work(thread).lock_wanted.set(thread.clock.now()));
}

/// Most locks are free, so a wait is written only afterwards, and only if there was one.
fn got_lock(function: FunctionId, code: impl FnOnce() -> u64) {
    let Some(thread) = thread::existing() else { return };
    let (since, now) = (work(thread).lock_wanted.take(), thread.clock.now());
    let has_waited = since != 0 && now >= since + thread.clock.ticks_in(MIN_LOCK_WAIT_NS);
    if has_waited && process::records(Source::OpenMp) {
        let frame = &raw const since as u64;
        thread.has_waited.set(true);
        thread.write_record(since, frame, Record::WaitBegin { function, code: code() });
        thread.write_record(now, frame, Record::WaitEnd {});
    }
}

fn begin_task(code: u64, is_resumed: bool) {
    open(false, Record::TaskBegin { code, is_resumed });
}

fn end_task() {
    close(Record::TaskEnd {});
}
