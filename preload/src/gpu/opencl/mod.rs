//! OpenCL's commands, each timed by its own event.
#![allow(unsafe_code)]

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
use super::flusher::{at_exit, nap};
use super::{as_tool, helpers_lane, name};
use crate::gate::library::Library;
use crate::gate::{Call, plain};
use crate::lane::Lane;

const COMPLETE: i32 = 0;
const KERNEL_NAME: u32 = 0x1190;
const IMAGE_ELEMENT_BYTES: u32 = 0x1111;
const QUEUED_START_AND_END: [u32; 3] = [0x1280, 0x1282, 0x1283];
/// For the callbacks that are still to come as the program exits.
const TIMEOUT_MS: u32 = 200;

// Each command's event is its last argument, or the last but an error code's place.
gates! {
    [Source::OpenCl; 2];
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
        fn clSetEventCallback(usize, i32, extern "C" fn(usize, i32, u64), u64) -> i32;
        fn clReleaseEvent(usize) -> i32;
    }
}

/// Any loader's will do, as each finds the driver through the object that it is given.
static OPENCL: OnceLock<Option<OpenCl>> = OnceLock::new();
static LAUNCHES: AtomicU64 = AtomicU64::new(0);
static SETTLED: AtomicU64 = AtomicU64::new(0);
static PID: AtomicI32 = AtomicI32::new(0);

fn opencl(call: &Call) -> Option<&'static OpenCl> {
    OPENCL.get_or_init(|| as_tool(|| OpenCl::of(Library::holding(call.real)?))).as_ref()
}

/// For an answer of one word.
fn ask(query: Query, object: usize, what: u32) -> Option<usize> {
    let (mut answer, bytes) = (0, size_of::<usize>());
    // SAFETY: it writes at most that many bytes, and refuses an object that is null.
    let result = unsafe { query(object, what, bytes, (&raw mut answer).cast(), &mut 0) };
    (result == 0).then_some(answer)
}

fn giving_a_handle(call: &mut Call) -> usize {
    call.record_as(|call, _| {
        let handle = call.pass();
        (handle, handle != 0)
    })
}

/// `detail` gives the key of the kernel's name, or else the bytes.
fn enqueue(call: &mut Call, work: Work, detail: impl FnOnce(&OpenCl, &Lane) -> u64) -> usize {
    static AWAITS_AT_EXIT: Once = Once::new();
    let Some(opencl) = opencl(call) else { return plain(call) };
    call.record_as(|call, span| {
        let stream = as_tool(|| queues::stream_of(opencl, call.words[0]));
        let Some((lane, stream)) = span.lane().zip(stream) else {
            let result = call.pass();
            return (result, result as i32 == 0);
        };
        let (launch, detail) =
            (LAUNCHES.fetch_add(1, Relaxed) + 1, as_tool(|| detail(opencl, lane)));
        lane.write_now(Record::Launch { platform: Platform::OpenCl, launch });
        lane.write_now(Record::Planned { stream, work, detail, launch });
        let (mut own_event, place) = (0usize, call.gate.words - 1);
        if call.words[place] == 0 {
            call.words[place] = &raw mut own_event as usize;
        }
        let result = call.pass();
        // SAFETY: after success, the event is there. It lasts until its callbacks have run.
        let event = unsafe { call.target(place) }.filter(|_| result as i32 == 0);
        as_tool(|| match event {
            // SAFETY: as above.
            Some(event) => unsafe {
                if (opencl.clSetEventCallback)(event, COMPLETE, on_completion, launch) != 0 {
                    on_completion(event, -1, launch);
                }
                if own_event != 0 {
                    (opencl.clReleaseEvent)(own_event);
                }
            },
            None => settle(Some(lane), Record::Unplanned { launch }),
        });
        AWAITS_AT_EXIT.call_once(|| {
            PID.store(getpid().as_raw_pid(), Relaxed);
            at_exit(await_callbacks, std::ptr::null_mut());
        });
        (result, event.is_some())
    })
}

fn settle(lane: Option<&Lane>, record: Record) {
    lane.inspect(|lane| lane.write_now(record));
    SETTLED.fetch_add(1, Release);
}

extern "C" fn on_completion(event: usize, status: i32, launch: u64) {
    as_tool(|| {
        let opencl = OPENCL.get().and_then(Option::as_ref).filter(|_| status == COMPLETE);
        let [queued, start, end] = QUEUED_START_AND_END.map(|what| {
            opencl.and_then(|it| ask(it.clGetEventProfilingInfo, event, what)).unwrap_or(0) as u64
        });
        settle(helpers_lane(), Record::Timed { launch, queued, start, end });
    });
}

/// `clFinish` may return before the callbacks have run. Work that was never waited for may not
/// end at all.
extern "C" fn await_callbacks(_: *mut c_void) {
    let is_due = || SETTLED.load(Acquire) < LAUNCHES.load(Relaxed);
    if PID.load(Relaxed) == getpid().as_raw_pid() {
        (0..TIMEOUT_MS).take_while(|_| is_due()).for_each(|_| nap(1));
    }
}

fn kernel(call: &mut Call) -> usize {
    let kernel = call.words[1];
    enqueue(call, Work::Kernel, |opencl, lane| {
        let (mut text, mut length) = (std::mem::MaybeUninit::<[u8; 4096]>::uninit(), 0);
        let place = text.as_mut_ptr().cast();
        // SAFETY: it writes a C string of `length` bytes, or fails.
        let text = unsafe {
            let result = (opencl.clGetKernelInfo)(kernel, KERNEL_NAME, 4096, place, &mut length);
            let length = if result == 0 { length.saturating_sub(1).min(4095) } else { return 0 };
            std::slice::from_raw_parts(place.cast::<u8>(), length)
        };
        let key = name(lane, text, false);
        lane.write_now(Record::Kernel { name: key });
        key.0
    })
}

/// Declares functions for transfers, each by the places of the arguments that give its size.
macro_rules! transfers {
    ($($function:ident: $work:ident, $size:ident $places:tt;)*) => {$(
        fn $function(call: &mut Call) -> usize {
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

fn bytes(call: &mut Call, work: Work, [size]: [usize; 1]) -> usize {
    let bytes = call.words[size] as u64;
    enqueue(call, work, |_, _| bytes)
}

fn volume(call: &Call, region: usize) -> u64 {
    // SAFETY: a region is three sizes.
    let sides: Option<[u64; 3]> = unsafe { call.target(region) };
    sides.map_or(0, |sides| sides.into_iter().fold(1, u64::saturating_mul))
}

fn rectangle(call: &mut Call, work: Work, [region]: [usize; 1]) -> usize {
    let bytes = volume(call, region);
    enqueue(call, work, |_, _| bytes)
}

fn pixels(call: &mut Call, work: Work, [image, region]: [usize; 2]) -> usize {
    let (image, count) = (call.words[image], volume(call, region));
    enqueue(call, work, |opencl, _| {
        let size = ask(opencl.clGetImageInfo, image, IMAGE_ELEMENT_BYTES).unwrap_or(0);
        count.saturating_mul(size as u64)
    })
}
