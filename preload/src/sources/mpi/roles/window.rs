//! Roles for one-sided communication.

use super::collective::meet;
use super::communicator::free_afterwards;
use crate::sources::mpi::call::{Call, Epilogue, on_success};
use crate::sources::mpi::word::{Count, Word};

/// Keeps windows apart from communicators in a library that numbers each kind from 1.
const WINDOW: u64 = 1 << 63;

/// A count and a datatype.
type Data = (Count, Word);

pub unsafe fn create_window(_: &Call, comm: Word, window: Word) -> impl Epilogue + use<> {
    on_success(move |call| {
        let (comm, parent) = (call.abi.handle_at(window, 0) ^ WINDOW, call.abi.handle(comm));
        call.note(record!(Duplicate { comm, parent }));
    })
}

pub fn fence(call: &Call, window: Word) {
    meet(call, call.abi.handle(window) ^ WINDOW);
}

pub unsafe fn free_window(call: &Call, window: Word) -> impl Epilogue + use<> {
    let comm = call.handle_in(window) ^ WINDOW;
    meet(call, comm);
    free_afterwards(comm)
}

pub unsafe fn access(
    _: &Call,
    put: Option<Data>,
    got: Option<Data>,
    target: Word,
    window: Word,
) -> impl Epilogue + use<> {
    on_success(move |call| {
        let (abi, target @ 0..) = (call.abi, target.int()) else { return };
        let bytes = |(count, datatype): Data| abi.bytes(count.get(), abi.handle(datatype));
        let window = abi.handle(window) ^ WINDOW;
        call.note(record!(Access { window, target, put: put.map(bytes), got: got.map(bytes) }));
    })
}

/// With `MPI_NO_OP`, the origin's arguments are ignored.
pub unsafe fn update(
    call: &Call,
    put: Data,
    got: Data,
    op: Word,
    target: Word,
    window: Word,
) -> impl Epilogue + use<> {
    access(call, (call.abi.handle(op) != call.abi.no_op).then_some(put), Some(got), target, window)
}
