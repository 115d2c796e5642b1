//! Turning profiling on for OpenCL's queues, without the program seeing it.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it, or that call's
//! queue.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::sync::Mutex;

use rexec_record::live::StreamId;
use rexec_record::stored::schema::Platform;

use super::{OpenCl, ask, opencl};
use crate::interpose::{Invocation, bypassing};

const QUEUE_DEVICE: u32 = 0x1091;
const PROPERTIES: u32 = 0x1093;
const PROPERTY_LIST: u32 = 0x1098;
const EVENTS_QUEUE: u32 = 0x11d0;
const PROFILING: u64 = 1 << 1;
const ON_DEVICE: u64 = 1 << 2;
const NO_PROFILING_INFO: i32 = -7;
const INVALID_VALUE: i32 = -30;
/// With the 0 that ends it.
const MAX_LIST: usize = 15;

/// The list that the program gave, and its length: 0 for none at all.
#[derive(Clone, Copy, Default)]
struct Given([u64; MAX_LIST], usize);

struct Queue {
    handle: usize,
    stream: StreamId,
    /// Present if rexec has turned profiling on.
    given: Option<Given>,
}

/// Queues and devices are numbered as they are first seen. A new queue replaces one that had its
/// handle, so the list is about as long as the program has queues at once.
struct Known {
    /// In the order of their handles.
    queues: Vec<Queue>,
    count: u32,
    devices: Vec<usize>,
}

static KNOWN: Mutex<Known> =
    Mutex::new(Known { queues: Vec::new(), count: 0, devices: Vec::new() });

fn with_queue<R>(handle: usize, work: impl FnOnce(&Queue) -> R) -> Option<R> {
    let known = KNOWN.lock().ok()?;
    let place = known.queues.binary_search_by_key(&handle, |queue| queue.handle).ok()?;
    Some(work(&known.queues[place]))
}

fn add(handle: usize, device: usize, given: Option<Given>) -> Option<StreamId> {
    let Known { queues, count, devices } = &mut *KNOWN.lock().ok()?;
    queues.try_reserve(16).and_then(|()| devices.try_reserve(16)).ok()?;
    if !devices.contains(&device) {
        devices.push(device);
    }
    let device = devices.iter().position(|known| *known == device)? as u16;
    let stream = StreamId { platform: Platform::OpenCl, device, number: *count };
    *count += 1;
    match queues.binary_search_by_key(&handle, |queue| queue.handle) {
        Ok(place) => queues[place] = Queue { handle, stream, given },
        Err(place) => queues.insert(place, Queue { handle, stream, given }),
    }
    Some(stream)
}

/// `None` if it is no queue. One that an extension made is not known yet.
pub unsafe fn stream_of(opencl: &OpenCl, queue: usize) -> Option<StreamId> {
    with_queue(queue, |known| known.stream)
        .or_else(|| add(queue, ask(opencl.clGetCommandQueueInfo, queue, QUEUE_DEVICE)?, None))
}

/// Tries `properties` in place of the program's, if they are to differ.
unsafe fn create_with(call: &mut Invocation, properties: Option<usize>, given: Given) -> usize {
    let original = call.words()[2];
    let profiled = properties.map(|properties| {
        call.replace(2, &[properties]);
        call.pass()
    });
    call.replace(2, &[original]);
    let (queue, given) = match profiled {
        None | Some(0) => (call.pass(), None),
        Some(queue) => (queue, Some(given)),
    };
    if queue != 0 {
        add(queue, call.words()[1], given);
    }
    queue
}

pub unsafe fn create(call: &mut Invocation) -> usize {
    let flags = call.words()[2];
    let needs_flag = flags as u64 & PROFILING == 0;
    create_with(call, needs_flag.then_some(flags | PROFILING as usize), Given::default())
}

pub unsafe fn create_with_list(call: &mut Invocation) -> usize {
    let (list, mut given) = (call.words()[2] as *const u64, Given::default());
    let is_over = |given: &Given| given.1 % 2 == 1 && given.0[given.1 - 1] == 0;
    while !list.is_null() && !is_over(&given) {
        if given.1 == MAX_LIST {
            return create_with(call, None, given);
        }
        // SAFETY: the list is of names and values, and ends at a name of 0.
        given.0[given.1] = unsafe { list.add(given.1).read() };
        given.1 += 1;
    }
    let mut own = [0; MAX_LIST + 2];
    own[..MAX_LIST].copy_from_slice(&given.0);
    let is_for_flags = |pair: &&mut [u64]| [0, PROPERTIES.into()].contains(&pair[0]);
    let needs_flag = own.chunks_exact_mut(2).find(is_for_flags).is_some_and(|pair| {
        let flags = pair[1];
        pair.copy_from_slice(&[PROPERTIES.into(), flags | PROFILING]);
        flags & (PROFILING | ON_DEVICE) == 0
    });
    create_with(call, needs_flag.then_some(own.as_ptr() as usize), given)
}

pub unsafe fn hide_flag(call: &mut Invocation) -> usize {
    let [queue, what, capacity, answer, size, ..] = *call.words();
    let Some(Some(Given(list, length))) = with_queue(queue, |queue| queue.given) else {
        return call.pass();
    };
    if what as u32 != PROPERTY_LIST {
        let result = call.pass();
        if what as u32 == PROPERTIES && result as i32 == 0 && answer != 0 {
            // SAFETY: the driver has just written the flags there.
            unsafe { *(answer as *mut u64) &= !PROFILING };
        }
        return result;
    }
    // A driver from before OpenCL 3 refuses the question.
    let mut ignored = 0usize;
    call.replace(2, &[0, 0, &raw mut ignored as usize]);
    let (result, bytes) = (call.pass(), length * size_of::<u64>());
    if result as i32 != 0 || (answer != 0 && capacity < bytes) {
        return if result as i32 != 0 { result } else { INVALID_VALUE as usize };
    }
    // SAFETY: each is null or the program's place for it, and the list fits.
    unsafe {
        (size != 0).then(|| (size as *mut usize).write(bytes));
        (answer != 0).then(|| list.as_ptr().copy_to(answer as *mut u64, length));
    }
    0
}

pub unsafe fn hide_times(call: &mut Invocation) -> usize {
    let queue = opencl(call)
        .and_then(|it| bypassing(|| ask(it.clGetEventInfo, call.words()[0], EVENTS_QUEUE)));
    match queue.and_then(|queue| with_queue(queue, |queue| queue.given.is_some())) {
        Some(true) => NO_PROFILING_INFO as usize,
        _ => call.pass(),
    }
}
