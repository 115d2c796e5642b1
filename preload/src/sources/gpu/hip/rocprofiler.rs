//! HIP's device times from rocprofiler-sdk, which ROCm has since 6.2.
//!
//! It must have its tools before the runtimes hand their tables to rocprofiler-register. A tool
//! usually exports `rocprofiler_configure`, but that makes the program abort where the SDK is not
//! installed. So rexec stands in front of the first such call, and configures the SDK if it is there.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, Once, OnceLock};

use rexec_record::live::{Record, StreamId};
use rexec_record::sources::Source;
use rexec_record::stored::schema::{Category, Cause, Platform, Stream, Work};

use super::layouts::*;
use crate::interpose::{Family, Invocation, Library, bypassing, find_loaded};
use crate::recorder::{ThreadState, name, process, thread};
use crate::sources::gpu::calls::{self, OpenCalls};
use crate::sources::gpu::flusher::{Flusher, Reason};
use crate::sources::gpu::{helper_thread, report_trouble, write_clock_pair};

const FILES: [&str; 3] =
    ["librocprofiler-sdk.so", "librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0"];
const CONFIGURE: &CStr = c"rocprofiler_configure";
/// AMD's own profilers announce themselves so.
const TOOL_VARIABLES: [&str; 3] = ["HSA_TOOLS_LIB", "ROCP_TOOL_LIB", "ROCP_TOOL_LIBRARIES"];
/// As the SDK writes them. Another major version may have other layouts.
const VERSION_1: u32 = 10_000;
const VERSION_2: u32 = 20_000;
const BUFFER_BYTES: usize = 256 << 10;

type OnBuffer = unsafe extern "C" fn(u64, u64, *const &Header, usize, usize, u64);
type OnRequest = extern "C" fn(u64, u64, u32, u32, u64, &mut u64, usize) -> c_int;
type OnAgents = unsafe extern "C" fn(u32, *const &Agent, usize, &mut Vec<u64>) -> i32;

imports! {
    struct Sdk {
        fn rocprofiler_force_configure(Configure) -> i32;
        fn rocprofiler_create_context(&mut u64) -> i32;
        fn rocprofiler_create_buffer(u64, usize, usize, u32, OnBuffer, usize, &mut u64) -> i32;
        fn rocprofiler_configure_buffer_tracing_service(u64, u32, usize, usize, u64) -> i32;
        fn rocprofiler_configure_callback_tracing_service(u64, u32, &u32, usize, usize, usize) -> i32;
        fn rocprofiler_configure_external_correlation_id_request_service(u64, &[u32; 2], usize, OnRequest, usize) -> i32;
        fn rocprofiler_start_context(u64) -> i32;
        fn rocprofiler_flush_buffer(u64) -> i32;
        fn rocprofiler_query_available_agents(u32, OnAgents, usize, &mut Vec<u64>) -> i32;
        fn rocprofiler_get_timestamp(&mut u64) -> i32;
    }
}

interposers! {
    Family { is_on: || process::wants(Source::Rocm), binder: None };
    _ 6 register: rocprofiler_register_library_api_table;
    _ 1 force: rocprofiler_force_configure;
}

static SDK: OnceLock<Sdk> = OnceLock::new();
/// 0 until the SDK has called.
static VERSION: AtomicU32 = AtomicU32::new(0);
static BUFFER: AtomicU64 = AtomicU64::new(0);
static IS_TRACING: AtomicBool = AtomicBool::new(false);
static FLUSHER: Flusher = Flusher::new(|_| flush());
/// The SDK takes one forced tool and none after it. So the program's own, such as PyTorch's, is
/// configured through rexec's.
static GUEST: OnceLock<Configure> = OnceLock::new();
static GUESTS_TOOL: OnceLock<Tool> = OnceLock::new();
/// By the SDK's id. Records may come after their code is unloaded, so names are copied and kept.
static KERNELS: Mutex<BTreeMap<u64, Box<[u8]>>> = Mutex::new(BTreeMap::new());

