//! Naming communicators so that all members agree, though they never talk about it.
//!
//! A name hashes the parent's name, the members, and how many such communicators came before.
//! Every member takes part in all of those creations, in the same order.

use rexec_record::live::{Direction, Envelope};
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
type ChildCounts = FxHashMap<u64, u64>;

#[derive(Default)]
pub struct Communicators {
    by_handle: FxHashMap<u64, (Communicator, ChildCounts)>,
    /// When each handle got its meaning.
    since: FxHashMap<u64, u64>,
    parentless: ChildCounts,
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
            .insert(handle, (Communicator::new(name, group, definitions), ChildCounts::default()));
    }

    /// The next members of what `thread` is about to define.
    pub fn add_members(&mut self, thread: u32, members: RankRange, is_remote: bool) {
        self.coming.entry(thread).or_default()[usize::from(is_remote)].push(members);
    }

    /// Another thread may have been given the handle since the freeing call's `start`.
    pub fn free(&mut self, handle: u64, start: u64) {
        if self.since.get(&handle) <= Some(&start) {
            self.latest_handle = None;
            self.by_handle.remove(&handle);
            self.since.remove(&handle);
        }
    }

    pub fn start_world(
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
        let Some((parent, children)) = self.by_handle.get_mut(&handle) else { return 0 };
        let order = children.entry(SPAWNED).or_default();
        let key = hash([parent.name, parent.first_peers.first as u64, *order]);
        *order += u64::from(has_ended);
        key
    }

    pub fn define(
        &mut self,
        thread: u32,
        handle: u64,
        parent: Option<u64>,
        tag: i32,
        time: u64,
        definitions: &mut Definitions,
    ) {
        self.since.insert(handle, time);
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

    pub fn duplicate(
        &mut self,
        handle: u64,
        parent: u64,
        time: u64,
        definitions: &mut Definitions,
    ) {
        self.since.insert(handle, time);
        let (name, group) =
            (self.name_child(Some(parent), DUPLICATE), self.get(parent, definitions).group);
        self.insert(handle, name, group, definitions);
    }

    pub fn name_persistent(&mut self, parent: u64) -> u64 {
        self.name_child(Some(parent), PERSISTENT)
    }

    /// The n-th partitioned send with an envelope meets the n-th such receive.
    pub fn name_partitioned(&mut self, parent: u64, direction: Direction, with: Envelope) -> u64 {
        let signature = hash([PARTITIONED, direction as u64, with.peer as u64, with.tag as u64]);
        let (parent, order) = self.count_child(Some(parent), signature);
        hash([parent, PARTITIONED, order])
    }

    fn name_child(&mut self, parent: Option<u64>, signature: u64) -> u64 {
        let (parent, order) = self.count_child(parent, signature);
        hash([parent, signature, order])
    }

    /// Returns the parent's name, and the child's place among those like it.
    fn count_child(&mut self, parent: Option<u64>, signature: u64) -> (u64, u64) {
        let (parent, children) = match parent.and_then(|parent| self.by_handle.get_mut(&parent)) {
            Some((parent, children)) => (parent.name, children),
            None => (Channel::UNKNOWN, &mut self.parentless),
        };
        let order = children.entry(signature).or_default();
        *order += 1;
        (parent, *order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WORLD: u64 = 100;

    /// One rank of a world of four.
    struct Rank(Communicators, Definitions);

    fn range(first: i32, stride: i32, count: u32) -> RankRange {
        RankRange { first, stride, count }
    }

    impl Rank {
        fn new(rank: u32) -> Self {
            let mut this = Self(Communicators::default(), Definitions::default());
            this.0.start_world(WORLD, WORLD + 1, rank, 4, &mut this.1);
            this
        }

        fn split(&mut self, handle: u64, members: RankRange) -> u64 {
            self.0.add_members(0, members, false);
            self.0.define(0, handle, Some(WORLD), 0, 10, &mut self.1);
            self.get(handle).name
        }

        fn get(&mut self, handle: u64) -> Communicator {
            *self.0.get(handle, &mut self.1)
        }
    }

    #[test]
    fn members_agree_whatever_their_handles_and_whatever_else_they_have_made() {
        let (mut first, mut third) = (Rank::new(0), Rank::new(2));
        first.split(5, range(0, 1, 2));
        assert_eq!(first.split(6, range(0, 2, 2)), third.split(77, range(0, 2, 2)));
        assert_eq!(third.get(77).world_rank(1, &third.1), 2);
    }

    #[test]
    fn the_same_members_get_a_new_name_each_time_even_under_a_reused_handle() {
        let mut rank = Rank::new(0);
        let before = rank.split(5, range(0, 1, 2));
        rank.0.free(5, 20);
        assert_eq!(rank.get(5).name, Channel::UNKNOWN);
        assert_ne!(rank.split(5, range(0, 1, 2)), before);
    }

    #[test]
    fn both_sides_of_an_intercommunicator_agree_and_address_the_other() {
        let sides = [range(0, 1, 2), range(2, 1, 2)];
        let [left, right] = [0, 1].map(|side| {
            let mut rank = Rank::new(2 * side as u32);
            rank.0.add_members(0, sides[side], false);
            rank.0.add_members(0, sides[1 - side], true);
            rank.0.define(0, 9, None, 7, 10, &mut rank.1);
            (rank.get(9).name, rank.get(9).world_rank(1, &rank.1))
        });
        assert_eq!((left.0, left.1, right.1), (right.0, 3, 1));
    }

    #[test]
    fn a_free_that_began_before_the_handle_was_given_out_again_keeps_the_new_meaning() {
        let mut rank = Rank::new(0);
        rank.0.duplicate(5, WORLD, 30, &mut rank.1);
        rank.0.free(5, 20);
        assert!(![Channel::UNKNOWN, Channel::WORLD].contains(&rank.get(5).name));
    }
}
