//! Roles that end operations: the wait and test family, cancelling and freeing.
//!
//! The library overwrites the handles that it completes, so they are copied first.

use std::cell::Cell;
use std::mem::MaybeUninit;

use rexec_record::live::{Envelope, MAX_AWAITED};
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::UNKNOWN;

use crate::sources::mpi::abi::{STATUS_WORDS, Status};
use crate::sources::mpi::call::{Call, Epilogue, Scratch};
use crate::sources::mpi::word::Word;

#[inline(always)]
pub unsafe fn block_on(call: &Call, count: Word, requests: Word) {
    if call.is_paused() {
        return;
    }
    call.publish_so_far();
    for index in 0..count.length().min(MAX_AWAITED) {
        call.note(record!(Await { request: call.abi.handle_at(requests, index) }));
    }
}

#[inline(always)]
unsafe fn completed(call: &Call, request: u64, status: Word) {
    let Status { from, bytes, cancelled } = call.abi.status(status);
    let from = from.unwrap_or(Envelope { peer: UNKNOWN, tag: 0 });
    call.note(record!(Completed { request, from, bytes, cancelled }));
}

#[inline(always)]
pub unsafe fn complete_one(
    call: &Call,
    request: Word,
    flag: Word,
    status: &mut Word,
) -> impl Epilogue + use<> {
    let (before, status) = (call.handle_in(request), call.need_status(status));
    inline!(|call| {
        if call.found(flag) || call.abi.handle_at(request, 0) != before {
            completed(call, before, status);
        }
    })
}

#[inline(always)]
pub unsafe fn complete_any(
    call: &Call,
    count: Word,
    requests: Word,
    index: Word,
    flag: Word,
    status: &mut Word,
) -> impl Epilogue + use<> {
    let (before, status) =
        (SavedRequests::copy(call, count, requests, None), call.need_status(status));
    inline!(|call| {
        if call.found(flag)
            && let Some(request) = before.handle(index.read(0))
        {
            completed(call, request, status);
        }
    })
}

#[inline(always)]
pub unsafe fn complete_all(
    call: &Call,
    count: Word,
    requests: Word,
    flag: Word,
    statuses: &mut Word,
) -> impl Epilogue + use<> {
    let (before, statuses) =
        (SavedRequests::copy(call, count, requests, Some(statuses)), *statuses);
    inline!(|call| {
        let all = call.found(flag);
        if call.outcome.get() != Outcome::Empty {
            for index in 0..before.count {
                let request = before.handles.read(index);
                // After an error, the handles that changed are the ones that completed.
                if all || call.abi.handle_at(requests, index) != request {
                    completed(call, request, statuses.add(index * call.abi.status_bytes));
                }
            }
        }
    })
}

#[inline(always)]
pub unsafe fn complete_some(
    call: &Call,
    count: Word,
    requests: Word,
    done: Word,
    indices: Word,
    statuses: &mut Word,
) -> impl Epilogue + use<> {
    let (before, statuses) =
        (SavedRequests::copy(call, count, requests, Some(statuses)), *statuses);
    inline!(|call| {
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
    })
}

/// A poll that completes nothing.
#[inline(always)]
pub unsafe fn poll(_: &Call, flag: Word) -> impl Epilogue + use<> {
    inline!(|call| _ = call.found(flag))
}

pub unsafe fn cancel(call: &Call, request: Word) {
    call.note(record!(Cancel { request: call.handle_in(request) }));
}

pub unsafe fn free_request(call: &Call, request: Word) {
    call.note(record!(FreeRequest { request: call.handle_in(request) }));
}

/// A copy of an array of handles, followed by room for statuses where the program ignores them.
struct SavedRequests {
    handles: Word,
    count: usize,
    /// Holds them if they are too many for the stack.
    _scratch: Option<Scratch>,
}

impl SavedRequests {
    /// Without memory for the copy, it is empty and the call goes on undecoded.
    #[inline(always)]
    unsafe fn copy(call: &Call, count: Word, requests: Word, statuses: Option<&mut Word>) -> Self {
        let ignored = statuses.filter(|statuses| **statuses == call.abi.status_ignore);
        let (count, mut scratch) = (count.length(), None);
        let length = if ignored.is_some() { count * (1 + STATUS_WORDS) } else { count };
        let buffer = match call.spare_buffer().get(..length) {
            Some(buffer) => buffer,
            None => {
                let Some(kept) = Scratch::with_capacity(length) else {
                    return Self { handles: Word(0), count: 0, _scratch: None };
                };
                Cell::from_mut(scratch.insert(kept).0.spare_capacity_mut()).as_slice_of_cells()
            }
        };
        call.publish_so_far();
        for (index, word) in buffer.iter().take(count).enumerate() {
            word.set(MaybeUninit::new(call.abi.handle_at(requests, index)));
        }
        let handles = Word::to(buffer.as_ptr().cast_mut());
        if let Some(statuses) = ignored {
            *statuses = handles.add(count * size_of::<u64>());
        }
        Self { handles, count, _scratch: scratch }
    }

    /// `None` for `MPI_UNDEFINED`.
    #[inline(always)]
    unsafe fn handle(&self, index: i32) -> Option<u64> {
        let index = usize::try_from(index).ok().filter(|index| *index < self.count)?;
        Some(self.handles.read(index))
    }
}