/// Whether the SDK has called rexec, which leaves ROCTracer out even if tracing has failed.
pub fn has_started() -> bool {
    VERSION.load(Relaxed) != 0
}

/// A number for the work of a call.
pub fn next_number() -> Option<u64> {
    static LAUNCHES: AtomicU64 = AtomicU64::new(0);
    IS_TRACING.load(Acquire).then(|| LAUNCHES.fetch_add(1, Relaxed) + 1)
}

/// One that the SDK finds by itself may refuse to be second.
pub fn is_another_tool_attached() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    TOOL_VARIABLES.into_iter().any(is_set) || Library::GLOBAL.look_up(CONFIGURE) != 0
}

/// Returns the SDK's answer, unless rexec stays out. `near` is code in the SDK's folder.
fn attach_once(near: usize, guest: impl FnOnce() -> Option<Configure>) -> Option<i32> {
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    if HAS_TRIED.swap(true, Relaxed) || thread::current().is_none() || !process::is_on(Source::Rocm)
    {
        return None;
    }
    bypassing(|| {
        let is_off = std::env::var("ROCPROFILER_REGISTER_ENABLED").is_ok_and(|it| it == "0");
        // The SDK switches off the part of HSA that a program's ROCTracer needs.
        let roctracer = find_loaded(|object| object.is_named("libroctracer64.so"));
        if is_off || roctracer.is_some() || is_another_tool_attached() {
            return None;
        }
        let (own, near) =
            (find_loaded(|it| it.is_named(FILES[0])), find_loaded(|it| it.has_code_at(near))?);
        let mut paths = own.into_iter().chain(FILES.map(|file| near.with_file_name(file)));
        // rocprofiler-register looks there first, and aborts if it finds no SDK.
        let sdk = Sdk::of(&paths.find_map(|path| Library::load_globally(&path))?)?;
        guest().map(|guest| GUEST.set(guest));
        // SAFETY: the function has that type, and lasts as long as the process.
        Some(unsafe { (SDK.get_or_init(|| sdk).rocprofiler_force_configure)(configure) })
    })
}

fn register(call: &mut Invocation) -> usize {
    attach_once(call.real(), || {
        let path = find_loaded(|object| object.defines(CONFIGURE.to_bytes()))?;
        // SAFETY: that is the signature of every such function.
        unsafe { Library::loaded(&path)?.function(CONFIGURE) }
    });
    call.pass()
}

/// # Safety
/// The call is one of `rocprofiler_force_configure`.
unsafe fn force(call: &mut Invocation) -> usize {
    // SAFETY: its argument is null or such a function.
    let guest = unsafe { crate::sys::function_at::<Configure>(call.words()[0]) };
    let result = attach_once(call.real(), || guest);
    let is_served = || GUEST.get().is_some_and(|known| *known as usize == call.words()[0]);
    result.map_or_else(|| if is_served() { 0 } else { call.pass() }, |result| result as usize)
}

unsafe extern "C" fn configure(
    version: u32,
    text: usize,
    priority: u32,
    id: usize,
) -> Option<&'static Tool> {
    static TOOL: Tool = Tool {
        bytes: size_of::<Tool>(),
        initialize: Some(initialize),
        finalize: Some(finalize),
        data: 0,
    };
    VERSION.store(version, Relaxed);
    // SAFETY: these are the SDK's own arguments.
    let guests = GUEST.get().and_then(|guest| unsafe { guest(version, text, priority, id) });
    if version >= VERSION_2 {
        report_trouble(Platform::Hip, Cause::TracerTooNew, version as i32);
        return guests;
    }
    guests.map(|tool| GUESTS_TOOL.set(*tool));
    Some(&TOOL)
}

unsafe extern "C" fn initialize(end_early: usize, _: usize) -> c_int {
    match SDK.get().map(start) {
        Some(Err(code)) => report_trouble(Platform::Hip, Cause::TracerRefused, code),
        _ => IS_TRACING.store(true, Release),
    }
    if let Some(Tool { initialize: Some(initialize), data, .. }) = GUESTS_TOOL.get() {
        // SAFETY: this is the call that the SDK would have made.
        unsafe { initialize(end_early, *data) };
    }
    0
}

