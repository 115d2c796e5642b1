//! The tool interface of OpenMP 5, which LLVM's and Intel's runtimes have.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_char, c_int};

use rexec_record::live::OmpTeam;
use rexec_record::sources::{FunctionId, Source};

use crate::interpose::{Library, next};
use crate::recorder::{process, thread};
use crate::sources::functions::original_return_address;
use crate::sys::{function_at, is_in_rexec, keeping_errno, read_variable};

const BEGIN: c_int = 1;

/// `ompt_data_t`: a word that the runtime keeps for the tool, with each region and task.
type Data<'a> = Option<&'a Cell<u64>>;

/// Above the code in an explicit task's word.
const EXPLICIT: u64 = 1 << 63;
const STARTED: u64 = 1 << 62;
const RUNNING: u64 = 1 << 61;

type SetCallback = extern "C" fn(c_int, usize) -> c_int;
type LookUp = extern "C" fn(*const c_char) -> Option<SetCallback>;

/// `ompt_start_tool_result_t`.
#[repr(C)]
struct Tool {
    initialize: extern "C" fn(LookUp) -> c_int,
    finalize: extern "C" fn(),
    data: u64,
}

/// A runtime serves one tool, and any other that the user has brought comes first.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: u32, runtime: *const c_char) -> *mut Tool {
    type Start = unsafe extern "C" fn(u32, *const c_char) -> *mut Tool;
    extern "C" fn finalize() {}
    static mut TOOL: Tool = Tool { initialize, finalize, data: 0 };
    keeping_errno(|| {
        // SAFETY: the address is null or that of another function of this name.
        let start = unsafe { function_at::<Start>(next(c"ompt_start_tool")) };
        // SAFETY: these are the runtime's arguments.
        let other = start.map_or(std::ptr::null_mut(), |start| unsafe { start(version, runtime) });
        // Without its own tool, ThreadSanitizer would see races everywhere.
        let is_taken = !other.is_null()
            || read_variable(c"OMP_TOOL_LIBRARIES").is_some()
            || Library::GLOBAL.look_up(c"__tsan_init") != 0;
        let is_wanted = !is_taken && thread::current().is_some() && process::is_on(Source::OpenMp);
        if is_wanted { &raw mut TOOL } else { other }
    })
}

extern "C" fn initialize(look_up: LookUp) -> c_int {
    let Some(set) = look_up(c"ompt_set_callback".as_ptr()) else { return 0 };
    for (event, callback) in [
        (3, parallel_begin as *const ()),
        (4, parallel_end as *const ()),
        (5, task_create as *const ()),
        (6, task_schedule as *const ()),
        (7, implicit_task as *const ()),
        (16, sync_region_wait as *const ()),
        (26, mutex_acquire as *const ()),
        (27, mutex_acquired as *const ()),
    ] {
        set(event, callback as usize);
    }
    1
}

fn programs(code: u64) -> u64 {
    let code = original_return_address(code);
    match thread::existing() {
        Some(thread) if is_in_rexec(code as usize) => super::work(thread).interposed_caller.get(),
        _ => code,
    }
}

fn team_in(region: Data) -> Option<OmpTeam> {
    region.map(Cell::get).filter(|team| *team != 0).map(OmpTeam)
}

/// The unused parameters are the task, its frame and the number of threads.
extern "C" fn parallel_begin(_: Data, _: usize, region: Data, _: u32, flags: c_int, code: u64) {
    const LEAGUE: c_int = 0x4000_0000;
    // Each team of a league begins with a region that has no code.
    if let Some(region) = region.filter(|_| flags & LEAGUE == 0 && code != 0) {
        region.set(super::begin_region(programs(code)).map_or(0, |team| team.0));
    }
}

extern "C" fn parallel_end(region: Data) {
    team_in(region).into_iter().for_each(super::end_region);
}

extern "C" fn implicit_task(
    endpoint: c_int,
    region: Data,
    _: Data,
    _: u32,
    index: u32,
    flags: c_int,
) {
    const IMPLICIT: c_int = 2;
    if endpoint == BEGIN && index != 0 && flags & IMPLICIT != 0 {
        team_in(region).into_iter().for_each(super::join);
    }
}

extern "C" fn sync_region_wait(kind: c_int, endpoint: c_int, _: Data, _: Data, code: u64) {
    let function = match kind {
        1 | 3 => FunctionId::omp_barrier,
        5 => FunctionId::omp_taskwait,
        6 => FunctionId::omp_taskgroup,
        _ => FunctionId::omp_implicit_barrier,
    };
    if endpoint == BEGIN { super::begin_wait(function, programs(code)) } else { super::end_wait() }
}

extern "C" fn mutex_acquire() {
    super::want_lock();
}

extern "C" fn mutex_acquired(kind: c_int, _: u64, code: u64) {
    const CRITICAL: c_int = 5;
    let function = if kind < CRITICAL { FunctionId::omp_lock } else { FunctionId::omp_critical };
    super::got_lock(function, || programs(code));
}

extern "C" fn task_create(_: Data, _: usize, task: Data, flags: c_int, _: c_int, code: u64) {
    const IS_EXPLICIT: c_int = 4;
    task.filter(|_| flags & IS_EXPLICIT != 0).inspect(|task| task.set(EXPLICIT | programs(code)));
}

/// The thread either starts on `next`, or goes back to it.
extern "C" fn task_schedule(prior: Data, status: c_int, next: Data) {
    let is_switch = matches!(status, 2 | 7);
    match next.filter(|task| is_switch && task.get() & (EXPLICIT | RUNNING) == EXPLICIT) {
        Some(task) => {
            let before = task.replace(task.get() | STARTED | RUNNING);
            super::begin_task(before & !(EXPLICIT | STARTED), before & STARTED != 0);
        }
        // The others report events, on any thread.
        None if is_switch || matches!(status, 1 | 3 | 4) => {
            if let Some(task) = prior.filter(|task| task.get() & RUNNING != 0) {
                task.set(task.get() & !RUNNING);
                super::end_task();
            }
        }
        None => {}
    }
}
