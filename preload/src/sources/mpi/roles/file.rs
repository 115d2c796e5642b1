//! Roles for MPI-IO. Sizes come from the status, since a read may fall short.

use rexec_record::live::Direction;

use super::collective::meet;
use super::communicator::free_afterwards;
use crate::sources::mpi::call::{Call, Epilogue, on_success};
use crate::sources::mpi::word::Word;

/// Keeps files apart from communicators. A file's handle is a whole word in every ABI.
const FILE: u64 = 1 << 62;

pub unsafe fn open_file(_: &Call, comm: Word, file: Word) -> impl Epilogue + use<> {
    on_success(move |call| {
        let (comm, parent) = (file.read::<u64>(0) ^ FILE, call.abi.handle(comm));
        call.note(record!(Duplicate { comm, parent }));
    })
}

pub fn meet_at_file(call: &Call, file: Word) {
    meet(call, file.0 ^ FILE);
}

pub unsafe fn close_file(call: &Call, file: Word) -> impl Epilogue + use<> {
    call.publish_so_far();
    let comm = file.read::<u64>(0) ^ FILE;
    meet(call, comm);
    free_afterwards(comm)
}

pub unsafe fn file_data(
    call: &Call,
    direction: Direction,
    status: &mut Word,
) -> impl Epilogue + use<> {
    data(call.need_status(status), direction, true)
}

/// The end of a split collective.
pub unsafe fn split_file_data(
    call: &Call,
    direction: Direction,
    status: &mut Word,
) -> impl Epilogue + use<> {
    data(call.need_status(status), direction, false)
}

unsafe fn data(status: Word, direction: Direction, whole: bool) -> impl Epilogue {
    on_success(move |call| {
        call.note(record!(FileData { direction, bytes: call.abi.status(status).bytes, whole }));
    })
}

pub unsafe fn file_request(_: &Call, direction: Direction, request: Word) -> impl Epilogue + use<> {
    on_success(move |call| {
        call.note(record!(FileRequest { request: call.abi.handle_at(request, 0), direction }));
    })
}
