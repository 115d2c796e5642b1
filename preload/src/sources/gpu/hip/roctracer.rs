//! HIP's device times from ROCTracer, where there is no rocprofiler-sdk or the program uses ROCTracer.
//!
//! Its interface has been version 4.1 since ROCm 5.3.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Once, OnceLock};

use rexec_record::live::{Record, StreamId};
use rexec_record::sources::Source;
use rexec_record::stored::schema::{Category, Cause, Platform, Work};

use crate::interpose::{Family, Invocation, Library, Table, bypassing, find_loaded};
use crate::recorder::{name, process, thread};
use crate::sources::gpu::flusher::{Flusher, Reason};
use crate::sources::gpu::{calls, helper_thread, report_trouble, write_clock_pair};

const HIP_OPS: u32 = 2;
const HIP_API: u32 = 3;
const DISPATCH: u32 = 0;
const COPY: u32 = 1;
const BUFFER_BYTES: usize = 256 << 10;
/// Values of `hsa_system_info_t`.
const TIMESTAMP: u32 = 2;
const TIMESTAMP_FREQUENCY: u32 = 3;

/// `roctracer_properties_t`.
#[repr(C)]
struct Properties {
    mode: u32,
    buffer_bytes: usize,
    allocator: [usize; 2],
    on_buffer: unsafe extern "C" fn(*const Activity, *const Activity, usize),
    argument: usize,
}

/// `activity_record_t`.
#[repr(C)]
struct Activity {
    domain: u32,
    /// One of OpenCL's `CL_COMMAND_` numbers.
    command: u32,
    operation: u32,
    launch: u64,
    start: u64,
    end: u64,
    device: i32,
    queue: u64,
    /// A kernel's name, or a copy's bytes.
    detail: u64,
}

/// The start of `hip_api_data_t`.
#[repr(C)]
struct CallData {
    launch: u64,
    is_exit: u32,
}

imports! {
    struct Tracer {
        fn roctracer_version_major() -> u32;
        fn roctracer_version_minor() -> u32;
        fn roctracer_op_code(u32, *const c_char, &mut u32, &mut u32) -> i32;
        fn roctracer_enable_op_callback(u32, u32, extern "C" fn(u32, u32, &CallData, usize), usize) -> i32;
        fn roctracer_disable_domain_callback(u32) -> i32;
        fn roctracer_open_pool_expl(&Properties, &mut usize) -> i32;
        fn roctracer_enable_op_activity_expl(u32, u32, usize) -> i32;
        fn roctracer_disable_domain_activity(u32) -> i32;
        fn roctracer_flush_activity_expl(usize) -> i32;
    }
}

imports! {
    struct Hsa {
        fn hsa_system_get_info(u32, &mut u64) -> i32;
    }
}

interposers! {
    Family { is_on: || process::wants(Source::Rocm), binder: None };
    _ 4 hand_over:
        roctracer_open_pool roctracer_open_pool_expl
        roctracer_enable_op_callback roctracer_enable_domain_callback;
}

/// The tracer and its pool of buffers.
static TRACER: OnceLock<Option<(Tracer, usize)>> = OnceLock::new();
static HSA: OnceLock<Hsa> = OnceLock::new();
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static FLUSHER: Flusher = Flusher::new(flush);

fn tracer() -> Option<&'static (Tracer, usize)> {
    TRACER.get()?.as_ref()
}

/// `hip` is a function of the runtime's, and `calls` are those that may give it work.
pub fn attach_once(hip: usize, calls: &Table) {
    TRACER.get_or_init(|| {
        bypassing(|| attach(hip, calls))
            .inspect_err(|(cause, code)| report_trouble(Platform::Hip, *cause, *code))
            .ok()
    });
}

/// For after HIP's first call, so that the last flush comes before HIP's own exit handlers.
pub fn flush_from_now_on() {
    static STARTED: Once = Once::new();
    if tracer().is_some() {
        STARTED.call_once(|| bypassing(|| FLUSHER.start()));
    }
}

fn find(hip: usize) -> Option<Tracer> {
    let own = find_loaded(|object| object.is_named("libroctracer64.so"));
    // One from another release aborts the program if HIP lacks a function that it wants.
    let runtime = find_loaded(|object| object.has_code_at(hip))?;
    let beside = ["libroctracer64.so.4", "libroctracer64.so"].map(|it| runtime.with_file_name(it));
    let tracer = Tracer::of(&own.into_iter().chain(beside).find_map(|it| Library::load(&it))?)?;
    // SAFETY: they only return numbers.
    let version =
        unsafe { ((tracer.roctracer_version_major)(), (tracer.roctracer_version_minor)()) };
    matches!(version, (4, 1..)).then_some(tracer)
}

