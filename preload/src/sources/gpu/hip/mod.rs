//! HIP's launches, copies and waits. Its runtime is always a shared library.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod layouts;
pub mod rocprofiler;
pub mod roctracer;

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::Record;
use rexec_record::sources::Source;
use rexec_record::stored::schema::Platform;
use rexec_record::stored::schema::Work::{self, CopyOnDevice, CopyToDevice, CopyToHost, Fill};

use super::calls::{OpenCalls, pass_then, record_with};
use super::{devices, graphs, streams};
use crate::interpose::{Family, Invocation, Library, bypassing};
use crate::recorder::{ThreadState, name, process, thread};

// A `dim3` takes two words.
interposers! {
    Family { is_on: || process::wants(Source::Rocm), binder: None };
    hipLaunchKernel 8 launch_stub: hipLaunchKernel hipLaunchKernel_spt;
    hipLaunchCooperativeKernel 8 launch_stub:
        hipLaunchCooperativeKernel hipLaunchCooperativeKernel_spt;
    hipExtLaunchKernel 11 launch_stub;
    _ 6 configure: __hipPushCallConfiguration;
    hipLaunchByPtr 1 launch_as_set_up;
    hipLaunchKernelExC 3 launch_as_configured;
    hipDrvLaunchKernelEx 4 launch_as_configured;
    hipModuleLaunchKernel 11 launch_function;
    hipModuleLaunchCooperativeKernel 10 launch_function;
    hipExtModuleLaunchKernel 14 launch_function: hipExtModuleLaunchKernel
        _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j;
    hipGraphLaunch 2 launch_graph: hipGraphLaunch hipGraphLaunch_spt;
    _ 6 begin_capture: hipStreamBeginCapture hipStreamBeginCapture_spt hipStreamBeginCaptureToGraph;
    _ 2 graphs::end_capture: hipStreamEndCapture hipStreamEndCapture_spt;
    _ 5 graphs::copy:
        hipGraphClone hipGraphInstantiate hipGraphInstantiateWithFlags hipGraphInstantiateWithParams;
    _ 4 graphs::update: hipGraphExecUpdate;
    _ 5 graphs::add_child: hipGraphAddChildGraphNode;
    _ 1 graphs::destroy: hipGraphDestroy hipGraphExecDestroy;
    hipMemcpy 4 copy: hipMemcpy hipMemcpy_spt;
    hipMemcpyAsync 5 copy: hipMemcpyAsync hipMemcpyAsync_spt;
    hipMemcpyWithStream 5 copy;
    hipMemcpyHtoD 3 copy_to_device;
    hipMemcpyDtoH 3 copy_to_host;
    hipMemcpyDtoD 3 copy_on_device;
    hipMemcpyHtoDAsync 4 copy_to_device;
    hipMemcpyDtoHAsync 4 copy_to_host;
    hipMemcpyDtoDAsync 4 copy_on_device;
    hipMemcpy2D 7 copy_rows;
    hipMemcpy2DAsync 8 copy_rows;
    hipMemcpy3D 1 copy_box;
    hipMemcpy3DAsync 2 copy_box;
    hipMemcpyPeer 5 copy_to_peer;
    hipMemcpyPeerAsync 6 copy_to_peer;
    hipMemcpyToSymbol 5 copy_symbol;
    hipMemcpyFromSymbol 5 copy_symbol;
    hipMemcpyToSymbolAsync 6 copy_symbol;
    hipMemcpyFromSymbolAsync 6 copy_symbol;
    hipMemset 3 fill: hipMemset hipMemset_spt;
    hipMemsetAsync 4 fill: hipMemsetAsync hipMemsetAsync_spt;
    hipMemsetD8 3 fill;
    hipMemsetD32 3 fill_words;
    hipMemsetD8Async 4 fill;
    hipMemsetD32Async 4 fill_words;
    hipMemPrefetchAsync 4 plain;
    hipDeviceSynchronize 0 wait_for_device;
    hipStreamSynchronize 1 wait_for_stream: hipStreamSynchronize hipStreamSynchronize_spt;
    hipEventSynchronize 1 plain;
    hipMalloc 2 allocate;
    hipMallocAsync 3 allocate;
    hipMallocManaged 3 allocate;
    hipMallocFromPoolAsync 4 allocate;
    hipExtMallocWithFlags 3 allocate;
    hipMallocPitch 4 allocate_rows;
    hipMemAllocPitch 5 allocate_rows;
    hipFree 1 free;
    hipFreeAsync 2 free;
    hipHostMalloc 3 plain;
    hipHostFree 1 plain;
}

