//! The program's calls to CUDA's runtime and driver, from CUPTI's callbacks.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::Record;
use rexec_record::sources::{FUNCTIONS, FunctionId};
use rexec_record::stored::schema::{Category, Outcome, Platform};

use super::{Cupti, sites};
use crate::interpose::is_bypassing;
use crate::recorder::{ThreadState, process, thread};
use crate::sources::functions;
use crate::sources::gpu::calls::OpenCalls;
use crate::sys::{Registers, elf};

const DRIVER_API: u32 = 1;
const RUNTIME_API: u32 = 2;
/// The id of `cuDriverGetVersion`.
const GET_VERSION: u32 = 2;
/// CUDA 13 has fewer than 900 in either.
const MAX_IDS: usize = 2048;
/// For a call whose caller cannot be found. It is on no stack.
const NO_FRAME: u64 = 1 << 61;

/// `CUpti_CallbackData`. Only CUPTI makes one, so its pointers are null or valid.
#[repr(C)]
pub struct Data {
    is_exit: u32,
    function_name: *const c_char,
    parameters: *const u64,
    result: *const i32,
    other: [usize; 4],
    correlation: u32,
}

/// The function for each of the driver's callback ids, and each of the runtime's. 0 stands for
/// none.
static FUNCTION_OF: [[AtomicU16; MAX_IDS]; 2] = [const { [const { AtomicU16::new(0) }; _] }; _];
/// The code of CUDA's libraries, and whether each is a runtime.
static VENDORS_CODE: OnceLock<Vec<(Range<usize>, bool)>> = OnceLock::new();

fn function_of(domain: u32, id: u32) -> Option<&'static AtomicU16> {
    FUNCTION_OF.get(domain.checked_sub(DRIVER_API)? as usize)?.get(id as usize)
}

/// Enables the callbacks of the recorded functions. They are found by name, so that every suffix of
/// every version is included. Other calls then cost nothing.
pub(super) fn enable(cupti: &Cupti, subscriber: usize) {
    let code = elf::with_objects(|objects| {
        let is_vendors = |it: &&elf::Object| it.is_named("libcuda") || it.is_named("libcupti");
        let vendors = objects.iter().filter(is_vendors);
        vendors.flat_map(|it| it.code().map(|code| (code, it.is_named("libcudart")))).collect()
    });
    VENDORS_CODE.get_or_init(|| code.unwrap_or_default());
    let recorded = (0..).zip(FUNCTIONS).filter(|(_, it)| it.category == Category::Cuda);
    let recorded: Vec<_> = recorded.map(|(id, it)| (id, it.name.as_bytes())).collect();
    for (domain, id) in [DRIVER_API, RUNTIME_API].into_iter().flat_map(all_ids) {
        let mut name = std::ptr::null();
        // SAFETY: it refuses an id that it does not know, and otherwise gives a C string.
        let name = unsafe {
            let is_known = (cupti.cuptiGetCallbackName)(domain, id, &mut name) == 0;
            if is_known && !name.is_null() { CStr::from_ptr(name).to_bytes() } else { continue }
        };
        let stem = name.split(|byte| *byte == b'_').find(|piece| !piece.is_empty());
        if let Some((function, _)) = recorded.iter().find(|(_, known)| Some(*known) == stem) {
            function_of(domain, id).inspect(|it| it.store(*function, Relaxed));
            // SAFETY: the subscriber is rexec's.
            unsafe { (cupti.cuptiEnableCallback)(1, subscriber, domain, id) };
        }
    }
}

pub(super) fn enable_for_version(cupti: &Cupti, subscriber: usize) {
    // SAFETY: the subscriber is rexec's.
    unsafe { (cupti.cuptiEnableCallback)(1, subscriber, DRIVER_API, GET_VERSION) };
}

fn all_ids(domain: u32) -> impl Iterator<Item = (u32, u32)> {
    (1..MAX_IDS as u32).map(move |id| (domain, id))
}