fn start(sdk: &Sdk) -> Result<(), i32> {
    let check = |status| if status == 0 { Ok(()) } else { Err(status) };
    let is_old = VERSION.load(Relaxed) < VERSION_1;
    let on_symbol = if is_old { on_symbol::<2> as *const () } else { on_symbol::<3> as *const () };
    let (mut context, mut buffer, kinds) = (0, 0, [COPY, DISPATCH]);
    // SAFETY: the callbacks are of the SDK's types, and last as long as the process.
    unsafe {
        check((sdk.rocprofiler_create_context)(&mut context))?;
        let (bytes, watermark) = (BUFFER_BYTES, BUFFER_BYTES / 2);
        check((sdk.rocprofiler_create_buffer)(
            context,
            bytes,
            watermark,
            LOSSLESS,
            read_buffer,
            0,
            &mut buffer,
        ))?;
        BUFFER.store(buffer, Relaxed);
        for kind in kinds {
            check((sdk.rocprofiler_configure_buffer_tracing_service)(context, kind, 0, 0, buffer))?;
        }
        let trace_calls = sdk.rocprofiler_configure_callback_tracing_service;
        check(trace_calls(context, CODE_OBJECT, &KERNEL_SYMBOL, 1, on_symbol as usize, 0))?;
        let ask_for_numbers = sdk.rocprofiler_configure_external_correlation_id_request_service;
        check(ask_for_numbers(context, &kinds, kinds.len(), give_number, 0))?;
        check((sdk.rocprofiler_start_context)(context))
    }
}

/// The SDK has by now put the work that had just ended into the buffer.
unsafe extern "C" fn finalize(_: usize) {
    IS_TRACING.store(false, Release);
    FLUSHER.finish(Reason::Exit);
    if FLUSHER.is_running_here() {
        bypassing(flush);
    }
    if let Some(Tool { finalize: Some(finalize), data, .. }) = GUESTS_TOOL.get() {
        // SAFETY: this is the call that the SDK would have made.
        unsafe { finalize(*data) };
    }
}

fn flush() {
    // SAFETY: the buffer is rexec's, and this is none of the SDK's callbacks for it.
    SDK.get().map(|sdk| unsafe { (sdk.rocprofiler_flush_buffer)(BUFFER.load(Relaxed)) });
}

/// The SDK asks on the thread that submits the work.
extern "C" fn give_number(
    _: u64,
    _: u64,
    _: u32,
    _: u32,
    _: u64,
    launch: &mut u64,
    _: usize,
) -> c_int {
    static FLUSHES: Once = Once::new();
    FLUSHES.call_once(|| bypassing(|| FLUSHER.start()));
    let thread = thread::existing().filter(|_| calls::is_in(Category::Hip));
    *launch = thread.map_or(0, |thread| thread.slots.get::<OpenCalls>().launch.get());
    0
}

unsafe extern "C" fn on_symbol<const N: usize>(record: Callback<N>, _: usize, _: usize) {
    if (record.kind, record.operation, record.phase) == (CODE_OBJECT, KERNEL_SYMBOL, LOAD)
        // SAFETY: for that operation, the payload is a symbol.
        && let Some(symbol) = unsafe { record.payload.as_ref() }.filter(|it| !it.name.is_null())
        && let Ok(mut kernels) = KERNELS.lock()
    {
        // SAFETY: its name is a C string.
        kernels.insert(symbol.kernel, unsafe { CStr::from_ptr(symbol.name) }.to_bytes().into());
    }
}

unsafe extern "C" fn on_agents(
    _: u32,
    first: *const &Agent,
    count: usize,
    ids: &mut Vec<u64>,
) -> i32 {
    // SAFETY: the SDK has passed as many.
    let agents = (0..count).map(|index| unsafe { *first.add(index) });
    for agent in agents.filter(|it| it.kind == GPU_AGENT) {
        thread::write(Record::DeviceFound {
            platform: Platform::Hip,
            number: Some(ids.len() as u64),
            is_visible: false,
            bus: u64::from(agent.domain) << 16 | u64::from(agent.location as u16),
            uuid_high: 0,
            uuid_low: 0,
        });
        ids.push(agent.id);
    }
    0
}

