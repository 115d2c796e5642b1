//! NCCL's operations, and RCCL's, which have the same names.
#![allow(unsafe_code, reason = "the interposers are exported")]

pub mod communicators;

use rexec_record::live::{NcclForm, Record};
use rexec_record::sources::Source;
use rexec_record::stored::schema::NCCL_REDUCTIONS;
use rexec_record::stored::schema::NcclOperation::{self, *};

use super::calls::record_with;
use super::graphs;
use crate::interpose::{Family, Invocation};
use crate::recorder::{process, thread};

const INVALID_ARGUMENT: i32 = 4;
const INVALID_USAGE: i32 = 5;
/// What a communicator that does not block returns for success.
const IN_PROGRESS: i32 = 7;

fn is_on() -> bool {
    process::wants(Source::Cuda) || process::wants(Source::Rocm)
}

interposers! {
    Family { is_on, binder: None };
    ncclAllReduce 7 all_reduce;
    ncclAllReduceConfig 8 all_reduce;
    ncclBroadcast 7 broadcast;
    ncclBroadcastConfig 8 broadcast;
    ncclBcast 6 broadcast_in_place;
    ncclReduce 8 reduce;
    ncclReduceConfig 9 reduce;
    ncclReduceScatter 7 reduce_scatter;
    ncclReduceScatterConfig 8 reduce_scatter;
    ncclAllGather 6 all_gather;
    ncclAllGatherConfig 7 all_gather;
    ncclAlltoAll 6 all_to_all;
    ncclAlltoAllConfig 7 all_to_all;
    ncclAllToAll 6 all_to_all;
    ncclGather 7 gather;
    ncclGatherConfig 8 gather;
    ncclScatter 7 scatter;
    ncclScatterConfig 8 scatter;
    ncclSend 6 message;
    ncclRecv 6 message;
    ncclPutSignal 11 put;
    ncclSignal 6 plain;
    ncclWaitSignal 4 plain;
    ncclGroupStart 0 plain;
    ncclGroupEnd 0 plain;
    ncclCommFinalize 1 plain;
    ncclCommRevoke 2 plain;
    ncclCommWindowRegister 5 plain;
}

fn is_success(result: usize) -> bool {
    matches!(result as i32, 0 | IN_PROGRESS)
}

/// `work` passes the call on.
fn record(call: &mut Invocation, work: impl FnOnce(&Invocation) -> usize) -> usize {
    record_with(call, |call, _| {
        communicators::note_arrivals();
        let result = work(call);
        communicators::note_arrivals();
        (result, is_success(result))
    })
}

fn plain(call: &mut Invocation) -> usize {
    record(call, Invocation::pass)
}

/// Which arguments are which. The type follows the count, and the stream the communicator.
struct Places {
    count: usize,
    reduction: Option<usize>,
    peer: Option<usize>,
    communicator: usize,
}

fn exchange(call: &mut Invocation, operation: NcclOperation, at: Places) -> usize {
    let words = *call.words();
    let [count, team, stream] =
        [at.count, at.communicator, at.communicator + 1].map(|place| words[place] as u64);
    // NCCL discards an empty collective, so the other members need not make it.
    if count == 0 && operation != PointToPoint {
        return plain(call);
    }
    let [datatype, reduction, peer] =
        [Some(at.count + 1), at.reduction, at.peer].map(|it| it.map_or(0, |it| words[it] as u32));
    let reduction = reduction.min(NCCL_REDUCTIONS.len() as u32 - 1) as u8;
    let form = NcclForm { operation, datatype: datatype as u8, reduction, peer };
    record(call, |call| {
        // A null communicator is refused before its stream is looked at.
        let graph = (team != 0).then(|| graphs::follow_capture(stream as usize)).flatten();
        let graph = graph.unwrap_or(0);
        // The first call on a communicator connects it, and so may never return.
        thread::write(Record::Exchanged { team, stream, graph, count, form });
        let result = call.pass();
        if matches!(result as i32, INVALID_ARGUMENT | INVALID_USAGE) {
            thread::write(Record::ExchangeRefused { team, stream, graph, form });
        }
        result
    })
}

macro_rules! handlers {
    ($($name:ident: $operation:ident, $count:literal, $reduction:expr, $peer:expr, $team:literal;)*) => {
        $(fn $name(call: &mut Invocation) -> usize {
            let at = Places { count: $count, reduction: $reduction, peer: $peer, communicator: $team };
            exchange(call, $operation, at)
        })*
    };
}

// The places of the count, the reduction, the root or the peer, and the communicator.
handlers! {
    all_reduce: AllReduce, 2, Some(4), None, 5;
    broadcast: Broadcast, 2, None, Some(4), 5;
    broadcast_in_place: Broadcast, 1, None, Some(3), 4;
    reduce: Reduce, 2, Some(4), Some(5), 6;
    reduce_scatter: ReduceScatter, 2, Some(4), None, 5;
    all_gather: AllGather, 2, None, None, 4;
    all_to_all: AllToAll, 2, None, None, 4;
    gather: Gather, 2, None, Some(4), 5;
    scatter: Scatter, 2, None, Some(4), 5;
    message: PointToPoint, 1, None, Some(3), 4;
    put: PointToPoint, 1, None, Some(3), 9;
}
