//! CUPTI's records of what the devices did.
//!
//! Each release has new types for them, but the leading fields that are read here are the same
//! from CUDA 11.8 to 13. The tests' stand-in writes them through each release's headers.
#![allow(unsafe_code)]

use std::alloc::{Layout, alloc, dealloc};
use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use rexec_record::clock::monotonic_ns;
use rexec_record::live::{Record, StreamId};
use rexec_record::stored::schema::{Platform, Stream, Work};

use super::CUPTI;
use crate::interpose::bypassing;
use crate::recorder::{ThreadState, name};
use crate::sources::gpu::{helper_thread, write_clock_pair};
use crate::sys::keeping_errno;

const COPY: u32 = 1;
const FILL: u32 = 2;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
pub const MIGRATION: u32 = 25;
const MEMORY: u32 = 49;
pub const KINDS: [u32; 5] = [KERNEL, COPY, FILL, PEER_COPY, MEMORY];

/// Values of `CUpti_ActivityUnifiedMemoryCounterKind`.
const TO_DEVICE: u32 = 1;
const TO_HOST: u32 = 2;
const BETWEEN_DEVICES: u32 = 8;
const NO_MORE_RECORDS: i32 = 12;

const MIN_BUFFER: usize = 4 << 10;
const MAX_BUFFER: usize = 256 << 10;
/// CUPTI holds a buffer back while any work in it is unfinished, which on a busy device means
/// until it is full. So buffers are sized to fill in about this time.
const FILLING_NS: u64 = 250_000_000;

/// A buffer of the largest size. Its pages are already resident, so launches do not fault on them.
static SPARE: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());

/// Kernels, copies and fills all begin so.
#[repr(C)]
struct Timed {
    kind: u32,
    direction: u8,
    /// Not of a kernel.
    bytes: u64,
    start: u64,
    end: u64,
    words: [u32; 18],
    kernel_name: *const c_char,
}

#[repr(C)]
struct Memory {
    kind: u32,
    operation: u32,
    place: u32,
    address: u64,
    bytes: u64,
    time: u64,
}

/// `CUpti_ActivityUnifiedMemoryCounter2`, and the start of its successor.
#[repr(C)]
struct Migration {
    kind: u32,
    counter: u32,
    bytes: u64,
    start: u64,
    end: u64,
    address: u64,
    from: u32,
    to: u32,
}

/// It takes effect between `cuInit` and the first context. Some platforms have no such records, and
/// some have none between devices.
pub fn enable_migrations(devices: u32) {
    const ONE_DEVICE: u32 = 1;
    let Some(cupti) = CUPTI.get() else { return };
    let configure = |counters: &[u32]| {
        let of = |device| counters.iter().map(move |counter| [ONE_DEVICE, *counter, device, 1]);
        let mut rows: Vec<_> = (0..devices).flat_map(of).map(Counter).collect();
        let count = rows.len() as u32;
        // SAFETY: there are as many rows.
        unsafe { (cupti.cuptiActivityConfigureUnifiedMemoryCounter)(rows.as_mut_ptr(), count) == 0 }
    };
    if configure(&[TO_DEVICE, TO_HOST, BETWEEN_DEVICES]) || configure(&[TO_DEVICE, TO_HOST]) {
        // SAFETY: it takes any number.
        unsafe { (cupti.cuptiActivityEnable)(MIGRATION) };
    }
}

/// `CUpti_ActivityUnifiedMemoryCounterConfig`: a scope, a counter, a device and a flag.
#[repr(C, align(8))]
pub struct Counter([u32; 4]);

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 8).unwrap_or(Layout::new::<u64>())
}

pub extern "C" fn lend_buffer(buffer: &mut *mut u8, bytes: &mut usize, max_records: &mut usize) {
    static SIZE: AtomicUsize = AtomicUsize::new(MIN_BUFFER);
    static LAST_LENT_NS: AtomicU64 = AtomicU64::new(0);
    let now = monotonic_ns();
    let lasted_ns = now.saturating_sub(LAST_LENT_NS.swap(now, Relaxed)).max(FILLING_NS / 4);
    let size = (SIZE.load(Relaxed) as u64 * FILLING_NS / lasted_ns) as usize;
    let size = size.clamp(MIN_BUFFER, MAX_BUFFER).next_multiple_of(MIN_BUFFER);
    SIZE.store(size, Relaxed);
    let spare = (size == MAX_BUFFER).then(|| SPARE.swap(std::ptr::null_mut(), AcqRel));
    // SAFETY: the size is not 0. Given null, CUPTI drops records and counts them.
    *buffer = spare.filter(|it| !it.is_null()).unwrap_or_else(|| unsafe { alloc(layout(size)) });
    (*bytes, *max_records) = (if buffer.is_null() { 0 } else { size }, 0);
}

