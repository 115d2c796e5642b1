//! Roles that tell the collector who is in each communicator, without sending any message.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rexec_record::live::FIRST_FOREIGN_RANK;
use rexec_record::stored::schema::RankRange;
use rexec_record::stored::timeline::UNKNOWN;

use crate::recorder::thread;
use crate::sources::mpi::abi::Group;
use crate::sources::mpi::call::{Call, Epilogue, on_success};
use crate::sources::mpi::paused;
use crate::sources::mpi::word::Word;

/// The groups that spawning has led to, each with the number of its first member.
static OTHER_WORLDS: Mutex<Vec<(i32, Group<'static>)>> = Mutex::new(Vec::new());

/// A program without `MPI_COMM_WORLD` learns its world ranks from any session that is open.
fn sessions() -> MutexGuard<'static, Vec<u64>> {
    static SESSIONS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    SESSIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub unsafe fn world(_: &Call) -> impl Epilogue + use<> {
    on_success(move |call| {
        let (world, comm_self) = (call.abi.world, call.abi.comm_self);
        let (rank, size) = (call.abi.rank(world) as u32, call.abi.size(world) as u32);
        call.note(record!(World { world, comm_self, rank, size }));
        thread::existing().into_iter().for_each(|it| paused::note_init(it, call.time.get()));
    })
}

pub unsafe fn thread_level(_: &Call, provided: Word) -> impl Epilogue + use<> {
    /// In the ABIs of Open MPI and MPICH, and in the standard one. None has a lower level there.
    const MULTIPLE: [i32; 2] = [3, 4096];
    const SINGLE_OR_FUNNELED: [i32; 3] = [0, 1, 1024];
    move |call: &Call| {
        if call.worked() && !SINGLE_OR_FUNNELED.contains(&provided.read(0)) {
            paused::note_shared();
        }
        if call.worked() && MULTIPLE.contains(&provided.read(0)) {
            call.note(record!(ThreadMultiple {}));
        }
    }
}

pub unsafe fn open_session(_: &Call, session: Word) -> impl Epilogue + use<> {
    move |call: &Call| {
        let session = call.abi.handle_at(session, 0);
        if call.worked()
            && let Some(world) = Group::world_of(call.abi, session)
        {
            paused::note_shared();
            call.note(record!(Session { rank: world.rank(), size: world.size() }));
            let mut sessions = sessions();
            if sessions.try_reserve(1).is_ok() {
                sessions.push(session);
            }
        }
    }
}

pub unsafe fn close_session(call: &Call, session: Word) {
    call.publish();
    sessions().retain(|open| *open != call.abi.handle_at(session, 0));
}

/// Asks nothing about the copy, which after `MPI_Comm_idup` may not be used yet.
pub unsafe fn duplicate(_: &Call, parent: Word, created: Word) -> impl Epilogue + use<> {
    on_success(move |call| {
        let (comm, parent) = (call.abi.handle_at(created, 0), call.abi.handle(parent));
        call.note(record!(Duplicate { comm, parent }));
    })
}

pub unsafe fn derive(call: &Call, parent: Word, tag: Word, created: Word) -> impl Epilogue + use<> {
    let parent = call.abi.handle(parent);
    move |call: &Call| describe(call, Some(parent), tag.int(), created)
}

/// The two sides of an inter-communicator come from different parents.
pub unsafe fn connect(_: &Call, tag: Word, created: Word) -> impl Epilogue + use<> {
    move |call: &Call| describe(call, None, tag.int(), created)
}

pub unsafe fn from_groups(_: &Call, text: Word, created: Word) -> impl Epilogue + use<> {
    on_success(move |call| {
        let bytes = (0..).map(|index| text.read::<u8>(index)).take_while(|byte| *byte != 0);
        let tag = bytes.fold(0i32, |tag, byte| tag.wrapping_mul(257).wrapping_add(byte.into()));
        describe(call, None, tag, created);
    })
}

/// Each call returns the same communicator, and ranks need not ask equally often.
pub unsafe fn meet_parents(_: &Call, parents: Word) -> impl Epilogue + use<> {
    static MET: AtomicBool = AtomicBool::new(false);
    move |call: &Call| {
        if call.worked() && !MET.swap(true, Relaxed) {
            meet_other_world(call, None, parents);
        }
    }
}

/// The remote group of `created` is the process's parents, or has been spawned by `spawner`.
pub(super) unsafe fn meet_other_world(call: &Call, spawner: Option<u64>, created: Word) {
    let (abi, comm) = (call.abi, call.abi.handle_at(created, 0));
    if call.worked()
        && comm != abi.comm_null
        && let Some(group) = Group::remote(abi, comm)
    {
        let mut known = OTHER_WORLDS.lock().unwrap_or_else(PoisonError::into_inner);
        if known.try_reserve(1).is_ok() {
            let first =
                known.last().map_or(FIRST_FOREIGN_RANK, |(first, last)| first + last.size() as i32);
            call.note(record!(Connected { spawner, count: group.size() }));
            known.push((first, group));
        }
    }
    describe(call, None, 0, created);
}

/// Its callbacks may still use it, and the call may fail.
pub(super) fn free_afterwards(comm: u64) -> impl Epilogue + use<> {
    on_success(move |call| {
        call.note(record!(FreeCommunicator { comm }));
    })
}

pub unsafe fn free_communicator(call: &Call, comm: Word) -> impl Epilogue + use<> {
    free_afterwards(call.handle_in(comm))
}

#[inline(never)]
unsafe fn describe(call: &Call, parent: Option<u64>, tag: i32, created: Word) {
    let (abi, comm) = (call.abi, call.abi.handle_at(created, 0));
    if !call.worked() || comm == abi.comm_null {
        return;
    }
    // Held to the end, lest another thread finalise the session that `world` is from.
    let sessions = sessions();
    let world = match sessions.last() {
        Some(session) if !abi.has_world() => Group::world_of(abi, *session),
        _ => Group::local(abi, abi.world),
    };
    let Some(world) = world else { return };
    list_members(call, Group::local(abi, comm), &world, false);
    if abi.remote_size(comm).is_some() {
        list_members(call, Group::remote(abi, comm), &world, true);
    }
    call.note(record!(Communicator { comm, parent, tag }));
}

unsafe fn list_members(call: &Call, group: Option<Group>, world: &Group, remote: bool) {
    let Some(group) = group else { return };
    let note = |RankRange { first, stride, count }| {
        call.note(record!(Members { first, stride, count, remote }));
    };
    let mut range: Option<RankRange> = None;
    let (others, mut member) = (OTHER_WORLDS.lock().unwrap_or_else(PoisonError::into_inner), 0..);
    group.for_each_rank_in(world, |rank| {
        let member = member.next().unwrap_or(0);
        // A library may use the ids of ranks that have disconnected again.
        let in_other = |(first, other): &(i32, Group)| Some(first + group.rank_in(member, other)?);
        let foreign = || others.iter().rev().find_map(in_other);
        let rank = if rank < 0 { foreign().unwrap_or(UNKNOWN) } else { rank };
        if !range.as_mut().is_some_and(|range| range.extend(rank)) {
            range.replace(RankRange { first: rank, stride: 1, count: 1 }).map(note);
        }
    });
    range.map(note);
}
