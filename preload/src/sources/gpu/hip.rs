//! HIP's launches, copies and waits. Its runtime is always a shared library.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

use rexec_record::live::Record;
use rexec_record::sources::Source;
use rexec_record::stored::schema::Platform;

use super::roctracer;
use crate::interpose::{Family, Invocation, Library, bypassing};
use crate::recorder::{name, process, thread};
use crate::sources::gpu::calls::record_then;

// A `dim3` takes two words.
interposers! {
    Family { is_on: || process::wants(Source::Rocm), binder: None };
    hipLaunchKernel 8 launch_stub: hipLaunchKernel hipLaunchKernel_spt;
    hipLaunchCooperativeKernel 8 launch_stub:
        hipLaunchCooperativeKernel hipLaunchCooperativeKernel_spt;
    hipExtLaunchKernel 11 launch_stub;
    hipLaunchByPtr 1 launch_stub;
    hipLaunchKernelExC 3 plain;
    hipModuleLaunchKernel 11 launch_function;
    hipModuleLaunchCooperativeKernel 10 launch_function;
    hipExtModuleLaunchKernel 14 launch_function: hipExtModuleLaunchKernel
        _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j;
    hipGraphLaunch 2 plain: hipGraphLaunch hipGraphLaunch_spt;
    hipMemcpy 4 plain: hipMemcpy hipMemcpy_spt;
    hipMemcpyAsync 5 plain: hipMemcpyAsync hipMemcpyAsync_spt;
    hipMemcpyWithStream 5 plain;
    hipMemcpyHtoD 3 plain;
    hipMemcpyDtoH 3 plain;
    hipMemcpyDtoD 3 plain;
    hipMemcpyHtoDAsync 4 plain;
    hipMemcpyDtoHAsync 4 plain;
    hipMemcpyDtoDAsync 4 plain;
    hipMemcpy2D 7 plain;
    hipMemcpy2DAsync 8 plain;
    hipMemcpy3D 1 plain;
    hipMemcpy3DAsync 2 plain;
    hipMemcpyPeer 5 plain;
    hipMemcpyPeerAsync 6 plain;
    hipMemcpyToSymbol 5 plain;
    hipMemcpyFromSymbol 5 plain;
    hipMemcpyToSymbolAsync 6 plain;
    hipMemcpyFromSymbolAsync 6 plain;
    hipMemset 3 plain: hipMemset hipMemset_spt;
    hipMemsetAsync 4 plain: hipMemsetAsync hipMemsetAsync_spt;
    hipMemsetD8 3 plain;
    hipMemsetD32 3 plain;
    hipMemsetD8Async 4 plain;
    hipMemsetD32Async 4 plain;
    hipDeviceSynchronize 0 wait_for_device;
    hipStreamSynchronize 1 wait_for_stream: hipStreamSynchronize hipStreamSynchronize_spt;
    hipEventSynchronize 1 plain;
    hipMalloc 2 allocate;
    hipMallocAsync 3 allocate;
    hipMallocManaged 3 allocate;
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

fn record(call: &mut Invocation, afterwards: impl FnOnce(&Invocation) -> Option<Record>) -> usize {
    roctracer::attach_once(call.real(), &INTERPOSERS);
    let result = record_then(call, afterwards);
    roctracer::flush_from_now_on();
    result
}

fn plain(call: &mut Invocation) -> usize {
    record(call, |_| None)
}

/// The name is only asked for after a launch, which has shown the kernel to be one.
unsafe fn launch(call: &mut Invocation, ask: impl FnOnce(&Names, usize) -> *const c_char) -> usize {
    static NAMES: OnceLock<Option<Names>> = OnceLock::new();
    record(call, |call| {
        let text = bypassing(|| {
            let names =
                NAMES.get_or_init(|| Names::of(&Library::holding(call.real())?)).as_ref()?;
            Some(ask(names, call.words()[0])).filter(|text| !text.is_null())
        })?;
        // SAFETY: HIP has given a C string, which it keeps.
        let text = unsafe { CStr::from_ptr(text) }.to_bytes();
        Some(Record::Kernel { name: name(thread::existing()?, text, false) })
    })
}

unsafe fn launch_stub(call: &mut Invocation) -> usize {
    // SAFETY: it looks the host's function up, and ignores the stream.
    launch(call, |names, stub| unsafe { (names.hipKernelNameRefByPtr)(stub, 0) })
}

unsafe fn launch_function(call: &mut Invocation) -> usize {
    // SAFETY: the argument is a `hipFunction_t`.
    launch(call, |names, function| unsafe { (names.hipKernelNameRef)(function) })
}

fn wait_for_device(call: &mut Invocation) -> usize {
    record(call, |_| Some(Record::Synchronized { stream: None }))
}

fn wait_for_stream(call: &mut Invocation) -> usize {
    record(call, |call| Some(Record::Synchronized { stream: Some(call.words()[0] as u64) }))
}

fn block(address: usize, bytes: usize) -> Option<Record> {
    let (platform, address, bytes) = (Platform::Hip, address as u64, bytes as u64);
    (address != 0).then_some(Record::DeviceBlock { platform, address, bytes, ns: 0 })
}

unsafe fn allocate(call: &mut Invocation) -> usize {
    // SAFETY: HIP has written the address there.
    record(call, |call| block(unsafe { call.target(0) }?, call.words()[1]))
}

fn free(call: &mut Invocation) -> usize {
    record(call, |call| block(call.words()[0], 0))
}
