//! Following graphs from their capture to their launches, for the operations of NCCL's in them.
//!
//! CUDA's driver and HIP have the same signatures and error numbers here.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use rexec_record::live::Record;

use super::calls::pass_then;
use crate::interpose::{Invocation, Library, bypassing};
use crate::recorder::{process, thread};

/// It takes a stream, and gives its status, the capture's id, the graph, and its last nodes.
type CaptureInfo = unsafe extern "C" fn(usize, &mut c_int, &mut u64, &mut u64, usize, usize) -> i32;

const CAPTURE_IS_ACTIVE: c_int = 1;
/// The errors with which ending a capture ends none: illegal state, unmatched and wrong thread.
const NOT_ENDED: [i32; 3] = [401, 903, 908];

static CAPTURES: AtomicUsize = AtomicUsize::new(0);
static CAPTURE_INFO: OnceLock<Option<CaptureInfo>> = OnceLock::new();
/// Until NCCL has been captured, no graph matters.
static IS_FOLLOWING: AtomicBool = AtomicBool::new(false);

/// Whether any stream of the process is being captured. A launch may then run nothing.
pub fn may_be_capturing() -> bool {
    CAPTURES.load(Relaxed) > 0
}

fn graph_capturing(stream: usize) -> Option<u64> {
    let ask = (*CAPTURE_INFO.get().filter(|_| may_be_capturing())?)?;
    let (mut status, mut graph) = (0, 0);
    // SAFETY: the program is giving this stream to a library that asks the same of it.
    let result = bypassing(|| unsafe { ask(stream, &mut status, &mut 0, &mut graph, 0, 0) });
    (result == 0 && status == CAPTURE_IS_ACTIVE).then_some(graph)
}

/// The graph that an operation of NCCL's on `stream` goes into, if any.
pub fn follow_capture(stream: usize) -> Option<u64> {
    graph_capturing(stream).inspect(|_| IS_FOLLOWING.store(true, Relaxed))
}

/// `query` names the same library's [`CaptureInfo`].
pub fn begin_capture(call: &Invocation, query: &CStr) -> usize {
    pass_then(call, |call| {
        // SAFETY: that is its signature.
        let find = || unsafe { Library::holding(call.real())?.function(query) };
        CAPTURE_INFO.get_or_init(|| bypassing(find));
        CAPTURES.fetch_add(1, Relaxed);
    })
}

pub fn end_capture(call: &mut Invocation) -> usize {
    let result = call.pass();
    if !NOT_ENDED.contains(&(result as i32)) {
        _ = CAPTURES.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }
    result
}

fn write(record: Record) {
    if IS_FOLLOWING.load(Relaxed) {
        thread::write(record);
    }
}

fn note_copy(from: usize, to: usize, is_added: bool) {
    write(Record::GraphCopied { from: from as u64, to: to as u64, is_added });
}

/// For after a call that has made a graph of its second argument, and put it where its first points.
pub unsafe fn note_made(call: &Invocation) {
    // SAFETY: the library has written the handle there.
    unsafe { call.target(0) }.inspect(|made| note_copy(call.words()[1], *made, false));
}

pub unsafe fn copy(call: &mut Invocation) -> usize {
    pass_then(call, |call| note_made(call))
}

pub fn update(call: &mut Invocation) -> usize {
    pass_then(call, |call| note_copy(call.words()[1], call.words()[0], false))
}

pub fn add_child(call: &mut Invocation) -> usize {
    pass_then(call, |call| note_copy(call.words()[4], call.words()[1], true))
}

/// It is noted first, since another thread may get the handle as soon as it is free.
pub fn destroy(call: &mut Invocation) -> usize {
    write(Record::GraphEnded { graph: call.words()[0] as u64 });
    call.pass()
}

/// For after a graph's launch.
pub fn note_launch(call: &Invocation) {
    let [graph, stream, ..] = *call.words();
    match graph_capturing(stream) {
        Some(outer) => note_copy(graph, outer as usize, true),
        None => write(Record::GraphLaunched {
            graph: graph as u64,
            stream: stream as u64,
            is_hidden: process::is_paused(),
        }),
    }
}
