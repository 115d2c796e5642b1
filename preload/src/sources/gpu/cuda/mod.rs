//! CUDA: through CUPTI where rexec can have it, and otherwise at the driver's functions.
//!
//! Every CUDA runtime, static or shared, gets the driver's functions from `cuGetProcAddress`. So an
//! interposer on that one sees all launches, and no runtime's own functions need one.
#![allow(unsafe_code)]

mod activity;
mod callbacks;
mod cupti;
mod search;
mod sites;

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::sources::{FUNCTIONS, Source};
use rexec_record::stored::schema::{Cause, Platform};

use self::cupti::hand_over;
use super::calls::{OpenCalls, pass_then, record_then};
use super::{devices, graphs, report_trouble, streams};
use crate::interpose::{Family, Invocation, Library, bypassing, find_loaded};
use crate::recorder::{process, thread};
use crate::sources::mpi;
use crate::sys::{has_glibcs_thread_pointer, is_in_rexec};

const DRIVER: &CStr = c"libcuda.so.1";

type Request = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type Completion = unsafe extern "C" fn(usize, u32, *mut u8, usize, usize);
type Callback = unsafe extern "C" fn(usize, u32, u32, *const callbacks::Data);

imports! {
    struct Cupti {
        fn cuptiSubscribe(&mut usize, Callback, usize) -> i32;
        fn cuptiUnsubscribe(usize) -> i32;
        fn cuptiGetCallbackName(u32, u32, &mut *const c_char) -> i32;
        fn cuptiEnableCallback(u32, usize, u32, u32) -> i32;
        fn cuptiActivityRegisterCallbacks(Request, Completion) -> i32;
        fn cuptiActivityEnable(u32) -> i32;
        fn cuptiActivityDisable(u32) -> i32;
        fn cuptiActivityFlushAll(u32) -> i32;
        fn cuptiActivityGetNextRecord(*mut u8, usize, &mut *const u8) -> i32;
        fn cuptiActivityGetNumDroppedRecords(usize, u32, &mut usize) -> i32;
        fn cuptiActivityConfigureUnifiedMemoryCounter(*mut activity::Counter, u32) -> i32;
        fn cuptiGetVersion(&mut u32) -> i32;
        fn cuptiFinalize() -> i32;
        fn cuptiGetTimestamp(&mut u64) -> i32;
    }
}

static CUPTI: std::sync::OnceLock<Cupti> = std::sync::OnceLock::new();
static IS_DRIVER_WANTED: AtomicBool = AtomicBool::new(false);

interposers! {
    Family { is_on: || process::wants(Source::Cuda), binder: None };
    _ 5 look_up: cuGetProcAddress cuGetProcAddress_v2;
    _ 1 start: cuInit;
    cuLaunchKernel 11 launch: cuLaunchKernel cuLaunchKernel_ptsz;
    cuLaunchKernelEx 4 launch_as_configured: cuLaunchKernelEx cuLaunchKernelEx_ptsz;
    cuLaunchCooperativeKernel 10 launch: cuLaunchCooperativeKernel cuLaunchCooperativeKernel_ptsz;
    cuGraphLaunch 2 launch_graph: cuGraphLaunch cuGraphLaunch_ptsz;
    _ 6 begin_capture:
        cuStreamBeginCapture cuStreamBeginCapture_v2 cuStreamBeginCapture_v2_ptsz
        cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz;
    _ 2 graphs::end_capture: cuStreamEndCapture cuStreamEndCapture_ptsz;
    _ 5 graphs::copy:
        cuGraphClone cuGraphInstantiate cuGraphInstantiate_v2 cuGraphInstantiateWithFlags
        cuGraphInstantiateWithParams cuGraphInstantiateWithParams_ptsz;
    _ 4 graphs::update: cuGraphExecUpdate cuGraphExecUpdate_v2;
    _ 5 graphs::add_child: cuGraphAddChildGraphNode;
    _ 1 graphs::destroy: cuGraphDestroy cuGraphExecDestroy;
    cuMemcpy 3 plain;
    cuMemcpyAsync 4 plain;
    cuMemcpyHtoD 3 plain: cuMemcpyHtoD_v2;
    cuMemcpyDtoH 3 plain: cuMemcpyDtoH_v2;
    cuMemcpyDtoD 3 plain: cuMemcpyDtoD_v2;
    cuMemcpyHtoDAsync 4 plain: cuMemcpyHtoDAsync_v2;
    cuMemcpyDtoHAsync 4 plain: cuMemcpyDtoHAsync_v2;
    cuMemcpyDtoDAsync 4 plain: cuMemcpyDtoDAsync_v2;
    cuEventSynchronize 1 plain;
    cuCtxSynchronize 1 wait_for_device: cuCtxSynchronize cuCtxSynchronize_v2;
    cuStreamSynchronize 1 wait_for_stream: cuStreamSynchronize cuStreamSynchronize_ptsz;
    // Whichever of these a profiler begins with.
    _ 4 hand_over:
        cuptiSubscribe cuptiSubscribe_v2 cuptiActivityRegisterCallbacks
        cuptiActivityRegisterTimestampCallback cuptiActivityEnable cuptiActivityEnableContext
        cuptiActivitySetAttribute cuptiProfilerInitialize cuptiFinalize;
}

