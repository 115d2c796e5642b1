//! OpenCL's commands, each timed by its own event.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it, or that call's
//! objects.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

mod queues;

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicU64};
use std::sync::{Once, OnceLock};

use rexec_record::live::Record;
use rexec_record::sources::Source;
use rexec_record::stored::schema::{Platform, Work};
use rustix::process::getpid;

use self::queues::{create, create_with_list, hide_flag, hide_times};
use super::flusher::at_exit;
use super::helper_thread;
use crate::interpose::{Family, Invocation, Library, bypassing};
use crate::recorder::{ThreadState, name, process};
use crate::sources::gpu::calls::{record_then, record_with};
use crate::sys::sleep_ms;

const COMPLETE: i32 = 0;
const KERNEL_NAME: u32 = 0x1190;
const IMAGE_ELEMENT_BYTES: u32 = 0x1111;
const QUEUED_START_AND_END: [u32; 3] = [0x1280, 0x1282, 0x1283];
/// For the callbacks that are still to come as the program exits.
const TIMEOUT_MS: u32 = 200;

// Each command's event is its last argument, or the last but an error code's place.
interposers! {
    Family { is_on: || process::wants(Source::OpenCl), binder: None };
    clEnqueueNDRangeKernel 9 kernel;
    clEnqueueTask 5 kernel;
    clEnqueueReadBuffer 9 read;
    clEnqueueWriteBuffer 9 write;
    clEnqueueCopyBuffer 9 copy;
    clEnqueueFillBuffer 9 fill;
    clEnqueueReadBufferRect 14 read_rectangle;
    clEnqueueWriteBufferRect 14 write_rectangle;
    clEnqueueCopyBufferRect 13 copy_rectangle;
    clEnqueueReadImage 11 read_image;
    clEnqueueWriteImage 11 write_image;
    clEnqueueCopyImage 9 copy_image;
    clEnqueueFillImage 8 fill_image;
    clEnqueueCopyImageToBuffer 9 copy_from_image;
    clEnqueueCopyBufferToImage 9 copy_to_image;
    clEnqueueSVMMemcpy 8 copy_shared;
    clEnqueueSVMMemFill 8 fill_shared;
    // A mapping may or may not move its bytes.
    clEnqueueMapBuffer 10 giving_a_handle;
    clEnqueueMapImage 12 giving_a_handle;
    clEnqueueUnmapMemObject 6 plain;
    clEnqueueSVMMap 8 plain;
    clEnqueueSVMUnmap 5 plain;
    clFinish 1 plain;
    clWaitForEvents 2 plain;
    clBuildProgram 6 plain;
    clCompileProgram 9 plain;
    clLinkProgram 9 giving_a_handle;
    clCreateBuffer 5 giving_a_handle;
    _ 4 create: clCreateCommandQueue;
    _ 4 create_with_list: clCreateCommandQueueWithProperties;
    _ 5 hide_flag: clGetCommandQueueInfo;
    _ 5 hide_times: clGetEventProfilingInfo;
}

type Query = unsafe extern "C" fn(usize, u32, usize, *mut c_void, *mut usize) -> i32;

