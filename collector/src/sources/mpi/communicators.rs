//! Naming communicators so that all members agree, though they never talk about it.
//!
//! A name hashes the parent's name, the members, and how many such communicators came before.
//! Every member takes part in all of those creations, in the same order.

use std::ops::Range;

use rexec_record::live::{Direction, Envelope, Record};
use rexec_record::stored::schema::{Channel, Group, RankRange};
use rexec_record::stored::timeline::ANY;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::worlds::Worlds;
use crate::definitions::Definitions;

/// More members than this can only come from a spoiled record.
pub const MAX_MEMBERS: u64 = 1 << 24;

// In place of a hash of members, for children that have their parent's.
const DUPLICATE: u64 = 0;
const PERSISTENT: u64 = 1;
const PARTITIONED: u64 = 2;
const SPAWNED: u64 = 3;

#[derive(Clone, Copy, Default)]
pub struct Communicator {
    pub name: u64,
    pub group: u32,
    /// The first of those whom a member can address, which is all of them in most communicators.
    first_peers: RankRange,
}

impl Communicator {
    fn new(name: u64, group: u32, definitions: &Definitions) -> Self {
        let Group { local, remote } = &definitions.groups[group as usize].stored;
        Self {
            name,
            group,
            first_peers: remote.first().or(local.first()).copied().unwrap_or_default(),
        }
    }

    /// Leaves a wildcard as it is.
    #[inline(always)]
    pub fn world_rank(&self, rank: i32, definitions: &Definitions) -> i32 {
        match rank as u32 {
            index if index < self.first_peers.count => self.first_peers.at(index),
            _ if rank == ANY => ANY,
            _ => definitions.world_rank(self.group, rank),
        }
    }
}

/// How many children there have been, by the hash of their members and tag.
type Births = FxHashMap<u64, u64>;

#[derive(Default)]
pub struct Communicators {
    by_handle: FxHashMap<u64, (Communicator, Births)>,
    /// When each handle got its meaning.
    since: FxHashMap<u64, u64>,
    parentless: Births,
    pub worlds: Worlds,
    /// The handle that was asked for last, and its meaning.
    latest_handle: Option<u64>,
    latest: Communicator,
    /// The local and remote members of what each thread is about to define.
    coming: FxHashMap<u32, [Vec<RankRange>; 2]>,
}

fn hash(words: impl IntoIterator<Item = u64>) -> u64 {
    xxh3_64(&words.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())
}

fn is_sane(ranges: &[RankRange]) -> bool {
    ranges.iter().map(|range| u64::from(range.count)).sum::<u64>() <= MAX_MEMBERS
}

impl Communicators {
    /// A communicator that rexec did not see made has no members, so its peers are unknown.
    #[inline(always)]
    pub fn get(&mut self, handle: u64, definitions: &mut Definitions) -> &Communicator {
        if self.latest_handle != Some(handle) {
            self.look_up(handle, definitions);
        }
        &self.latest
    }

    #[inline(never)]
    fn look_up(&mut self, handle: u64, definitions: &mut Definitions) {
        let communicator = match self.by_handle.get(&handle) {
            Some((communicator, _)) => *communicator,
            None => Communicator::new(
                Channel::UNKNOWN,
                definitions.group(Vec::new(), Vec::new()),
                definitions,
            ),
        };
        (self.latest_handle, self.latest) = (Some(handle), communicator);
    }

    /// Those that have not been freed.
    pub fn live(&self) -> impl Iterator<Item = Communicator> {
        self.by_handle.values().map(|(communicator, _)| *communicator)
    }

    fn insert(&mut self, handle: u64, name: u64, group: u32, definitions: &Definitions) {
        self.latest_handle = None;
        self.by_handle
            .insert(handle, (Communicator::new(name, group, definitions), Births::default()));
    }

