//! Roles that tell the collector who is in each communicator, without sending any message.

use rexec_record::live::Record;
use rexec_record::stored::schema::RankRange;
use rexec_record::stored::timeline::UNKNOWN;

use super::call::{Afterwards, Call};
use super::word::Word;

pub fn world(_: &Call) -> impl Afterwards + use<> {
    |call: &Call| {
        if call.worked() {
            let (world, comm_self) = (call.abi.world, call.abi.comm_self);
            let (rank, size) = (call.abi.rank(world) as u32, call.abi.size(world) as u32);
            call.note(Record::World { world, comm_self, rank, size });
        }
    }
}

/// Asks nothing about the copy, which after `MPI_Comm_idup` may not be used yet.
pub fn duplicate(_: &Call, parent: Word, created: Word) -> impl Afterwards + use<> {
    move |call: &Call| {
        if call.worked() {
            let (comm, parent) = (call.abi.handle_at(created, 0), call.abi.handle(parent));
            call.note(Record::Duplicate { comm, parent });
        }
    }
}

pub fn derive(call: &Call, parent: Word, tag: Word, created: Word) -> impl Afterwards + use<> {
    let parent = call.abi.handle(parent);
    move |call: &Call| describe(call, Some(parent), tag, created)
}

/// The two sides of an inter-communicator come from different parents.
pub fn connect(_: &Call, tag: Word, created: Word) -> impl Afterwards + use<> {
    move |call: &Call| describe(call, None, tag, created)
}

pub fn free_communicator(call: &Call, comm: Word) {
    call.note(Record::FreeCommunicator { comm: call.abi.handle_at(comm, 0) });
}

fn describe(call: &Call, parent: Option<u64>, tag: Word, created: Word) {
    let comm = call.abi.handle_at(created, 0);
    if !call.worked() || comm == call.abi.comm_null {
        return;
    }
    list_members(call, comm, false, call.abi.size(comm));
    if let Some(size) = call.abi.remote_size(comm) {
        list_members(call, comm, true, size);
    }
    call.note(Record::Communicator { comm, parent, tag: tag.int() });
}

fn list_members(call: &Call, comm: u64, remote: bool, size: usize) {
    let note = |RankRange { first, stride, count }| {
        call.note(Record::Members { first, stride, count, remote });
    };
    let mut range: Option<RankRange> = None;
    call.abi.for_each_member(comm, remote, size, |rank| {
        let rank = if rank < 0 { UNKNOWN } else { rank };
        if !range.as_mut().is_some_and(|range| range.extend(rank)) {
            range.replace(RankRange { first: rank, stride: 1, count: 1 }).map(note);
        }
    });
    range.map(note);
}