imports! {
    struct OpenCl {
        fn clGetCommandQueueInfo(usize, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetKernelInfo(usize, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetImageInfo(usize, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetEventInfo(usize, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetEventProfilingInfo(usize, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clSetEventCallback(usize, i32, unsafe extern "C" fn(usize, i32, u64), u64) -> i32;
        fn clReleaseEvent(usize) -> i32;
    }
}

/// Any loader's will do, as each finds the driver through the object that it is given.
static OPENCL: OnceLock<Option<OpenCl>> = OnceLock::new();
static LAUNCHES: AtomicU64 = AtomicU64::new(0);
static FINISHED: AtomicU64 = AtomicU64::new(0);
static PID: AtomicI32 = AtomicI32::new(0);

fn opencl(call: &Invocation) -> Option<&'static OpenCl> {
    OPENCL.get_or_init(|| bypassing(|| OpenCl::of(&Library::holding(call.real())?))).as_ref()
}

/// For an answer of one word.
unsafe fn ask(query: Query, object: usize, what: u32) -> Option<usize> {
    let (mut answer, bytes) = (0, size_of::<usize>());
    // SAFETY: it writes at most that many bytes, and refuses an object that is null.
    let result = unsafe { query(object, what, bytes, (&raw mut answer).cast(), &mut 0) };
    (result == 0).then_some(answer)
}

fn plain(call: &mut Invocation) -> usize {
    record_then(call, |_| {})
}

fn giving_a_handle(call: &mut Invocation) -> usize {
    record_with(call, |call, _| {
        let handle = call.pass();
        (handle, handle != 0)
    })
}

/// `detail` gives the key of the kernel's name, or else the bytes.
unsafe fn enqueue(
    call: &mut Invocation,
    work: Work,
    detail: impl FnOnce(&OpenCl, &ThreadState) -> u64,
) -> usize {
    static AWAITS_AT_EXIT: Once = Once::new();
    let Some(opencl) = opencl(call) else { return plain(call) };
    record_with(call, |call, span| {
        let stream = bypassing(|| queues::stream_of(opencl, call.words()[0]));
        let Some((thread, stream)) = span.thread().zip(stream) else {
            let result = call.pass();
            return (result, result as i32 == 0);
        };
        let (launch, detail) =
            (LAUNCHES.fetch_add(1, Relaxed) + 1, bypassing(|| detail(opencl, thread)));
        thread.write_now(Record::Launch { platform: Platform::OpenCl, launch });
        thread.write_now(Record::Planned { stream, work, detail, launch });
        let (mut own_event, place) = (0usize, call.interposer.words - 1);
        if call.words()[place] == 0 {
            call.replace(place, &[&raw mut own_event as usize]);
        }
        let result = call.pass();
        // SAFETY: after success, the event is there. It lasts until its callbacks have run.
        let event = unsafe { call.target(place) }.filter(|_| result as i32 == 0);
        bypassing(|| match event {
            // SAFETY: as above.
            Some(event) => unsafe {
                if (opencl.clSetEventCallback)(event, COMPLETE, on_completion, launch) != 0 {
                    on_completion(event, -1, launch);
                }
                if own_event != 0 {
                    (opencl.clReleaseEvent)(own_event);
                }
            },
            None => write_outcome(Some(thread), Record::Unplanned { launch }),
        });
        AWAITS_AT_EXIT.call_once(|| {
            PID.store(getpid().as_raw_pid(), Relaxed);
            at_exit(await_callbacks, &PID);
        });
        (result, event.is_some())
    })
}

fn write_outcome(thread: Option<&ThreadState>, record: Record) {
    thread.inspect(|thread| thread.write_now(record));
    FINISHED.fetch_add(1, Release);
}

unsafe extern "C" fn on_completion(event: usize, status: i32, launch: u64) {
    bypassing(|| {
        let opencl = OPENCL.get().and_then(Option::as_ref).filter(|_| status == COMPLETE);
        let [queued, start, end] = QUEUED_START_AND_END.map(|what| {
            opencl.and_then(|it| ask(it.clGetEventProfilingInfo, event, what)).unwrap_or(0) as u64
        });
        write_outcome(helper_thread(), Record::Timed { launch, queued, start, end });
    });
}

/// `clFinish` may return before the callbacks have run. Work that was never waited for may not
/// end at all.
extern "C" fn await_callbacks(owner: &'static AtomicI32) {
    let is_due = |_: &u32| FINISHED.load(Acquire) < LAUNCHES.load(Relaxed);
    if owner.load(Relaxed) == getpid().as_raw_pid() {
        (0..TIMEOUT_MS).take_while(is_due).for_each(|_| sleep_ms(1));
    }
}

unsafe fn kernel(call: &mut Invocation) -> usize {
    let kernel = call.words()[1];
    enqueue(call, Work::Kernel, |opencl, thread| {
        let (mut text, mut length) = (std::mem::MaybeUninit::<[u8; 4096]>::uninit(), 0);
        let place = text.as_mut_ptr().cast();
        // SAFETY: it writes a C string of `length` bytes, or fails.
        let text = unsafe {
            let result = (opencl.clGetKernelInfo)(kernel, KERNEL_NAME, 4096, place, &mut length);
            let length = if result == 0 { length.saturating_sub(1).min(4095) } else { return 0 };
            std::slice::from_raw_parts(place.cast::<u8>(), length)
        };
        let key = name(thread, text, false);
        thread.write_now(Record::Kernel { name: key });
        key.0
    })
}

/// Declares functions for transfers, each by the places of the arguments that give its size.
macro_rules! transfers {
    ($($function:ident: $work:ident, $size:ident $places:tt;)*) => {$(
        unsafe fn $function(call: &mut Invocation) -> usize {
            $size(call, Work::$work, $places)
        }
    )*};
}

transfers! {
    read: CopyToHost, bytes [4];
    write: CopyToDevice, bytes [4];
    copy: CopyOnDevice, bytes [5];
    fill: Fill, bytes [5];
    copy_shared: OtherCopy, bytes [4];
    fill_shared: Fill, bytes [4];
    read_rectangle: CopyToHost, rectangle [5];
    write_rectangle: CopyToDevice, rectangle [5];
    copy_rectangle: CopyOnDevice, rectangle [5];
    read_image: CopyToHost, pixels [1, 4];
    write_image: CopyToDevice, pixels [1, 4];
    copy_image: CopyOnDevice, pixels [1, 5];
    fill_image: Fill, pixels [1, 4];
    copy_from_image: CopyOnDevice, pixels [1, 4];
    copy_to_image: CopyOnDevice, pixels [2, 5];
}

unsafe fn bytes(call: &mut Invocation, work: Work, [size]: [usize; 1]) -> usize {
    let bytes = call.words()[size] as u64;
    enqueue(call, work, |_, _| bytes)
}

unsafe fn volume(call: &Invocation, region: usize) -> u64 {
    // SAFETY: a region is three sizes.
    let sides: Option<[u64; 3]> = unsafe { call.target(region) };
    sides.map_or(0, |sides| sides.into_iter().fold(1, u64::saturating_mul))
}

unsafe fn rectangle(call: &mut Invocation, work: Work, [region]: [usize; 1]) -> usize {
    let bytes = volume(call, region);
    enqueue(call, work, |_, _| bytes)
}

unsafe fn pixels(call: &mut Invocation, work: Work, [image, region]: [usize; 2]) -> usize {
    let (image, count) = (call.words()[image], volume(call, region));
    enqueue(call, work, |opencl, _| {
        let size = ask(opencl.clGetImageInfo, image, IMAGE_ELEMENT_BYTES).unwrap_or(0);
        count.saturating_mul(size as u64)
    })
}