/// MPI libraries look for the driver on every machine, which says nothing about the program.
pub fn note_library(path: &CStr) {
    if path == DRIVER && has_glibcs_thread_pointer() && !mpi::is_in_any_call() {
        IS_DRIVER_WANTED.store(true, Relaxed);
    }
}

/// For when the program exits.
pub fn check_for_driver() {
    if IS_DRIVER_WANTED.load(Relaxed)
        && process::is_on(Source::Cuda)
        && find_loaded(|object| object.is_named("libcuda.so")).is_none()
    {
        report_trouble(Platform::Cuda, Cause::NoDriver, 0);
    }
}

/// # Safety
/// The call is one of `cuGetProcAddress`.
unsafe fn look_up(call: &mut Invocation) -> usize {
    let (result, [name, place, ..]) = (call.pass(), *call.words());
    if result as i32 != 0 {
        return result;
    }
    // SAFETY: the driver has read the one as a C string, and written an address to the other.
    let (name, found) =
        unsafe { (CStr::from_ptr(name as *const c_char).to_bytes(), &mut *(place as *mut usize)) };
    // It is asked for functions without their suffixes.
    let interposer = INTERPOSERS.all().find(|interposer| match interposer.function {
        Some(function) => FUNCTIONS[usize::from(function.0)].name.as_bytes() == name,
        None => interposer.name.to_bytes() == name,
    });
    if let Some(interposer) = interposer.filter(|_| *found != 0 && !is_in_rexec(*found)) {
        *found = interposer.trampoline_to(*found);
    }
    result
}

fn start(call: &mut Invocation) -> usize {
    static HAS_STARTED: AtomicBool = AtomicBool::new(false);
    pass_then(call, |call| {
        if HAS_STARTED.swap(true, Relaxed) {
            return;
        }
        bypassing(|| {
            let Some(driver) = Library::holding(call.real()) else { return };
            let count = devices::list(Platform::Cuda, &driver);
            if cupti::is_attached() {
                activity::enable_migrations(count);
            }
        })
    })
}

/// CUPTI records the call if it can. `afterwards` follows a success either way.
fn record(call: &mut Invocation, afterwards: impl FnOnce(&Invocation)) -> usize {
    // Outside a call of the runtime's, the number is that of an earlier call.
    let calls = thread::existing().map(|thread| thread.slots.get::<OpenCalls>());
    calls.filter(|it| it.in_cupti.get().0 == 0).inspect(|it| it.launch.set(0));
    if cupti::is_attached() {
        return pass_then(call, afterwards);
    }
    record_then(call, |call| {
        cupti::explain_absence();
        afterwards(call)
    })
}

fn plain(call: &mut Invocation) -> usize {
    record(call, |_| {})
}

fn launch(call: &mut Invocation) -> usize {
    record(call, |call| streams::note_launch(Platform::Cuda, call.words()[8], false))
}

/// # Safety
/// The call is one of `cuLaunchKernelEx`.
unsafe fn launch_as_configured(call: &mut Invocation) -> usize {
    record(call, |it| {
        // SAFETY: as the caller promises.
        streams::note_launch(Platform::Cuda, unsafe { streams::configured(it) }, false)
    })
}

fn launch_graph(call: &mut Invocation) -> usize {
    record(call, |call| {
        streams::note_launch(Platform::Cuda, call.words()[1], true);
        graphs::note_launch(call);
    })
}

fn begin_capture(call: &mut Invocation) -> usize {
    graphs::begin_capture(call, c"cuStreamGetCaptureInfo_v2")
}

fn wait_for_device(call: &mut Invocation) -> usize {
    record(call, streams::after_wait(None))
}

fn wait_for_stream(call: &mut Invocation) -> usize {
    let afterwards = streams::after_wait(Some(call.words()[0]));
    record(call, afterwards)
}
