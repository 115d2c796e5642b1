//! NCCL's collectives, and RCCL's, which have the same names.
#![allow(unsafe_code)]

use rexec_record::live::{NameKey, Record};
use rexec_record::sources::Source;

use crate::gate::Call;

/// What a communicator that does not block returns for success.
const IN_PROGRESS: i32 = 7;
/// By `ncclDataType_t`. The later ones are floats of one byte.
const TYPE_BYTES: [u64; 10] = [1, 1, 4, 4, 8, 8, 2, 4, 8, 2];

/// The `ncclUniqueId` is all that x86-64 has on the stack. aarch64 passes a pointer to a copy.
const JOIN_WORDS: usize = if cfg!(target_arch = "x86_64") { 22 } else { 5 };

gates! {
    [Source::Cuda, Source::Rocm];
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

fn record(call: &mut Call, afterwards: impl FnOnce(&Call) -> Option<Record>) -> usize {
    call.record_as(|call, span| {
        let result = call.pass();
        let has_succeeded = matches!(result as i32, 0 | IN_PROGRESS);
        has_succeeded.then(|| afterwards(call)).flatten().into_iter().for_each(|it| span.note(it));
        (result, has_succeeded)
    })
}

fn plain(call: &mut Call) -> usize {
    record(call, |_| None)
}

/// The type follows the count, and the communicator and the stream come last.
fn exchange(call: &mut Call, count: usize, peer: Option<u64>) -> usize {
    let size = TYPE_BYTES.get(call.words[count + 1] as u32 as usize).unwrap_or(&1);
    let bytes = (call.words[count] as u64).saturating_mul(*size);
    let [team, stream] = [2, 1].map(|back| call.words[call.gate.words - back] as u64);
    call.record_as(|call, span| {
        // The first call on a communicator connects it, and so may never return.
        span.note(Record::Exchanged { team, stream, bytes, peer });
        let result = call.pass();
        (result, matches!(result as i32, 0 | IN_PROGRESS))
    })
}

fn two_buffers(call: &mut Call) -> usize {
    exchange(call, 2, None)
}

fn one_buffer(call: &mut Call) -> usize {
    exchange(call, 1, None)
}

fn message(call: &mut Call) -> usize {
    exchange(call, 1, Some((call.words[3] as u32).into()))
}

fn join(call: &mut Call) -> usize {
    let id: Option<[usize; 16]> = match cfg!(target_arch = "x86_64") {
        true => call.words[..JOIN_WORDS].last_chunk().copied(),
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

fn split(call: &mut Call) -> usize {
    record(call, |call| {
        // SAFETY: NCCL has written the communicator there.
        let handle = unsafe { call.target(3) }?;
        Some(Record::NcclCommSplit {
            parent: call.words[0] as u64,
            handle,
            colour: call.words[1] as i32,
        })
    })
}

fn leave(call: &mut Call) -> usize {
    record(call, |call| Some(Record::NcclCommEnded { handle: call.words[0] as u64 }))
}