imports! {
    struct Names {
        fn hipKernelNameRef(usize) -> *const c_char;
        fn hipKernelNameRefByPtr(usize, usize) -> *const c_char;
    }
}

/// A call that moves no data.
const NO_TRANSFER: (Work, usize) = (Work::OtherCopy, 0);

/// Tells that the work of the thread's current call will come with this number.
fn note_number(thread: &ThreadState, launch: u64) {
    let (calls, platform) = (thread.slots.get::<OpenCalls>(), Platform::Hip);
    calls.launch.set(launch);
    thread.write_now(Record::Launch { platform, launch });
    if let (work, bytes @ 1..) = calls.transfer.take() {
        thread.write_now(Record::Sized { platform, launch, work, bytes });
    }
}

/// For after a call that has succeeded, and so has started HIP and cleared its last error.
fn list_devices_once(hip: usize) {
    static IS_LISTED: AtomicBool = AtomicBool::new(false);
    if !IS_LISTED.load(Relaxed) && !IS_LISTED.swap(true, Relaxed) {
        bypassing(|| Library::holding(hip).map(|it| devices::list(Platform::Hip, &it)));
    }
}

fn record_transfer(
    call: &mut Invocation,
    (work, bytes): (Work, usize),
    afterwards: impl FnOnce(&Invocation),
) -> usize {
    if !rocprofiler::has_started() {
        roctracer::attach_once(call.real(), &INTERPOSERS);
    }
    let result = record_with(call, |call, span| {
        if let Some(thread) = span.thread() {
            let calls = thread.slots.get::<OpenCalls>();
            calls.launch.set(0);
            calls.transfer.set((work, bytes as u64));
            rocprofiler::next_number().inspect(|launch| note_number(thread, *launch));
        }
        let result = pass_then(call, |call| {
            list_devices_once(call.real());
            afterwards(call)
        });
        (result, result as i32 == 0)
    });
    roctracer::flush_from_now_on();
    result
}

fn record(call: &mut Invocation, afterwards: impl FnOnce(&Invocation)) -> usize {
    record_transfer(call, NO_TRANSFER, afterwards)
}

fn plain(call: &mut Invocation) -> usize {
    record(call, |_| {})
}

/// The user's line calls it, and then a stub of the compiler's that makes the launch.
fn configure(call: &mut Invocation) -> usize {
    thread::current()
        .inspect(|it| it.slots.get::<OpenCalls>().configured_at.set(call.caller.code()));
    call.pass()
}

/// The name is only asked for after a launch, which has shown the kernel to be one.
unsafe fn launch(
    call: &mut Invocation,
    stream: usize,
    ask: impl FnOnce(&Names, usize) -> *const c_char,
) -> usize {
    static NAMES: OnceLock<Option<Names>> = OnceLock::new();
    record(call, |call| {
        streams::note_launch(Platform::Hip, stream, false);
        let text = bypassing(|| {
            let names =
                NAMES.get_or_init(|| Names::of(&Library::holding(call.real())?)).as_ref()?;
            Some(ask(names, call.words()[0])).filter(|text| !text.is_null())
        });
        if let Some((thread, text)) = thread::existing().zip(text) {
            // SAFETY: HIP has given a C string, which it keeps.
            let text = unsafe { CStr::from_ptr(text) }.to_bytes();
            thread.write_now(Record::Kernel { name: name(thread, text, false) });
        }
    })
}

unsafe fn launch_stub_in(call: &mut Invocation, stream: usize) -> usize {
    // SAFETY: it looks the host's function up, and ignores the stream.
    launch(call, stream, |names, stub| unsafe { (names.hipKernelNameRefByPtr)(stub, 0) })
}

