//! Giving a send and its receive the same id, each from its own rank's events alone.
//!
//! MPI matches the n-th send on a channel with the n-th receive *posted* for it. Receives may
//! complete in another order, and a wildcard's channel shows only when it does. So a completed
//! receive gets its id once no earlier, unfinished one could be on its channel.

use std::collections::BTreeMap;

use rexec_record::channels::ChannelCounts;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::MessageId;
use super::posted::Posted;
use crate::recording::timeline::ProcessHeader;
use crate::recording::{Channel, Transfer};

/// That is 64 million tags, if they are used in sweeps.
const MAX_COUNTS: usize = 1 << 20;
/// So many completed receives may wait for a wildcard's source. Beyond that, they get no ids.
const MAX_WAITING: usize = 1 << 18;

/// By request: the ids of receives that had to wait for an earlier one.
pub type LateIds = FxHashMap<u64, Option<MessageId>>;

/// Counts one process's messages and collectives.
#[derive(Clone)]
pub struct Matcher {
    world_rank: i32,
    /// Tells this process's messages to itself from those of the same rank in another world.
    scope: u64,
    /// By [`Transfer`].
    counts: [ChannelCounts; 3],
    posted: Posted,
    /// Completed receives, by the pattern of an earlier one that is not complete, and by request.
    waiting: FxHashMap<Channel, BTreeMap<u64, Channel>>,
    waiting_count: usize,
    /// A receive from before a gap may have been overtaken during it, so its own place is unknown.
    first_trusted: u64,
}

fn no_counts(has_unknowns: bool) -> [ChannelCounts; 3] {
    [(); 3].map(|()| {
        let mut counts = ChannelCounts::new(MAX_COUNTS);
        counts.has_unknowns = has_unknowns;
        counts
    })
}

impl Matcher {
    pub fn new(world_rank: i32, scope: u64) -> Self {
        Self {
            world_rank,
            scope,
            counts: no_counts(false),
            posted: Posted::default(),
            waiting: FxHashMap::default(),
            waiting_count: 0,
            first_trusted: 0,
        }
    }

    /// Starts afresh at a segment's header, after which the first request is `next_request`.
    pub fn resume(&mut self, header: &ProcessHeader, next_request: u64) {
        *self = Self { first_trusted: next_request, ..Self::new(self.world_rank, self.scope) };
        self.counts = no_counts(header.counts_overflowed || header.lossy);
        for known in header.counts.iter().filter(|_| !header.lossy) {
            if let Some(counts) = self.counts.get_mut(known.transfer as usize) {
                counts.restore(known);
            }
        }
        let mut posted = Vec::from_iter(&header.posted);
        posted.sort_by_key(|receive| receive.number);
        posted.into_iter().for_each(|receive| self.post(receive.number, receive.channel));
    }

    /// After lost records, no message gets an id: no arrow is better than a wrong one.
    pub fn lose_count(&mut self) {
        self.counts = no_counts(true);
    }

    #[inline(always)]
    fn next_count(&mut self, transfer: Transfer, channel: Channel) -> Option<u64> {
        let count = self.counts[transfer as usize].add(channel);
        count.filter(|_| channel.communicator != Channel::UNKNOWN)
    }

    /// The id of the `ordinal`-th send or receive on `channel`.
    #[inline(always)]
    pub fn id(&self, transfer: Transfer, channel: Channel, ordinal: u64) -> Option<MessageId> {
        let (me, peer) = (self.world_rank as u64, channel.peer as u64);
        let (from, to) = if transfer == Transfer::Send { (me, peer) } else { (peer, me) };
        let scope = if from == to { self.scope } else { 0 };
        let words = [scope, channel.communicator, from << 32 | to].map(u64::to_le_bytes);
        // Ids that follow each other share most bits. Hashed one by one, they would be most of a
        // compressed trace.
        let place = ordinal.wrapping_add(u64::from(channel.tag as u32) * (1 << 32 | 1));
        let is_known = channel.peer >= 0 && channel.communicator != Channel::UNKNOWN;
        is_known.then(|| MessageId(xxh3_64(words.as_flattened()).wrapping_add(place)))
    }

    #[inline]
    pub fn send(&mut self, channel: Channel) -> Option<MessageId> {
        let ordinal = self.next_count(Transfer::Send, channel)?;
        self.id(Transfer::Send, channel, ordinal)
    }

    pub fn cancel_send(&mut self, channel: Channel) {
        self.counts[Transfer::Send as usize].take_back(channel);
    }

    /// Returns its place on its communicator, which is the same on every member.
    #[inline]
    pub fn collective(&mut self, channel: Channel) -> Option<u64> {
        self.next_count(Transfer::Collective, Channel { peer: 0, ..channel })
    }

    #[inline]
    pub fn post(&mut self, request: u64, pattern: Channel) {
        self.posted.add(request, pattern);
    }

    /// Completes a posted receive. Returns its id in the usual case. Otherwise that goes into
    /// `late`, now or in a later call.
    #[inline]
    pub fn receive(
        &mut self,
        request: u64,
        channel: Channel,
        late: &mut LateIds,
    ) -> Option<Option<MessageId>> {
        if self.waiting_count > 0 {
            self.end_receive(request, Some(channel), late);
            return None;
        }
        self.posted.remove(request);
        self.id_or_wait(request, channel)
    }

