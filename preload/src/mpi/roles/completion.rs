//! Roles that end operations: the wait and test family, cancelling and freeing.
//!
//! The library overwrites the handles that it completes, so they are copied first.

use rexec_record::live::{Envelope, MOST_AWAITED, Record};
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::UNKNOWN;

use crate::mpi::abi::STATUS_WORDS;
use crate::mpi::call::{Afterwards, Call, Scratch, afterwards, note_inline};
use crate::mpi::word::Word;

#[inline(always)]
pub fn block_on(call: &Call, count: Word, requests: Word) {
    for index in 0..count.length().min(MOST_AWAITED) {
        note_inline!(call, Record::Await { request: call.abi.handle_at(requests, index) });
    }
}

#[inline(always)]
fn completed(call: &Call, request: u64, status: Word) {
    let status = call.abi.status(status);
    let from = status.from.unwrap_or(Envelope { peer: UNKNOWN, tag: 0 });
    note_inline!(
        call,
        Record::Completed { request, from, bytes: status.bytes, cancelled: status.cancelled }
    );
}

#[inline(always)]
pub fn complete_one(
    call: &Call,
    request: Word,
    flag: Word,
    status: &mut Word,
) -> impl Afterwards + use<> {
    let (before, status) = (call.abi.handle_at(request, 0), call.need_status(status));
    afterwards(
        #[inline(always)]
        move |call: &Call| {
            if call.found(flag) || call.abi.handle_at(request, 0) != before {
                completed(call, before, status);
            }
        },
    )
}

#[inline(always)]
pub fn complete_any(
    call: &Call,
    count: Word,
    requests: Word,
    index: Word,
    flag: Word,
    status: &mut Word,
) -> impl Afterwards + use<> {
    // Polling loops often ask about so few that taking room for them would cost more than they do.
    const FEW: usize = 4;
    let (length, mut few) = (count.length(), [0; FEW]);
    let many = if length > FEW { Some(Before::copy(call, count, requests, None)) } else { None };
    for (place, handle) in few.iter_mut().enumerate().take(length) {
        *handle = call.abi.handle_at(requests, place);
    }
    let status = call.need_status(status);
    afterwards(
        #[inline(always)]
        move |call: &Call| {
            if call.found(flag)
                && let Ok(place) = usize::try_from(index.read::<i32>(0))
                && let Some(&request) = match &many {
                    Some(many) => many.handles().get(place),
                    None => few[..length.min(FEW)].get(place),
                }
            {
                completed(call, request, status);
            }
        },
    )
}

#[inline(always)]
pub fn complete_all(
    call: &Call,
    count: Word,
    requests: Word,
    flag: Word,
    statuses: &mut Word,
) -> impl Afterwards + use<> {
    let (before, statuses) = (Before::copy(call, count, requests, Some(statuses)), *statuses);
    afterwards(
        #[inline(always)]
        move |call: &Call| {
            let all = call.found(flag);
            if call.outcome().get() != Outcome::Empty {
                for (index, &request) in before.handles().iter().enumerate() {
                    // After an error, the handles that changed are the ones that completed.
                    if all || call.abi.handle_at(requests, index) != request {
                        completed(call, request, statuses.add(index * call.abi.status_bytes));
                    }
                }
            }
        },
    )
}

pub fn complete_some(
    call: &Call,
    count: Word,
    requests: Word,
    done: Word,
    indices: Word,
    statuses: &mut Word,
) -> impl Afterwards + use<> {
    let (before, statuses) = (Before::copy(call, count, requests, Some(statuses)), *statuses);
    move |call: &Call| {
        let all = call.found(done);
        let done = usize::try_from(done.read::<i32>(0)).unwrap_or(0);
        for position in 0..done.min(before.count) {
            let index = indices.read(position);
            if let Some(request) = before.handle(index)
                && (all || call.abi.handle_at(requests, index as usize) != request)
            {
                completed(call, request, statuses.add(position * call.abi.status_bytes));
            }
        }
    }
}

/// A poll that completes nothing.
pub fn poll(_: &Call, flag: Word) -> impl Afterwards + use<> {
    move |call: &Call| _ = call.found(flag)
}

pub fn cancel(call: &Call, request: Word) {
    call.note(Record::Cancel { request: call.abi.handle_at(request, 0) });
}

pub fn free_request(call: &Call, request: Word) {
    call.note(Record::FreeRequest { request: call.abi.handle_at(request, 0) });
}

/// A copy of an array of handles, followed by room for statuses where the program ignores them.
struct Before {
    room: Option<Scratch>,
    count: usize,
}

impl Before {
    /// Without memory for the copy, it is empty and the call goes on undecoded.
    #[inline(always)]
    fn copy(call: &Call, count: Word, requests: Word, statuses: Option<&mut Word>) -> Self {
        let ignored = statuses.filter(|statuses| **statuses == call.abi.status_ignore);
        let count = count.length();
        let length = if ignored.is_some() { count * (1 + STATUS_WORDS) } else { count };
        let Some(mut room) = Scratch::with_room(length) else {
            return Self { room: None, count: 0 };
        };
        room.0.extend((0..count).map(|index| call.abi.handle_at(requests, index)));
        if let Some(statuses) = ignored {
            room.0.resize(length, 0);
            *statuses = Word::to(room.0.as_mut_ptr().wrapping_add(count));
        }
        Self { room: Some(room), count }
    }

    fn handles(&self) -> &[u64] {
        self.room.as_ref().map_or(&[], |room| &room.0[..self.count])
    }

    /// `None` for `MPI_UNDEFINED`.
    fn handle(&self, index: i32) -> Option<u64> {
        self.handles().get(usize::try_from(index).ok()?).copied()
    }
}
