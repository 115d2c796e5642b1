//! Roles for MPI-IO. Sizes come from the status, since a read may fall short.

use rexec_record::live::Direction;

use super::collective::meet;
use super::communicator::free_afterwards;
use crate::sources::mpi::call::{Afterwards, Call};
use crate::sources::mpi::word::Word;

/// Keeps files apart from communicators. A file's handle is a whole word in every ABI.
const FILE: u64 = 1 << 62;

pub unsafe fn open_file(_: &Call, comm: Word, file: Word) -> impl Afterwards + use<> {
    move |call: &Call| {
        if call.worked() {
            let (comm, parent) = (file.read::<u64>(0) ^ FILE, call.abi.handle(comm));
            call.note(record!(Duplicate { comm, parent }));
        }
    }
}

pub fn meet_at_file(call: &Call, file: Word) {
    meet(call, file.0 ^ FILE);
}

pub unsafe fn close_file(call: &Call, file: Word) -> impl Afterwards + use<> {
    call.publish_so_far();
    let comm = file.read::<u64>(0) ^ FILE;
    meet(call, comm);
    free_afterwards(comm)
}

pub unsafe fn file_data(
    call: &Call,
    direction: Direction,
    status: &mut Word,
) -> impl Afterwards + use<> {
    let status = call.need_status(status);
    move |call: &Call| note_data(call, direction, status, true)
}

/// The end of a split collective.
pub unsafe fn split_file_data(
    call: &Call,
    direction: Direction,
    status: &mut Word,
) -> impl Afterwards + use<> {
    let status = call.need_status(status);
    move |call: &Call| note_data(call, direction, status, false)
}

#[inline(never)]
unsafe fn note_data(call: &Call, direction: Direction, status: Word, whole: bool) {
    if call.worked() {
        call.note(record!(FileData { direction, bytes: call.abi.status(status).bytes, whole }));
    }
}

pub unsafe fn file_request(
    _: &Call,
    direction: Direction,
    request: Word,
) -> impl Afterwards + use<> {
    move |call: &Call| {
        if call.worked() {
            call.note(record!(FileRequest { request: call.abi.handle_at(request, 0), direction }));
        }
    }
}