    #[inline(always)]
    fn id_or_wait(&mut self, request: u64, channel: Channel) -> Option<Option<MessageId>> {
        if let Some(pattern) = self.posted.earlier_match(request, channel) {
            self.wait_for(pattern, request, channel);
            return None;
        }
        let ordinal = self.next_count(Transfer::Receive, channel);
        let id = ordinal.and_then(|ordinal| self.id(Transfer::Receive, channel, ordinal));
        Some(id.filter(|_| request >= self.first_trusted))
    }

    #[inline(never)]
    fn wait_for(&mut self, pattern: Channel, request: u64, channel: Channel) {
        let earlier = self.waiting.entry(pattern).or_default().insert(request, channel);
        self.waiting_count += usize::from(earlier.is_none());
    }

    /// Ends a posted receive, with a message on `channel` or without, and gives ids to those that
    /// waited for it.
    ///
    /// A receive waits for one pattern at a time, and no pattern holds it up twice. So the work is
    /// in proportion to the receives, in whatever order they end.
    #[inline(never)]
    pub fn end_receive(&mut self, request: u64, channel: Option<Channel>, late: &mut LateIds) {
        let mut freed = BTreeMap::from_iter(channel.map(|channel| (request, channel)));
        if let Some(pattern) = self.posted.remove(request)
            && let Some(mut waiting) = self.waiting.remove(&pattern)
        {
            let first = self.posted.first_with(pattern).unwrap_or(u64::MAX);
            while let Some(earliest) = waiting.first_entry().filter(|it| *it.key() < first) {
                freed.extend([earliest.remove_entry()]);
                self.waiting_count -= 1;
            }
            if !waiting.is_empty() {
                self.waiting.insert(pattern, waiting);
            }
        }
        for (request, channel) in freed {
            late.extend(self.id_or_wait(request, channel).map(|id| (request, id)));
        }
        if self.waiting_count > MAX_WAITING {
            self.give_up(late);
        }
    }

    /// At a gap or at the end: receives that still wait get no id, and nor do those that they have
    /// overtaken.
    pub fn give_up(&mut self, late: &mut LateIds) {
        let all = BTreeMap::from_iter(std::mem::take(&mut self.waiting).into_values().flatten());
        for (request, channel) in all {
            self.next_count(Transfer::Receive, channel);
            self.first_trusted = self.first_trusted.max(request);
            late.insert(request, None);
        }
        self.waiting_count = 0;
    }
}

#[cfg(test)]
mod tests {
    use rexec_record::stored::schema::ChannelCount;

    use super::*;
    use crate::recording::{ANY, Operation};

    fn channel(peer: i32, tag: i32) -> Channel {
        Channel { communicator: Channel::WORLD, peer, tag }
    }

    fn end(receiver: &mut Matcher, request: u64, channel: Option<Channel>, ids: &mut LateIds) {
        let Some(channel) = channel else { return receiver.end_receive(request, None, ids) };
        if let Some(id) = receiver.receive(request, channel, ids) {
            ids.insert(request, id);
        }
    }

    /// Rank 0 receives from ranks 1 and 2, with wildcards and cancellations, in any order.
    #[test]
    fn each_receive_gets_the_id_of_the_send_that_mpi_would_give_it() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut senders, mut receiver) =
                ([1, 2].map(|it| Matcher::new(it, 0)), Matcher::new(0, 0));
            let (mut unfinished, mut expected, mut ids) =
                (Vec::new(), LateIds::default(), LateIds::default());
            for request in 0..60 {
                if request < 40 {
                    let (peer, tag) = (random.i32(1..=2), random.i32(0..2));
                    let pattern =
                        channel([peer, ANY][random.usize(..2)], [tag, ANY][random.usize(..2)]);
                    receiver.post(request, pattern);
                    let matched = random.u8(..8) > 0;
                    if matched {
                        expected.insert(request, senders[peer as usize - 1].send(channel(0, tag)));
                    }
                    unfinished.push((request, matched.then_some(channel(peer, tag))));
                }
                while !unfinished.is_empty() && (request >= 40 || random.u8(..3) == 0) {
                    let (request, channel) =
                        unfinished.swap_remove(random.usize(..unfinished.len()));
                    end(&mut receiver, request, channel, &mut ids);
                }
            }
            assert_eq!(ids, expected, "seed {seed}");
        }
    }

    #[test]
    fn after_a_gap_counts_go_on_and_doubtful_receives_get_no_id() {
        let mut sender = Matcher::new(1, 0);
        let sent: Vec<_> = (0..7).map(|_| sender.send(channel(0, 9))).collect();
        let (transfer, from_sender) = (Transfer::Receive.into(), channel(1, 9));
        let header = ProcessHeader {
            counts: vec![ChannelCount { transfer, channel: from_sender, count: 5, tags: 0 }],
            counts_overflowed: true,
            posted: vec![Operation { transfer, channel: from_sender, bytes: 0, number: 3 }],
            ..Default::default()
        };
        let (mut receiver, mut ids) = (Matcher::new(0, 0), LateIds::default());
        receiver.resume(&header, 10);
        receiver.post(10, from_sender);
        receiver.post(11, channel(1, 8));
        for (request, channel) in [(10, from_sender), (3, from_sender), (11, channel(1, 8))] {
            end(&mut receiver, request, Some(channel), &mut ids);
        }
        assert_eq!(ids, LateIds::from_iter([(3, None), (10, sent[6]), (11, None)]));
    }
}
