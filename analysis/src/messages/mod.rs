//! Giving a send and its receive the same name, each from its own rank's events alone.
//!
//! MPI matches the n-th send on a channel with the n-th receive *posted* for it. Receives may
//! complete in another order, and a wildcard's channel shows only when it does. So a completed
//! receive gets its number once no earlier, unfinished one could be on its channel.

mod posted;

use std::collections::BTreeMap;

use rexec_record::channels::ChannelCounts;
use rexec_record::stored::schema::{Channel, ProcessHeader, Transfer};
use rexec_record::stored::timeline::Event;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use self::posted::Posted;

/// That is 64 million tags, if they are used in sweeps.
const MAX_COUNTS: usize = 1 << 20;
/// So many completed receives may wait for a wildcard's source. Beyond that, they get no names.
const MAX_WAITING: usize = 1 << 18;

/// The same at both ends of a message, and different from that of any other in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageId(pub u64);

/// Numbers one process's messages. `T` is what the caller keeps about a receive until then.
#[derive(Clone)]
pub struct Numbering<T> {
    world_rank: i32,
    /// Tells this process's messages to itself from those of a namesake in another world.
    private: u64,
    /// By [`Transfer`].
    counts: [ChannelCounts; 3],
    posted: Posted,
    /// Complete, by the pattern of an earlier receive that is not, and by operation. `None` only
    /// takes up a number.
    waiting: FxHashMap<Channel, BTreeMap<u64, (Channel, Option<T>)>>,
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

impl<T> Numbering<T> {
    pub fn new(world_rank: i32, private: u64) -> Self {
        Self {
            world_rank,
            private,
            counts: no_counts(false),
            posted: Posted::default(),
            waiting: FxHashMap::default(),
            waiting_count: 0,
            first_trusted: 0,
        }
    }

    /// Starts afresh at an opening, after which the first operation is `next_operation`.
    pub fn resume(&mut self, segment_header: &ProcessHeader, next_operation: u64) {
        *self = Self { first_trusted: next_operation, ..Self::new(self.world_rank, self.private) };
        self.counts = no_counts(segment_header.counts_overflowed || segment_header.lossy);
        for known in segment_header.counts.iter().filter(|_| !segment_header.lossy) {
            self.counts
                .get_mut(known.transfer as usize)
                .into_iter()
                .for_each(|it| it.restore(known));
        }
        let mut posted = Vec::from_iter(&segment_header.posted);
        posted.sort_by_key(|receive| receive.number);
        posted.into_iter().for_each(|receive| self.post(receive.number, receive.channel));
    }

    /// No arrow is better than a wrong one.
    pub fn lose_count(&mut self) {
        self.counts = no_counts(true);
    }

    #[inline(always)]
    fn next_count(&mut self, transfer: Transfer, channel: Channel) -> Option<u64> {
        self.counts[transfer as usize]
            .add(channel)
            .filter(|_| channel.communicator != Channel::UNKNOWN)
    }

    /// Of the `ordinal`-th send or receive on `channel`.
    #[inline(always)]
    pub fn id(&self, transfer: Transfer, channel: Channel, ordinal: u64) -> Option<MessageId> {
        let (me, peer) = (self.world_rank as u64, channel.peer as u64);
        let (from, to) = if transfer == Transfer::Send { (me, peer) } else { (peer, me) };
        let scope = if from == to { self.private } else { 0 };
        let words = [scope, channel.communicator, from << 32 | to].map(u64::to_le_bytes);
        // Ids that follow each other share most bits. Hashed one by one, they would be most of a
        // compressed trace.
        let place = ordinal.wrapping_add(u64::from(channel.tag as u32) * (1 << 32 | 1));
        let is_known = channel.peer >= 0 && channel.communicator != Channel::UNKNOWN;
        is_known.then(|| MessageId(xxh3_64(words.as_flattened()).wrapping_add(place)))
    }

    #[inline(always)]
    fn next_id(&mut self, transfer: Transfer, channel: Channel) -> Option<MessageId> {
        let ordinal = self.next_count(transfer, channel)?;
        self.id(transfer, channel, ordinal)
    }

    #[inline]
    pub fn send(&mut self, channel: Channel) -> Option<MessageId> {
        self.next_id(Transfer::Send, channel)
    }

    /// Its place on its communicator, which is the same on every member.
    #[inline]
    pub fn collective(&mut self, channel: Channel) -> Option<u64> {
        self.next_count(Transfer::Collective, Channel { peer: 0, ..channel })
    }

    /// Counts an event that is not shown. `operation` is the number that the next one gets.
    /// Out of line, it would keep every event of a replay in memory, and not in registers.
    #[inline(always)]
    pub fn pass_over(
        &mut self,
        event: Event,
        operation: u64,
        numbered: impl FnMut(T, Option<MessageId>),
    ) {
        let aged = |age: u64| operation.wrapping_sub(age).wrapping_sub(1);
        match event {
            Event::Send { channel, .. } => _ = self.send(channel),
            Event::Unsend { channel, .. } => self.unsend(channel),
            Event::Collective { channel, .. } => _ = self.collective(channel),
            Event::Post { pattern } => self.post(operation, pattern),
            Event::Unpost { age } => self.settle_slowly(aged(age), None, numbered),
            Event::Receive { age, channel, .. } => {
                self.settle_slowly(aged(age), Some((channel, None)), numbered)
            }
            _ => {}
        }
    }

    pub fn unsend(&mut self, channel: Channel) {
        self.counts[Transfer::Send as usize].take_back(channel);
    }

    #[inline]
    pub fn post(&mut self, operation: u64, pattern: Channel) {
        self.posted.add(operation, pattern);
    }

