//! The functions by which gcc's code drives libgomp.
//!
//! A region or a task is named by the routine that the compiler has made of its body. One is added
//! to that address, since the others are return addresses.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use rexec_record::live::{OmpTeam, Record};
use rexec_record::sources::{FunctionId, Source};

use super::runtimes::{bound_to, client, has_ompt, note_runtime};
use crate::interpose::{Binder, Family, Interposer, Invocation};
use crate::recorder::{process, thread};
use crate::sources::functions::original_return_address;
use crate::sys::is_in_rexec;

interposers! {
    Family {
        is_on: || process::wants(Source::OpenMp),
        binder: Some(Binder { client, bound_to, note_found: note_runtime }),
    };
    omp_parallel 8 parallel: GOMP_parallel GOMP_parallel_sections GOMP_parallel_reductions
        GOMP_parallel_loop_static GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided
        GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic
        GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_nonmonotonic_runtime
        GOMP_parallel_loop_maybe_nonmonotonic_runtime;
    omp_barrier 0 wait: GOMP_barrier GOMP_barrier_cancel;
    omp_implicit_barrier 0 wait: GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end GOMP_sections_end_cancel;
    omp_taskwait 0 wait: GOMP_taskwait;
    omp_taskgroup 0 wait: GOMP_taskgroup_end;
    omp_critical 1 lock: GOMP_critical_start GOMP_critical_name_start GOMP_atomic_start GOMP_ordered_start;
    omp_lock 1 lock: omp_set_lock omp_set_lock_ omp_set_nest_lock omp_set_nest_lock_;
    omp_task 11 task: GOMP_task GOMP_taskloop GOMP_taskloop_ull;
}

/// Runs `work`, unless the runtime has OMPT, which reports the call itself.
fn unless_ompt(
    call: &mut Invocation,
    code: u64,
    work: impl FnOnce(&mut Invocation) -> usize,
) -> usize {
    let outer = super::current_runtime().replace(call.real());
    let result = if has_ompt(call.real()) {
        thread::current().inspect(|thread| super::work(thread).interposed_caller.set(code));
        call.pass()
    } else {
        work(call)
    };
    super::current_runtime().set(outer);
    result
}

/// It stands in for the data that the program passes to its routine.
#[repr(C)]
struct Region {
    /// libgomp finds a region's task reductions in the first word.
    reductions: usize,
    routine: unsafe extern "C-unwind" fn(usize),
    data: usize,
    team: Option<OmpTeam>,
    /// An address that only the master thread has.
    master: *const std::cell::Cell<usize>,
    runtime: usize,
}

unsafe fn parallel(call: &mut Invocation) -> usize {
    let [routine, data, ..] = *call.words();
    unless_ompt(call, routine as u64 + 1, |call| {
        let has_reductions = call.interposer.name == c"GOMP_parallel_reductions";
        // SAFETY: the first argument is the routine, and that function's data begins with a word.
        let (body, reductions) = unsafe {
            let body = std::mem::transmute::<usize, unsafe extern "C-unwind" fn(usize)>(routine);
            (body, if has_reductions { call.target(1).unwrap_or(0) } else { 0 })
        };
        let (team, master) = (super::begin_region(routine as u64 + 1), super::current_runtime());
        let runtime = call.real();
        let region = Region { reductions, routine: body, data, team, master, runtime };
        call.replace(0, &[share as *const () as usize, &raw const region as usize]);
        let result = call.pass();
        team.into_iter().for_each(super::end_region);
        result
    })
}

/// Each thread of the team runs it, and then waits for the others.
unsafe extern "C-unwind" fn share(region: &Region) {
    super::current_runtime().set(region.runtime);
    if let Some(team) = region.team
        && !std::ptr::eq(region.master, super::current_runtime())
    {
        super::join(team);
    }
    // SAFETY: this is the call that libgomp was asked to make.
    unsafe { (region.routine)(region.data) };
    if let Some(thread) = region.team.and_then(|_| super::recording_thread()) {
        let function = FunctionId::omp_implicit_barrier;
        thread.write_stamped(Record::WaitBegin { function, code: 0 });
    }
}

/// 0 after a tail call from a region's routine.
fn call_site(call: &Invocation) -> u64 {
    let back = original_return_address(call.caller.code());
    if is_in_rexec(back as usize) { 0 } else { back }
}

fn lock(call: &mut Invocation) -> usize {
    let code = call_site(call);
    unless_ompt(call, code, |call| {
        super::want_lock();
        let result = call.pass();
        super::got_lock(call.interposer.function.unwrap_or(FunctionId::omp_lock), || code);
        result
    })
}

fn wait(call: &mut Invocation) -> usize {
    let code = call_site(call);
    unless_ompt(call, code, |call| {
        super::begin_wait(call.interposer.function.unwrap_or(FunctionId::omp_barrier), code);
        let result = call.pass();
        super::end_wait();
        result
    })
}

/// Threads run tasks inside their waits, which would otherwise seem that much longer.
unsafe fn task(call: &mut Invocation) -> usize {
    static RUN: Interposer = Interposer::new(c"", None, &FAMILY, 1, run_task);
    unless_ompt(call, call.words()[0] as u64 + 1, |call| {
        call.replace(0, &[RUN.trampoline_to(call.words()[0])]);
        call.pass()
    })
}

fn run_task(call: &mut Invocation) -> usize {
    super::begin_task(call.real() as u64 + 1, false);
    let result = call.pass();
    super::end_task();
    result
}