unsafe fn launch_stub(call: &mut Invocation) -> usize {
    launch_stub_in(call, call.words()[7])
}

unsafe fn launch_as_set_up(call: &mut Invocation) -> usize {
    launch_stub_in(call, streams::UNKNOWN)
}

unsafe fn launch_function(call: &mut Invocation) -> usize {
    // SAFETY: the argument is a `hipFunction_t`.
    launch(call, call.words()[8], |names, function| unsafe { (names.hipKernelNameRef)(function) })
}

unsafe fn launch_as_configured(call: &mut Invocation) -> usize {
    record(call, |call| streams::note_launch(Platform::Hip, streams::configured(call), false))
}

fn launch_graph(call: &mut Invocation) -> usize {
    record(call, |call| {
        streams::note_launch(Platform::Hip, call.words()[1], true);
        graphs::note_launch(call);
    })
}

fn begin_capture(call: &mut Invocation) -> usize {
    graphs::begin_capture(call, c"hipStreamGetCaptureInfo_v2")
}

/// By `hipMemcpyKind`.
fn direction(kind: usize) -> Work {
    match kind as u32 {
        1 => CopyToDevice,
        2 => CopyToHost,
        3 => CopyOnDevice,
        _ => Work::OtherCopy,
    }
}

macro_rules! transfers {
    ($($name:ident |$words:ident| $transfer:expr;)*) => {
        $(fn $name(call: &mut Invocation) -> usize {
            let $words = call.words();
            record_transfer(call, $transfer, |_| {})
        })*
    };
}

// What each moves, by its arguments.
transfers! {
    copy |it| (direction(it[3]), it[2]);
    copy_symbol |it| (direction(it[4]), it[2]);
    copy_to_device |it| (CopyToDevice, it[2]);
    copy_to_host |it| (CopyToHost, it[2]);
    copy_on_device |it| (CopyOnDevice, it[2]);
    copy_to_peer |it| (Work::OtherCopy, it[4]);
    copy_rows |it| (direction(it[6]), it[4].saturating_mul(it[5]));
    fill |it| (Fill, it[2]);
    fill_words |it| (Fill, it[2].saturating_mul(4));
}

/// An array's width is in elements, whose size is not told.
unsafe fn copy_box(call: &mut Invocation) -> usize {
    // SAFETY: the argument is null or a `hipMemcpy3DParms`: for each end an array, a position and
    // a pitched pointer, and then the extent and the kind.
    let transfer = match unsafe { call.target::<[usize; 20]>(0) } {
        Some(it @ [.., width, height, depth, kind]) if it[0] == 0 && it[8] == 0 => {
            (direction(kind), width.saturating_mul(height).saturating_mul(depth))
        }
        _ => NO_TRANSFER,
    };
    record_transfer(call, transfer, |_| {})
}

fn wait_for_device(call: &mut Invocation) -> usize {
    record(call, streams::after_wait(None))
}

fn wait_for_stream(call: &mut Invocation) -> usize {
    let afterwards = streams::after_wait(Some(call.words()[0]));
    record(call, afterwards)
}

fn note_block(address: Option<usize>, bytes: usize) {
    if let Some(address @ 1..) = address {
        let (platform, address, bytes) = (Platform::Hip, address as u64, bytes as u64);
        thread::write(Record::DeviceBlock { platform, address, bytes, ns: 0 });
    }
}

unsafe fn allocate(call: &mut Invocation) -> usize {
    // SAFETY: HIP has written the address there.
    record(call, |call| note_block(unsafe { call.target(0) }, call.words()[1]))
}

unsafe fn allocate_rows(call: &mut Invocation) -> usize {
    record(call, |call| {
        // SAFETY: HIP has written the address and the pitch there.
        let [address, pitch] = [0, 1].map(|argument| unsafe { call.target::<usize>(argument) });
        note_block(address, pitch.unwrap_or(0).saturating_mul(call.words()[3]))
    })
}

fn free(call: &mut Invocation) -> usize {
    record(call, |call| note_block(Some(call.words()[0]), 0))
}
