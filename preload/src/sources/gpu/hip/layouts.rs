//! rocprofiler-sdk's numbers and types, as far as they are read, from its version 0.4 to 1.
//!
//! `scripts/check_rocprofiler_headers.py` checks them against AMD's headers.

use std::ffi::{c_char, c_int};

/// In `rocprofiler_buffer_tracing_kind_t`, and among the requests for a launch's number.
pub const COPY: u32 = 10;
pub const DISPATCH: u32 = 11;
/// In `rocprofiler_callback_tracing_kind_t`, with one of its operations and one of the phases.
pub const CODE_OBJECT: u32 = 10;
pub const KERNEL_SYMBOL: u32 = 2;
pub const LOAD: u32 = 1;
pub const TRACING_CATEGORY: u32 = 1;
pub const LOSSLESS: u32 = 2;
pub const AGENT_VERSION: u32 = 1;
pub const GPU_AGENT: u32 = 2;
/// Values of `rocprofiler_memory_copy_operation_t`.
pub const TO_DEVICE: u32 = 2;
pub const TO_HOST: u32 = 3;
pub const ON_DEVICE: u32 = 4;

/// It takes the version, its text, the tool's priority and the tool's id.
pub type Configure = unsafe extern "C" fn(u32, usize, u32, usize) -> Option<&'static Tool>;

/// `rocprofiler_tool_configure_result_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Tool {
    pub bytes: usize,
    pub initialize: Option<unsafe extern "C" fn(usize, usize) -> c_int>,
    pub finalize: Option<unsafe extern "C" fn(usize)>,
    pub data: usize,
}

/// `rocprofiler_record_header_t`.
#[repr(C)]
pub struct Header {
    pub category: u32,
    pub kind: u32,
    pub record: *const Timed,
}

/// How the records of a dispatch and of a copy begin.
#[repr(C)]
pub struct Timed {
    bytes: u64,
    kind: u32,
    pub operation: u32,
    internal_id: u64,
    /// The external correlation id.
    pub launch: u64,
    thread: u64,
    pub start: u64,
    pub end: u64,
    /// A copy's destination, source and bytes. A dispatch's size of the rest, agent and queue.
    pub details: [u64; 3],
}

/// The start of `rocprofiler_buffer_tracing_kernel_dispatch_record_t`.
#[repr(C)]
pub struct Dispatch {
    timed: Timed,
    pub kernel: u64,
}

/// `rocprofiler_callback_tracing_record_t`, which is passed by value. Its correlation id has two
/// words before version 1, and then three.
#[repr(C)]
pub struct Callback<const CORRELATION_WORDS: usize> {
    context_and_thread: [u64; 2],
    correlation: [u64; CORRELATION_WORDS],
    pub kind: u32,
    pub operation: u32,
    pub phase: u32,
    pub payload: *const Symbol,
}

/// The start of `rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t`.
#[repr(C)]
pub struct Symbol {
    bytes: u64,
    pub kernel: u64,
    code_object: u64,
    pub name: *const c_char,
}

/// The start of `rocprofiler_agent_v0_t`.
#[repr(C)]
pub struct Agent {
    bytes: u64,
    pub id: u64,
    pub kind: u32,
    other: [u32; 22],
    /// The PCI bus, device and function.
    pub location: u32,
    pub domain: u32,
}