    /// Ends a posted receive, with a message or without. `numbered` gets each receive whose
    /// turn has now come.
    #[inline]
    pub fn settle(
        &mut self,
        operation: u64,
        message: Option<(Channel, T)>,
        mut numbered: impl FnMut(T, Option<MessageId>),
    ) {
        match message {
            Some((channel, receive)) if self.waiting_count == 0 => {
                self.posted.remove(operation);
                match self.posted.rival_of(operation, channel) {
                    None => numbered(receive, self.receive_id(operation, channel)),
                    Some(pattern) => self.wait_for(pattern, operation, (channel, Some(receive))),
                }
            }
            _ => {
                let message = message.map(|(channel, receive)| (channel, Some(receive)));
                self.settle_slowly(operation, message, numbered)
            }
        }
    }

    /// A receive waits for one pattern at a time, and no pattern holds it up twice. So the work is
    /// in proportion to the receives, in whatever order they end.
    #[inline(never)]
    fn settle_slowly(
        &mut self,
        operation: u64,
        message: Option<(Channel, Option<T>)>,
        mut numbered: impl FnMut(T, Option<MessageId>),
    ) {
        let mut freed = BTreeMap::from_iter(message.map(|message| (operation, message)));
        if let Some(pattern) = self.posted.remove(operation)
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
        for (operation, (channel, receive)) in freed {
            if let Some(pattern) = self.posted.rival_of(operation, channel) {
                self.wait_for(pattern, operation, (channel, receive));
            } else {
                let id = self.receive_id(operation, channel);
                receive.into_iter().for_each(|receive| numbered(receive, id));
            }
        }
        if self.waiting_count > MAX_WAITING {
            self.give_up(numbered);
        }
    }

    #[inline(never)]
    fn wait_for(&mut self, pattern: Channel, operation: u64, message: (Channel, Option<T>)) {
        let earlier = self.waiting.entry(pattern).or_default().insert(operation, message);
        self.waiting_count += usize::from(earlier.is_none());
    }

    /// At a gap or at the end: receives that are still waiting for their turn get no number, and
    /// nor do those that they have overtaken.
    pub fn give_up(&mut self, mut unnumbered: impl FnMut(T, Option<MessageId>)) {
        let all = BTreeMap::from_iter(std::mem::take(&mut self.waiting).into_values().flatten());
        for (operation, (channel, receive)) in all {
            self.next_count(Transfer::Receive, channel);
            self.first_trusted = self.first_trusted.max(operation);
            receive.into_iter().for_each(|receive| unnumbered(receive, None));
        }
        self.waiting_count = 0;
    }

    #[inline(always)]
    fn receive_id(&mut self, operation: u64, channel: Channel) -> Option<MessageId> {
        self.next_id(Transfer::Receive, channel).filter(|_| operation >= self.first_trusted)
    }
}

#[cfg(test)]
mod tests {
    use rexec_record::stored::schema::{ChannelCount, Operation};
    use rexec_record::stored::timeline::ANY;

    use super::*;

    fn channel(peer: i32, tag: i32) -> Channel {
        Channel { communicator: Channel::WORLD, peer, tag }
    }

    /// Rank 0 receives from ranks 1 and 2, with wildcards and cancellations, in any order.
    #[test]
    fn each_receive_gets_the_id_of_the_send_that_mpi_would_give_it() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut senders = [1, 2].map(|rank| Numbering::<()>::new(rank, 0));
            let mut receiver = Numbering::new(0, 0);
            let (mut unfinished, mut expected, mut numbered) =
                (Vec::new(), BTreeMap::new(), BTreeMap::new());
            for operation in 0..60 {
                if operation < 40 {
                    let (peer, tag) = (random.i32(1..=2), random.i32(0..2));
                    let pattern =
                        channel([peer, ANY][random.usize(..2)], [tag, ANY][random.usize(..2)]);
                    receiver.post(operation, pattern);
                    let matched = random.u8(..8) > 0;
                    if matched {
                        expected
                            .insert(operation, senders[peer as usize - 1].send(channel(0, tag)));
                    }
                    unfinished
                        .push((operation, matched.then_some((channel(peer, tag), operation))));
                }
                while !unfinished.is_empty() && (operation >= 40 || random.u8(..3) == 0) {
                    let (operation, message) =
                        unfinished.swap_remove(random.usize(..unfinished.len()));
                    receiver.settle(operation, message, |receive, id| {
                        assert!(numbered.insert(receive, id).is_none())
                    });
                }
            }
            assert_eq!(numbered, expected, "seed {seed}");
        }
    }

    #[test]
    fn after_a_gap_counts_go_on_and_doubtful_receives_get_no_id() {
        let mut sender = Numbering::<()>::new(1, 0);
        let sent: Vec<_> = (0..7).map(|_| sender.send(channel(0, 9))).collect();
        let (transfer, from_sender) = (Transfer::Receive.into(), channel(1, 9));
        let segment_header = ProcessHeader {
            counts: vec![ChannelCount { transfer, channel: from_sender, count: 5, tags: 0 }],
            counts_overflowed: true,
            posted: vec![Operation { transfer, channel: from_sender, bytes: 0, number: 3 }],
            ..Default::default()
        };
        let mut receiver = Numbering::new(0, 0);
        receiver.resume(&segment_header, 10);
        receiver.post(10, from_sender);
        receiver.post(11, channel(1, 8));
        let mut numbered = Vec::new();
        for (operation, channel) in [(10, from_sender), (3, from_sender), (11, channel(1, 8))] {
            receiver.settle(operation, Some((channel, operation)), |receive, id| {
                numbered.push((receive, id))
            });
        }
        assert_eq!(numbered, [(3, None), (10, sent[6]), (11, None)]);
    }
}
