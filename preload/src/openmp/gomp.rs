//! The functions by which gcc's code drives libgomp.
//!
//! A region or a task is named by the routine that the compiler has made of its body. One is added
//! to that address, since the others are return addresses.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;

use rexec_record::live::{OmpTeam, Record};
use rexec_record::sources::{FunctionId, Source};

use super::runtimes::has_ompt;
use crate::arch::local;
use crate::functions::see_through;
use crate::gate::lookup::is_own;
use crate::gate::{Call, Gate};
use crate::thread::{self, Local};

gates! {
    [Source::OpenMp; 2];
    omp_parallel 8 parallel: GOMP_parallel GOMP_parallel_sections GOMP_parallel_reductions
        GOMP_parallel_loop_static GOMP_parallel_loop_dynamic GOMP_parallel_loop_guided
        GOMP_parallel_loop_runtime GOMP_parallel_loop_nonmonotonic_dynamic
        GOMP_parallel_loop_nonmonotonic_guided GOMP_parallel_loop_nonmonotonic_runtime
        GOMP_parallel_loop_maybe_nonmonotonic_runtime;
    omp_barrier 0 wait: GOMP_barrier GOMP_barrier_cancel;
    omp_implicit_barrier 0 wait: GOMP_loop_end GOMP_loop_end_cancel GOMP_sections_end GOMP_sections_end_cancel;
    omp_taskwait 0 wait: GOMP_taskwait;
    omp_taskgroup 0 wait: GOMP_taskgroup_end;
    omp_task 11 task: GOMP_task GOMP_taskloop GOMP_taskloop_ull;
}

/// A runtime that has OMPT tells of the call itself.
fn unless_told(call: &mut Call, code: u64, work: impl FnOnce(&mut Call) -> usize) -> usize {
    let outer = local().openmp_runtime.replace(call.real);
    let result = if has_ompt(call.real) {
        thread::lane().inspect(|lane| lane.openmp.gates_caller.set(code));
        call.pass()
    } else {
        work(call)
    };
    local().openmp_runtime.set(outer);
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
    master: *const Local,
    runtime: usize,
}

fn parallel(call: &mut Call) -> usize {
    let [routine, data, ..] = call.words;
    unless_told(call, routine as u64 + 1, |call| {
        let has_reductions = call.gate.name == c"GOMP_parallel_reductions";
        // SAFETY: the first argument is the routine, and that function's data begins with a word.
        let (body, reductions) = unsafe {
            let body = std::mem::transmute::<usize, unsafe extern "C-unwind" fn(usize)>(routine);
            (body, has_reductions.then(|| call.target(1)).flatten().unwrap_or(0))
        };
        let team = super::begin_region(routine as u64 + 1);
        let region =
            Region { reductions, routine: body, data, team, master: local(), runtime: call.real };
        call.words[..2].copy_from_slice(&[share as *const () as usize, &raw const region as usize]);
        let result = call.pass();
        team.into_iter().for_each(super::end_region);
        result
    })
}

/// Each thread of the team runs it, and then waits for the others.
unsafe extern "C-unwind" fn share(region: &Region) {
    local().openmp_runtime.set(region.runtime);
    region.team.filter(|_| !std::ptr::eq(region.master, local())).into_iter().for_each(super::join);
    // SAFETY: this is the call that libgomp was asked to make.
    unsafe { (region.routine)(region.data) };
    if let Some(lane) = region.team.and_then(|_| super::recording_lane()) {
        super::write(
            lane,
            Record::WaitBegin { function: FunctionId::omp_implicit_barrier, code: 0 },
        );
    }
}

fn wait(call: &mut Call) -> usize {
    let code =
        Some(see_through(call.caller.code())).filter(|it| !is_own(*it as usize)).unwrap_or(0);
    unless_told(call, code, |call| {
        super::begin_wait(call.gate.function.unwrap_or(FunctionId::omp_barrier), code);
        let result = call.pass();
        super::end_wait();
        result
    })
}

/// Threads run tasks inside their waits, which would otherwise seem that much longer.
fn task(call: &mut Call) -> usize {
    static RUN: Gate = Gate {
        name: c"",
        function: None,
        sources: [Source::OpenMp; 2],
        words: 1,
        run: run_task,
        global: AtomicUsize::new(0),
    };
    unless_told(call, call.words[0] as u64 + 1, |call| {
        call.words[0] = RUN.door_to(call.words[0]);
        call.pass()
    })
}

fn run_task(call: &mut Call) -> usize {
    super::begin_task(call.real as u64 + 1, false);
    let result = call.pass();
    super::end_task();
    result
}
