//! Roles that start point-to-point operations.

use rexec_record::live::Direction;

use crate::sources::mpi::call::{Call, Epilogue, on_success};
use crate::sources::mpi::word::{Count, Word};

#[inline(always)]
pub unsafe fn send(call: &Call, count: Count, datatype: Word, peer: Word, tag: Word, comm: Word) {
    let abi = call.abi;
    if let Some(to) = abi.envelope(peer, tag) {
        let bytes = if call.needs_sizes() { call.bytes(count.get(), datatype) } else { 0 };
        call.note(record!(Send { comm: abi.handle(comm), to, bytes }));
    }
}

#[inline(always)]
pub fn post(call: &Call, peer: Word, tag: Word, comm: Word) {
    if let Some(from) = call.abi.envelope(peer, tag) {
        call.note(record!(Receive { comm: call.abi.handle(comm), from }));
    }
}

/// For `MPI_Isendrecv`, whose status MPICH 4 and 5 leave as some earlier request had it.
pub unsafe fn room(call: &Call, count: Count, datatype: Word, peer: Word, tag: Word) {
    let abi = call.abi;
    if !abi.is_open_mpi() && abi.envelope(peer, tag).is_some() {
        call.note(record!(ReceiveBuffer { bytes: call.bytes(count.get(), datatype) }));
    }
}

#[inline(always)]
pub unsafe fn arrival(call: &Call, status: &mut Word) -> impl Epilogue + use<> {
    let status = call.need_status(status);
    inline!(|call| {
        if call.worked()
            && let status = call.abi.status(status)
            && let Some(from) = status.from
        {
            call.note(record!(Arrived { from, bytes: status.bytes }));
        }
    })
}

#[inline(always)]
pub unsafe fn pending(_: &Call, request: Word) -> impl Epilogue + use<> {
    inline!(|call| {
        if call.worked() {
            call.note(record!(Request { request: call.abi.handle_at(request, 0) }));
        }
    })
}

#[inline(always)]
pub fn seek(call: &Call, peer: Word, tag: Word, comm: Word) {
    if let Some(from) = call.abi.envelope(peer, tag) {
        call.note(record!(Probe { comm: call.abi.handle(comm), from, bytes: None }));
    }
}

#[inline(always)]
pub unsafe fn found(
    call: &Call,
    flag: Word,
    comm: Word,
    status: &mut Word,
) -> impl Epilogue + use<> {
    let status = call.need_status(status);
    inline!(|call| {
        if call.found(flag)
            && let status = call.abi.status(status)
            && let Some(from) = status.from
        {
            let comm = call.abi.handle(comm);
            call.note(record!(Probe { comm, from, bytes: Some(status.bytes) }));
        }
    })
}

/// A matched probe takes its message out of the queue, so it is where the receive is posted.
#[inline(always)]
pub unsafe fn matched(
    call: &Call,
    flag: Word,
    comm: Word,
    message: Word,
    status: &mut Word,
) -> impl Epilogue + use<> {
    let status = call.need_status(status);
    inline!(|call| {
        if call.found(flag)
            && let Some(from) = call.abi.status(status).from
        {
            call.note(record!(Receive { comm: call.abi.handle(comm), from }));
            call.note(record!(Request { request: call.abi.handle_at(message, 0) }));
        }
    })
}

#[inline(always)]
pub unsafe fn resume(call: &Call, message: Word) {
    call.note(record!(Resume { request: call.handle_in(message) }));
}

pub unsafe fn persistent_send(
    _: &Call,
    count: Count,
    datatype: Word,
    peer: Word,
    tag: Word,
    comm: Word,
    request: Word,
) -> impl Epilogue + use<> {
    on_success(move |call| {
        let Some(to) = call.abi.envelope(peer, tag) else { return };
        let (request, comm) = (call.abi.handle_at(request, 0), call.abi.handle(comm));
        let bytes = call.abi.bytes(count.get(), call.abi.handle(datatype));
        call.note(record!(PersistentSend { request, comm, to, bytes }));
    })
}

pub unsafe fn persistent_receive(
    _: &Call,
    peer: Word,
    tag: Word,
    comm: Word,
    request: Word,
) -> impl Epilogue + use<> {
    on_success(move |call| {
        let Some(from) = call.abi.envelope(peer, tag) else { return };
        let (request, comm) = (call.abi.handle_at(request, 0), call.abi.handle(comm));
        call.note(record!(PersistentReceive { request, comm, from }));
    })
}

/// Each start moves all partitions, as one message.
pub unsafe fn partitioned(
    _: &Call,
    direction: Direction,
    partitions: Word,
    count: Count,
    datatype: Word,
    peer: Word,
    tag: Word,
    comm: Word,
    request: Word,
) -> impl Epilogue + use<> {
    on_success(move |call| {
        let Some(with) = call.abi.envelope(peer, tag) else { return };
        let (request, comm) = (call.abi.handle_at(request, 0), call.abi.handle(comm));
        let count = count.get().saturating_mul(partitions.length() as u64);
        let bytes = call.abi.bytes(count, call.abi.handle(datatype));
        call.note(record!(Partitioned { request, direction, comm, with, bytes }));
    })
}

#[inline(always)]
pub unsafe fn start(call: &Call, count: Word, requests: Word) {
    call.publish_so_far();
    for index in 0..count.length() {
        call.note(record!(Start { request: call.abi.handle_at(requests, index) }));
    }
}
