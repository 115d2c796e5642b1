//! NCCL's collectives, and RCCL's, which have the same names.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use rexec_record::live::{NameKey, Record};
use rexec_record::sources::Source;

use crate::interpose::{Family, Invocation};
use crate::recorder::process;
use crate::sources::gpu::calls::record_with;
use crate::sys::PASSES_STRUCTS_ON_STACK;

/// What a communicator that does not block returns for success.
const IN_PROGRESS: i32 = 7;
/// By `ncclDataType_t`. The later ones are floats of one byte.
const TYPE_BYTES: [u64; 10] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2];

/// Where the `ncclUniqueId` is passed by value, it is all that is on the stack.
const JOIN_WORDS: usize = if PASSES_STRUCTS_ON_STACK { 22 } else { 5 };

interposers! {
    Family { is_on: || process::wants(Source::Cuda) || process::wants(Source::Rocm), binder: None };
    ncclAllReduce 7 two_buffers;
    ncclBroadcast 7 two_buffers;
    ncclReduce 8 two_buffers;
    ncclReduceScatter 7 two_buffers;
    ncclAllGather 6 two_buffers;
    ncclAlltoAll 6 two_buffers;
    ncclAllToAll 6 two_buffers;
    ncclGather 7 two_buffers;
    ncclScatter 7 two_buffers;
    ncclBcast 6 one_buffer;
    ncclSend 6 message;
    ncclRecv 6 message;
    ncclGroupEnd 0 plain;
    ncclCommInitRank JOIN_WORDS join;
    ncclCommInitRankConfig JOIN_WORDS join;
    ncclCommInitAll 3 plain;
    ncclCommSplit 5 split;
    ncclCommDestroy 1 leave;
    ncclCommAbort 1 leave;
}

fn record(call: &mut Invocation, afterwards: impl FnOnce(&Invocation) -> Option<Record>) -> usize {
    record_with(call, |call, span| {
        let result = call.pass();
        let has_succeeded = matches!(result as i32, 0 | IN_PROGRESS);
        if has_succeeded && let Some(record) = afterwards(call) {
            span.note_record(record);
        }
        (result, has_succeeded)
    })
}

fn plain(call: &mut Invocation) -> usize {
    record(call, |_| None)
}

/// The type follows the count, and the communicator and the stream come last.
fn exchange(call: &mut Invocation, count: usize, peer: Option<u64>) -> usize {
    let size = TYPE_BYTES.get(call.words()[count + 1] as u32 as usize).unwrap_or(&1);
    let bytes = (call.words()[count] as u64).saturating_mul(*size);
    let [team, stream] = [2, 1].map(|back| call.words()[call.interposer.words - back] as u64);
    record_with(call, |call, span| {
        // The first call on a communicator connects it, and so may never return.
        span.note(record!(Exchanged { team, stream, bytes, peer }));
        let result = call.pass();
        (result, matches!(result as i32, 0 | IN_PROGRESS))
    })
}

fn two_buffers(call: &mut Invocation) -> usize {
    exchange(call, 2, None)
}

fn one_buffer(call: &mut Invocation) -> usize {
    exchange(call, 1, None)
}

fn message(call: &mut Invocation) -> usize {
    exchange(call, 1, Some((call.words()[3] as u32).into()))
}

unsafe fn join(call: &mut Invocation) -> usize {
    let id: Option<[usize; 16]> = match PASSES_STRUCTS_ON_STACK {
        true => call.words()[..JOIN_WORDS].last_chunk().copied(),
        // SAFETY: it points to the id, which is read before NCCL may change it.
        false => unsafe { call.target(2) }.map(|id: [_; 16]| id.map(usize::from_le_bytes)),
    };
    record(call, |call| {
        let id = id?.map(usize::to_le_bytes);
        // SAFETY: NCCL has written the communicator there.
        let handle = unsafe { call.target(0) }?;
        Some(Record::NcclCommMade { handle, seed: NameKey::of(id.as_flattened()).0 })
    })
}

unsafe fn split(call: &mut Invocation) -> usize {
    record(call, |call| {
        // SAFETY: NCCL has written the communicator there.
        let handle = unsafe { call.target(3) }?;
        let (parent, colour) = (call.words()[0] as u64, call.words()[1] as i32);
        Some(Record::NcclCommSplit { parent, handle, colour })
    })
}

fn leave(call: &mut Invocation) -> usize {
    record(call, |call| Some(Record::NcclCommEnded { handle: call.words()[0] as u64 }))
}