/// The host's GPUs in the driver's order. The SDK throws if it is asked where there is no driver,
/// so this waits for the first work.
fn device_of(sdk: &Sdk, agent: u64) -> Option<u16> {
    static IDS: OnceLock<Vec<u64>> = OnceLock::new();
    let ids = IDS.get_or_init(|| {
        let mut ids = Vec::new();
        // SAFETY: an agent has at least those fields.
        unsafe {
            (sdk.rocprofiler_query_available_agents)(
                AGENT_VERSION,
                on_agents,
                size_of::<Agent>(),
                &mut ids,
            )
        };
        ids
    });
    ids.iter().position(|id| *id == agent).map(|number| number as u16)
}

/// The runtime copies and fills with kernels of its own, whose bytes the collector takes from the
/// call.
fn kernel_work(thread: &ThreadState, kernel: u64) -> (Work, u64) {
    let kernels = KERNELS.lock();
    match kernels.as_ref().ok().and_then(|kernels| kernels.get(&kernel)) {
        Some(text) if text.starts_with(b"__amd_rocclr_copy") => (Work::OtherCopy, 0),
        Some(text) if text.starts_with(b"__amd_rocclr_fill") => (Work::Fill, 0),
        Some(text) => (Work::Kernel, name(thread, text, false).0),
        None => (Work::Kernel, 0),
    }
}

/// `dropped` is a running total.
unsafe extern "C" fn read_buffer(
    _: u64,
    _: u64,
    first: *const &Header,
    count: usize,
    _: usize,
    dropped: u64,
) {
    static DROPPED: AtomicU64 = AtomicU64::new(0);
    let Some((sdk, thread)) = SDK.get().zip(helper_thread()) else { return };
    write_clock_pair(thread, Platform::Hip, || {
        let mut ns = 0;
        // SAFETY: it only writes the time.
        unsafe { (sdk.rocprofiler_get_timestamp)(&mut ns) };
        ns
    });
    // SAFETY: the SDK has passed as many.
    let headers = (0..count).map(|index| unsafe { *first.add(index) });
    for header in
        headers.filter(|it| it.category == TRACING_CATEGORY && matches!(it.kind, COPY | DISPATCH))
    {
        // SAFETY: the records of both kinds begin so.
        let &Timed { operation, launch, start, end, details, .. } = unsafe { &*header.record };
        let (agent, number, (work, detail)) = match (header.kind, operation, details) {
            (DISPATCH, _, [_, agent, queue]) => {
                // SAFETY: that is the record's type.
                let kernel = unsafe { &*header.record.cast::<Dispatch>() }.kernel;
                (agent, queue as u32, kernel_work(thread, kernel))
            }
            (_, TO_DEVICE, [to, _, bytes]) => {
                (to, Stream::COPY_ENGINES, (Work::CopyToDevice, bytes))
            }
            (_, TO_HOST, [_, from, bytes]) => {
                (from, Stream::COPY_ENGINES, (Work::CopyToHost, bytes))
            }
            (_, ON_DEVICE, [to, from, bytes]) if to == from => {
                (to, Stream::COPY_ENGINES, (Work::CopyOnDevice, bytes))
            }
            (.., [_, from, bytes]) => (from, Stream::COPY_ENGINES, (Work::OtherCopy, bytes)),
        };
        // A copy within the host belongs to no device.
        let Some(device) = device_of(sdk, agent) else { continue };
        let stream = StreamId { platform: Platform::Hip, device, number };
        thread.write_now(Record::Worked { stream, work, detail, launch, start, end });
    }
    if let count @ 1.. = dropped.saturating_sub(DROPPED.fetch_max(dropped, Relaxed)) {
        thread.write_now(Record::Untimed { count });
    }
}