fn attach(hip: usize, calls: &Table) -> Result<(Tracer, usize), (Cause, i32)> {
    if IS_TAKEN.load(Relaxed) || super::rocprofiler::is_another_tool_attached() {
        return Err((Cause::OtherTool, 0));
    }
    let (tracer, mut pool) = (find(hip).ok_or((Cause::NoTracer, 0))?, 0);
    Library::holding(hip).and_then(|it| Hsa::of(&it)).map(|hsa| HSA.set(hsa));
    let check = |result| if result == 0 { Ok(()) } else { Err((Cause::TracerRefused, result)) };
    let (buffer_bytes, on_buffer) = (BUFFER_BYTES, read_buffer);
    let properties =
        Properties { mode: 0, buffer_bytes, allocator: [0; 2], on_buffer, argument: 0 };
    // SAFETY: the callbacks are of ROCTracer's types, and last as long as the process.
    unsafe {
        check((tracer.roctracer_open_pool_expl)(&properties, &mut pool))?;
        for operation in [DISPATCH, COPY] {
            check((tracer.roctracer_enable_op_activity_expl)(HIP_OPS, operation, pool))?;
        }
        // Only a call that has a callback gets a number. The suffixed names share theirs.
        for name in calls.all().filter(|it| it.function.is_some()).map(|it| it.name) {
            let mut id = 0;
            if !name.to_bytes().contains(&b'_')
                && (tracer.roctracer_op_code)(HIP_API, name.as_ptr(), &mut id, &mut 0) == 0
            {
                (tracer.roctracer_enable_op_callback)(HIP_API, id, on_call, 0);
            }
        }
    }
    Ok((tracer, pool))
}

fn flush(reason: Reason) {
    let Some((tracer, pool)) = tracer() else { return };
    // SAFETY: ROCTracer allows these on any thread but its own.
    unsafe {
        if reason == Reason::HandOver {
            (tracer.roctracer_disable_domain_callback)(HIP_API);
            (tracer.roctracer_disable_domain_activity)(HIP_OPS);
            report_trouble(Platform::Hip, Cause::HandedOver, 0);
        }
        (tracer.roctracer_flush_activity_expl)(*pool);
    }
}

/// ROCTracer keeps one callback and one pool for each operation, and the program comes first.
fn hand_over(call: &mut Invocation) -> usize {
    IS_TAKEN.store(true, Relaxed);
    FLUSHER.finish(Reason::HandOver);
    call.pass()
}

extern "C" fn on_call(_: u32, _: u32, &CallData { launch, is_exit }: &CallData, _: usize) {
    if let Some(thread) = thread::existing().filter(|_| is_exit == 0 && calls::is_in(Category::Hip))
    {
        super::note_number(thread, launch);
    }
}

/// The records' clock, which is HSA's. ROCm 5.3.0's `roctracer_get_timestamp` crashes if HSA had
/// started before ROCTracer was loaded.
fn read_clock() -> Option<u64> {
    let (ask, mut ticks, mut rate) = (HSA.get()?.hsa_system_get_info, 0, 0);
    // SAFETY: both only write a number.
    let is_known =
        unsafe { ask(TIMESTAMP_FREQUENCY, &mut rate) == 0 && ask(TIMESTAMP, &mut ticks) == 0 };
    let ns = (u128::from(ticks) * 1_000_000_000).checked_div(rate.into()).filter(|_| is_known)?;
    Some(ns as u64)
}

unsafe extern "C" fn read_buffer(first: *const Activity, end: *const Activity, _: usize) {
    let Some(thread) = helper_thread() else { return };
    write_clock_pair(thread, Platform::Hip, || read_clock().unwrap_or(0));
    // SAFETY: the records follow each other, and those of kernels hold null or a C string.
    unsafe {
        let records = std::slice::from_raw_parts(first, end.offset_from_unsigned(first));
        for record in records.iter().filter(|record| record.domain == HIP_OPS) {
            let &Activity { launch, start, end, device, queue, detail, .. } = record;
            let (work, detail) = match record.operation {
                DISPATCH if detail == 0 => (Work::Kernel, 0),
                DISPATCH => {
                    let text = CStr::from_ptr(detail as *const c_char).to_bytes();
                    (Work::Kernel, name(thread, text, false).0)
                }
                _ => (direction(record.command), detail),
            };
            let (platform, device, number) = (Platform::Hip, device as u16, queue as u32);
            let stream = StreamId { platform, device, number };
            thread.write_now(Record::Worked { stream, work, detail, launch, start, end });
        }
    }
}

/// Of buffers, images and rectangles.
fn direction(command: u32) -> Work {
    match command {
        0x11f3 | 0x11f6 | 0x1201 => Work::CopyToHost,
        0x11f4 | 0x11f7 | 0x1202 => Work::CopyToDevice,
        0x1207 | 0x1208 => Work::Fill,
        _ => Work::CopyOnDevice,
    }
}