    /// `call` is the start of the record's call, and the record's own time.
    pub fn apply(
        &mut self,
        thread: u32,
        call: Range<u64>,
        record: Record,
        definitions: &mut Definitions,
    ) {
        if let Record::Communicator { comm, .. } | Record::Duplicate { comm, .. } = record {
            self.since.insert(comm, call.end);
        }
        match record {
            Record::World { world, comm_self, rank, size } => {
                self.start_world(world, comm_self, rank, size, definitions)
            }
            Record::Members { first, stride, count, remote } => {
                let sides = self.coming.entry(thread).or_default();
                sides[usize::from(remote)].push(RankRange { first, stride, count });
            }
            Record::Communicator { comm, parent, tag } => {
                self.define(thread, comm, parent, tag, definitions)
            }
            Record::Duplicate { comm, parent } => self.duplicate(comm, parent, definitions),
            // Another thread may have been given the handle before this call has returned.
            Record::FreeCommunicator { comm } if self.since.get(&comm) <= Some(&call.start) => {
                self.free(comm)
            }
            _ => {}
        }
    }

    fn free(&mut self, handle: u64) {
        self.latest_handle = None;
        self.by_handle.remove(&handle);
        self.since.remove(&handle);
    }

    fn start_world(
        &mut self,
        world: u64,
        comm_self: u64,
        rank: u32,
        size: u32,
        definitions: &mut Definitions,
    ) {
        let first = self.worlds.first_rank();
        let name = if first == 0 { Channel::WORLD } else { hash([Channel::WORLD, first.into()]) };
        for (handle, name, first, count) in
            [(world, name, first, size), (comm_self, Channel::SELF, first + rank, 1)]
        {
            let members = vec![RankRange { first: first as i32, stride: 1, count }];
            if is_sane(&members) {
                self.insert(handle, name, definitions.group(members, Vec::new()), definitions);
            }
        }
    }

    /// The key of the spawn that `handle`'s members are in. The next has another once this `has_ended`.
    pub fn name_spawn(&mut self, handle: u64, has_ended: bool) -> u64 {
        let Some((parent, births)) = self.by_handle.get_mut(&handle) else { return 0 };
        let order = births.entry(SPAWNED).or_default();
        let key = hash([parent.name, parent.first_peers.first as u64, *order]);
        *order += u64::from(has_ended);
        key
    }

    fn define(
        &mut self,
        thread: u32,
        handle: u64,
        parent: Option<u64>,
        tag: i32,
        definitions: &mut Definitions,
    ) {
        let sides = self.coming.remove(&thread).unwrap_or_default();
        if !sides.iter().all(|side| is_sane(side)) {
            return;
        }
        let sides = sides.map(|side| self.worlds.renumber(side));
        let words =
            |range: &RankRange| [range.first as u64, range.stride as u64, range.count.into()];
        // Each side of an inter-communicator calls the other remote.
        let mut members = sides.each_ref().map(|side| hash(side.iter().flat_map(words)));
        members.sort_unstable();
        let name = self.name_child(parent, hash([members[0], members[1], tag as u64]));
        let [local, remote] = sides;
        self.insert(handle, name, definitions.group(local, remote), definitions);
    }

    fn duplicate(&mut self, handle: u64, parent: u64, definitions: &mut Definitions) {
        let (name, group) =
            (self.name_child(Some(parent), DUPLICATE), self.get(parent, definitions).group);
        self.insert(handle, name, group, definitions);
    }

    pub fn name_persistent(&mut self, parent: u64) -> u64 {
        self.name_child(Some(parent), PERSISTENT)
    }

    /// The n-th partitioned send with an envelope meets the n-th such receive.
    pub fn name_partitioned(&mut self, parent: u64, direction: Direction, with: Envelope) -> u64 {
        let likeness = hash([PARTITIONED, direction as u64, with.peer as u64, with.tag as u64]);
        let (parent, order) = self.count_birth(Some(parent), likeness);
        hash([parent, PARTITIONED, order])
    }

    fn name_child(&mut self, parent: Option<u64>, likeness: u64) -> u64 {
        let (parent, order) = self.count_birth(parent, likeness);
        hash([parent, likeness, order])
    }

    /// Returns the parent's name, and the child's place among those like it.
    fn count_birth(&mut self, parent: Option<u64>, likeness: u64) -> (u64, u64) {
        let (parent, births) = match parent.and_then(|parent| self.by_handle.get_mut(&parent)) {
            Some((parent, births)) => (parent.name, births),
            None => (Channel::UNKNOWN, &mut self.parentless),
        };
        let order = births.entry(likeness).or_default();
        *order += 1;
        (parent, *order)
    }
}