pub unsafe extern "C" fn read_buffer(
    context: usize,
    stream: u32,
    buffer: *mut u8,
    bytes: usize,
    filled: usize,
) {
    if let Some((cupti, thread)) = CUPTI.get().zip(keeping_errno(helper_thread)) {
        // SAFETY: the calls are those that CUPTI's manual has for this callback.
        bypassing(|| unsafe {
            write_clock_pair(thread, Platform::Cuda, || {
                let mut ns = 0;
                (cupti.cuptiGetTimestamp)(&mut ns);
                ns
            });
            let (mut record, mut dropped) = (std::ptr::null(), 0);
            let mut status = if filled > 0 { 0 } else { NO_MORE_RECORDS };
            while status == 0 {
                status = (cupti.cuptiActivityGetNextRecord)(buffer, filled, &mut record);
                let read = (status == 0).then(|| read_record(thread, record));
                read.flatten().inspect(|it| thread.write_now(*it));
            }
            (cupti.cuptiActivityGetNumDroppedRecords)(context, stream, &mut dropped);
            // An incomplete record hides the rest of its buffer. The collector counts the kernels
            // among those by their launches.
            dropped += usize::from(status != NO_MORE_RECORDS);
            if dropped > 0 {
                thread.write_now(Record::Untimed { count: dropped as u64 });
            }
        });
    }
    let unwanted = if bytes == MAX_BUFFER { SPARE.swap(buffer, AcqRel) } else { buffer };
    if !unwanted.is_null() {
        // SAFETY: `lend_buffer` made it, with this size.
        unsafe { dealloc(unwanted, layout(bytes)) };
    }
}

/// # Safety
/// `record` is one of CUPTI's.
unsafe fn read_record(thread: &ThreadState, record: *const u8) -> Option<Record> {
    // Records differ in length, so only the fields that a kind has are touched.
    let timed = record.cast::<Timed>();
    // SAFETY: as the caller promises.
    unsafe {
        let word = |offset: usize| record.add(offset).cast::<u32>().read();
        let (work, [device, stream, launch]) = match (*timed).kind {
            KERNEL => (Work::Kernel, [40, 48, 92].map(word)),
            COPY => (direction((*timed).direction), [32, 40, 44].map(word)),
            FILL => (Work::Fill, [32, 40, 44].map(word)),
            PEER_COPY => (Work::OtherCopy, [32, 40, 60].map(word)),
            MEMORY => return block(&*record.cast()),
            MIGRATION => return migration(&*record.cast()),
            _ => return None,
        };
        let (start, end) = ((*timed).start, (*timed).end);
        let detail = match work {
            Work::Kernel if (*timed).kernel_name.is_null() => 0,
            Work::Kernel => name(thread, CStr::from_ptr((*timed).kernel_name).to_bytes(), false).0,
            _ => (*timed).bytes,
        };
        let stream = StreamId { platform: Platform::Cuda, device: device as u16, number: stream };
        Some(Record::Worked { stream, work, detail, launch: launch.into(), start, end })
    }
}

/// By `CUpti_ActivityMemcpyKind`, in which an array counts as the device.
fn direction(kind: u8) -> Work {
    match kind {
        1 | 3 => Work::CopyToDevice,
        2 | 4 => Work::CopyToHost,
        5..=8 => Work::CopyOnDevice,
        _ => Work::OtherCopy,
    }
}

fn migration(
    &Migration { counter, bytes, start, end, from, to, .. }: &Migration,
) -> Option<Record> {
    let (work, device) = match counter {
        TO_DEVICE => (Work::MigrationToDevice, to),
        TO_HOST => (Work::MigrationToHost, from),
        BETWEEN_DEVICES => (Work::MigrationBetweenDevices, to),
        _ => return None,
    };
    let (platform, device) = (Platform::Cuda, device as u16);
    let stream = StreamId { platform, device, number: Stream::MIGRATIONS };
    Some(Record::Worked { stream, work, detail: bytes, launch: 0, start, end })
}

fn block(&Memory { operation, place, address, bytes, time: ns, .. }: &Memory) -> Option<Record> {
    const ALLOCATION: u32 = 1;
    // Pageable and pinned memory, which come before, are the host's.
    const DEVICE: u32 = 3;
    let bytes = if operation == ALLOCATION { bytes } else { 0 };
    let platform = Platform::Cuda;
    (place >= DEVICE).then_some(Record::DeviceBlock { platform, address, bytes, ns })
}