/// # Safety
/// CUPTI has called back with these.
pub(super) unsafe fn ends_version_call(domain: u32, id: u32, data: *const Data) -> bool {
    // SAFETY: in the driver's domain, that is the data's type.
    (domain, id) == (DRIVER_API, GET_VERSION) && unsafe { &*data }.is_exit != 0
}

/// # Safety
/// CUPTI has called back with these.
#[inline(always)]
pub(super) unsafe fn on_call(domain: u32, id: u32, data: *const Data) {
    let Some(function @ 1..) = function_of(domain, id).map(|it| it.load(Relaxed)) else { return };
    let Some(thread) = thread::current().filter(|_| !is_bypassing()) else { return };
    // SAFETY: in these two domains, that is the data's type.
    let (data, function) = (unsafe { &*data }, FunctionId(function));
    let launch = Record::Launch { platform: Platform::Cuda, launch: data.correlation.into() };
    let calls = thread.slots.get::<OpenCalls>();
    let (in_cupti, call) = (&calls.in_cupti, (domain, id, data.correlation));
    match in_cupti.get() {
        (0, ..) if data.is_exit == 0 && !process::is_paused() => {
            enter(thread, function, domain, launch);
            in_cupti.set(call);
            calls.launch.set(data.correlation.into());
        }
        // The runtime calls the driver, as a rule under the same number.
        (1.., _, outer) if data.is_exit == 0 && outer != data.correlation => {
            thread.write_now(launch);
            calls.launch.set(data.correlation.into());
        }
        outer if data.is_exit != 0 && outer == call => {
            in_cupti.take();
            exit(thread, data);
        }
        _ => {}
    }
}

#[inline(always)]
fn enter(thread: &ThreadState, function: FunctionId, domain: u32, launch: Record) {
    // A static runtime is part of the program's code, and is known only by being the first frame
    // there.
    let mut awaits_runtime = domain == RUNTIME_API;
    let is_callers = |address| {
        let mut code = VENDORS_CODE.get().into_iter().flatten();
        let vendor = code.find(|(code, _)| code.contains(&(address as usize)));
        let is_callers = vendor.is_none() && !awaits_runtime;
        awaits_runtime &= vendor.is_some_and(|(_, is_runtime)| !is_runtime);
        is_callers
    };
    let calls = thread.slots.get::<OpenCalls>();
    let mut registers = Registers::here();
    // SAFETY: the registers are this function's own.
    let from = unsafe { thread.cursor(&mut registers) };
    let caller = calls.finder.find::<functions::Patched>(from, is_callers);
    let (mut code, frame) = caller.unwrap_or((0, NO_FRAME));
    if function == FunctionId::cudaLaunchKernel && code != 0 {
        let (mut stack, mut depth) = (sites::Stack::default(), 0);
        let is_full = |address| {
            if depth > 0 || address == code {
                (stack[depth], depth) = (address, depth + 1);
            }
            depth == stack.len()
        };
        let mut registers = Registers::here();
        // SAFETY: as above.
        calls.finder.find::<functions::Patched>(unsafe { thread.cursor(&mut registers) }, is_full);
        code = if depth > 1 { sites::key(thread, stack) } else { code };
    }
    let time = thread.stamp();
    calls.frame(Category::Cuda).set(frame);
    let here = &raw const launch as u64;
    thread.write(time, here, record!(Enter { function, code, frame }));
    thread.write_record(time, here, launch);
}

fn exit(thread: &ThreadState, data: &Data) {
    let (time, frame) =
        (thread.stamp(), thread.slots.get::<OpenCalls>().frame(Category::Cuda).take());
    // SAFETY: all these functions return a status.
    let has_failed = unsafe { data.result.as_ref() }.is_some_and(|status| *status != 0);
    let outcome = if has_failed { Outcome::Failed } else { Outcome::Returned };
    thread.write_record(time, &raw const time as u64, Record::Exit { outcome, frame });
}
