//! Every way to make a communicator, each with a seed that all its members share.
//!
//! # Safety
//! Each `unsafe fn` here must be given a call of a function whose row names it.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn)]

use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::{NameKey, Record};

use super::{is_on, is_success, record};
use crate::interpose::{Family, Invocation};
use crate::recorder::thread;
use crate::sources::gpu::devices;
use crate::sys::{PASSES_STRUCTS_ON_STACK, probe};

type UniqueId = [u8; 128];

const NO_COLOUR: i32 = -1;
/// Where the `ncclUniqueId` is passed by value, it is all that is on the stack.
const JOIN_WORDS: usize = if PASSES_STRUCTS_ON_STACK { 22 } else { 5 };

/// The program's variables that NCCL has yet to write a handle to. It does so late for a split
/// that is in a group or does not block.
static AWAITED: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];
/// How many have ever been awaited.
static AWAITED_COUNT: AtomicU64 = AtomicU64::new(0);

interposers! {
    Family { is_on, binder: None };
    ncclCommInitRank JOIN_WORDS join;
    ncclCommInitRankConfig JOIN_WORDS join;
    ncclCommInitRankScalable 6 join_by_several_ids;
    ncclCommInitAll 3 make_all;
    ncclCommSplit 5 split;
    ncclCommShrink 6 shrink;
    ncclCommGrow 6 grow;
    ncclCommDestroy 1 leave;
    ncclCommAbort 1 leave;
    _ 2 poll: ncclCommGetAsyncError;
}

/// No real handle is odd.
fn provisional(variable: u64) -> u64 {
    variable | 1
}

/// The handle that NCCL has written to `variable`, or one that stands for it until it does.
fn handle_in(variable: usize) -> u64 {
    let variable = variable as u64;
    probe::read(variable).filter(|handle| *handle != 0).unwrap_or_else(|| {
        let turn = AWAITED_COUNT.fetch_add(1, Relaxed) as usize;
        AWAITED[turn % AWAITED.len()].store(variable, Relaxed);
        provisional(variable)
    })
}

pub fn note_arrivals() {
    let used = AWAITED.len().min(AWAITED_COUNT.load(Relaxed) as usize);
    for slot in &AWAITED[..used] {
        // The variable may be gone by now.
        if let variable @ 1.. = slot.load(Relaxed)
            && let Some(handle @ 1..) = probe::read::<u64>(variable)
            && slot.compare_exchange(variable, 0, Relaxed, Relaxed).is_ok()
        {
            thread::write(Record::NcclCommArrived { provisional: provisional(variable), handle });
        }
    }
}

/// A program may poll until its handle is there, and then move it elsewhere.
fn poll(call: &mut Invocation) -> usize {
    let result = call.pass();
    note_arrivals();
    result
}

fn record_then(call: &mut Invocation, afterwards: impl FnOnce(&Invocation)) -> usize {
    record(call, |call| {
        let result = call.pass();
        if is_success(result) {
            afterwards(call);
        }
        result
    })
}

fn note_made(variable: usize, seed: NameKey, device: Option<u64>) {
    device.inspect(|device| devices::note_communicator(*device));
    thread::write(Record::NcclCommMade { handle: handle_in(variable), seed: seed.0, device });
}

fn note_derived(call: &Invocation, handle: u64, seed: u64, is_by_all: bool) {
    let parent = call.words()[0] as u64;
    thread::write(Record::NcclCommDerived { parent, handle, seed, is_by_all });
}

/// `argument` is null or points to an `ncclUniqueId`.
unsafe fn seed_at(call: &Invocation, argument: usize) -> Option<NameKey> {
    // SAFETY: as the caller promises.
    unsafe { call.target::<UniqueId>(argument) }.map(|id| NameKey::of(&id))
}

unsafe fn join(call: &mut Invocation) -> usize {
    let on_stack = |id: &[usize; 16]| NameKey::of(id.map(usize::to_le_bytes).as_flattened());
    // It is read before NCCL may change it.
    let seed = match PASSES_STRUCTS_ON_STACK {
        true => call.words()[..JOIN_WORDS].last_chunk().map(on_stack),
        false => seed_at(call, 2),
    };
    record_then(call, |call| _ = seed.map(|it| note_made(call.words()[0], it, devices::current())))
}

/// All members pass the same ids, in the same order.
unsafe fn join_by_several_ids(call: &mut Invocation) -> usize {
    record_then(call, |call| {
        seed_at(call, 4).inspect(|seed| note_made(call.words()[0], *seed, devices::current()));
    })
}

/// All members are in this process, so the seed has only to differ from any other.
unsafe fn make_all(call: &mut Invocation) -> usize {
    record_then(call, |call| {
        let [handles, count, list, ..] = *call.words();
        let now = thread::existing().map_or(0, |thread| thread.clock.now());
        let unique = [now, std::process::id().into(), handles as u64].map(u64::to_le_bytes);
        for member in 0..count as c_int as usize {
            // SAFETY: NCCL has read as many devices from the list, if there is one.
            let listed = (list != 0).then(|| unsafe { (list as *const c_int).add(member).read() });
            let device = listed.map_or(member as u64, |device| device as u64);
            let variable = handles + member * size_of::<usize>();
            note_made(variable, NameKey::of(unique.as_flattened()), Some(device));
        }
    })
}

fn split(call: &mut Invocation) -> usize {
    record_then(call, |call| {
        let colour = call.words()[1] as i32;
        let handle = if colour == NO_COLOUR { 0 } else { handle_in(call.words()[3]) };
        note_derived(call, handle, colour as u64, true);
    })
}

/// The ranks that are left out make no call.
unsafe fn shrink(call: &mut Invocation) -> usize {
    record_then(call, |call| {
        let [_, list, count, variable, ..] = *call.words();
        // SAFETY: NCCL has accepted the list.
        let rank = |index| unsafe { (list as *const c_int).add(index).read() };
        let keys = (0..count as c_int as usize).map(|it| NameKey::of(&rank(it).to_le_bytes()).0);
        note_derived(call, handle_in(variable), keys.fold(0, u64::wrapping_add), false);
    })
}

/// The old members pass their communicator, the new ones an id, and one old member both.
unsafe fn grow(call: &mut Invocation) -> usize {
    record_then(call, |call| match (call.words()[0], seed_at(call, 2), call.words()[4]) {
        (0, seed, variable) => _ = seed.map(|it| note_made(variable, it, devices::current())),
        (_, seed, variable) => {
            let handle = handle_in(variable);
            note_derived(call, handle, u64::MAX, true);
            seed.inspect(|seed| thread::write(Record::NcclCommAliased { handle, seed: seed.0 }));
        }
    })
}

fn leave(call: &mut Invocation) -> usize {
    record_then(call, |it| thread::write(Record::NcclCommEnded { handle: it.words()[0] as u64 }))
}
