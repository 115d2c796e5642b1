//! Giving a send and its receive the same name, each from its own rank's events alone.
//!
//! MPI matches the n-th send on a channel with the n-th receive *posted* for it. Receives may
//! complete in another order, and a wildcard's channel shows only when it does. So a completed
//! receive gets its number once no earlier, unfinished one could be on its channel.

use std::collections::{BTreeMap, BTreeSet};

use rexec_record::stored::schema::{Channel, ProcessOpening, Transfer};
use rexec_record::stored::timeline::{ANY, Event};
use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

/// The same at both ends of a message, and different from that of any other in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MessageId(pub u64);

/// Numbers one process's messages. `T` is what the caller keeps about a receive until then.
#[derive(Clone)]
pub struct Numbering<T> {
    world_rank: i32,
    /// Tells this process's messages to itself from those of a namesake in another world.
    private: u64,
    /// `None` where the count so far is unknown.
    counts: FxHashMap<(Transfer, Channel), Option<u64>>,
    new_channels_start_at: Option<u64>,
    /// The only posted receive, which is then in neither of the next two. Most end at once.
    alone: Option<(u64, Channel)>,
    posted: FxHashMap<u64, Channel>,
    posted_by_pattern: FxHashMap<Channel, BTreeSet<u64>>,
    /// Complete, by channel and operation. `None` only takes up a number.
    waiting: FxHashMap<Channel, BTreeMap<u64, Option<T>>>,
    /// A receive from before a gap may have been overtaken during it, so its own place is unknown.
    first_trusted: u64,
}

impl<T> Numbering<T> {
    pub fn new(world_rank: i32, private: u64) -> Self {
        Self {
            world_rank,
            private,
            counts: FxHashMap::default(),
            new_channels_start_at: Some(0),
            alone: None,
            posted: FxHashMap::default(),
            posted_by_pattern: FxHashMap::default(),
            waiting: FxHashMap::default(),
            first_trusted: 0,
        }
    }

    /// Starts afresh at a segment whose first operation is `next_operation`.
    pub fn resume(&mut self, opening: &ProcessOpening, next_operation: u64) {
        *self = Self { first_trusted: next_operation, ..Self::new(self.world_rank, self.private) };
        self.counts.extend(
            opening
                .counts
                .iter()
                .map(|known| ((known.transfer(), known.channel), Some(known.count))),
        );
        opening.posted.iter().for_each(|receive| self.post(receive.number, receive.channel));
        if opening.counts_overflowed {
            self.new_channels_start_at = None;
        }
        if opening.lossy {
            self.lose_count();
        }
    }

    /// No arrow is better than a wrong one.
    pub fn lose_count(&mut self) {
        self.counts.clear();
        self.new_channels_start_at = None;
    }

    #[inline(always)]
    fn next_count(&mut self, transfer: Transfer, channel: Channel) -> Option<u64> {
        let count = match self.counts.get_mut(&(transfer, channel)) {
            Some(count) => count.as_mut()?,
            None => self
                .counts
                .entry((transfer, channel))
                .or_insert(self.new_channels_start_at)
                .as_mut()?,
        };
        *count = count.wrapping_add(1);
        Some(*count).filter(|_| channel.communicator != Channel::UNKNOWN)
    }

    #[inline(always)]
    fn next_id(&mut self, transfer: Transfer, channel: Channel) -> Option<MessageId> {
        let count = self.next_count(transfer, channel)?;
        let (me, peer) = (self.world_rank as u64, channel.peer as u64);
        let (from, to) = if transfer == Transfer::Send { (me, peer) } else { (peer, me) };
        let scope = if from == to { self.private } else { 0 };
        let words =
            [scope, channel.communicator, from, to, channel.tag as u64].map(u64::to_le_bytes);
        // A channel's ids are in a row. Hashed one by one, they would be most of a compressed trace.
        (channel.peer >= 0).then(|| MessageId(xxh3_64(words.as_flattened()).wrapping_add(count)))
    }

    pub fn send(&mut self, channel: Channel) -> Option<MessageId> {
        self.next_id(Transfer::Send, channel)
    }

    /// Its place on its communicator, which is the same on every member.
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
            Event::Unpost { age } => self.end(aged(age), None, numbered),
            Event::Receive { age, channel, .. } => {
                self.end(aged(age), Some((channel, None)), numbered)
            }
            _ => {}
        }
    }

    pub fn unsend(&mut self, channel: Channel) {
        if let Some(Some(count)) = self.counts.get_mut(&(Transfer::Send, channel)) {
            *count = count.saturating_sub(1);
        }
    }

    #[inline]
    pub fn post(&mut self, operation: u64, pattern: Channel) {
        if self.alone.is_none() && self.posted.is_empty() && self.waiting.is_empty() {
            self.alone = Some((operation, pattern));
        } else {
            self.alone
                .take()
                .into_iter()
                .chain([(operation, pattern)])
                .for_each(|it| self.file(it));
        }
    }

    fn file(&mut self, (operation, pattern): (u64, Channel)) {
        self.posted.insert(operation, pattern);
        self.posted_by_pattern.entry(pattern).or_default().insert(operation);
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
        match (self.alone.take_if(|(alone, _)| *alone == operation), message) {
            (Some(_), Some((channel, receive))) => {
                numbered(receive, self.receive_id(operation, channel))
            }
            (_, message) => self.end(
                operation,
                message.map(|(channel, receive)| (channel, Some(receive))),
                numbered,
            ),
        }
    }

    fn end(
        &mut self,
        operation: u64,
        message: Option<(Channel, Option<T>)>,
        mut numbered: impl FnMut(T, Option<MessageId>),
    ) {
        self.alone.take().into_iter().for_each(|it| self.file(it));
        let pattern = self.posted.remove(&operation);
        if let Some(pattern) = pattern
            && let Some(others) = self.posted_by_pattern.get_mut(&pattern)
            && others.remove(&operation)
            && others.is_empty()
        {
            self.posted_by_pattern.remove(&pattern);
        }
        if let Some((channel, receive)) = message {
            if self.waiting.is_empty() && self.earliest_rival(channel) > operation {
                let id = self.receive_id(operation, channel);
                return receive.into_iter().for_each(|receive| numbered(receive, id));
            }
            self.waiting.entry(channel).or_default().insert(operation, receive);
            self.release(channel, false, &mut numbered);
        }
        match pattern {
            Some(pattern) if pattern.peer == ANY || pattern.tag == ANY => {
                self.release_all(false, numbered)
            }
            Some(channel) => self.release(channel, false, &mut numbered),
            None => {}
        }
    }

    /// At a gap or at the end: receives that are still waiting for their turn get no number.
    pub fn give_up(&mut self, unnumbered: impl FnMut(T, Option<MessageId>)) {
        self.release_all(true, unnumbered);
    }

    fn receive_id(&mut self, operation: u64, channel: Channel) -> Option<MessageId> {
        self.next_id(Transfer::Receive, channel).filter(|_| operation >= self.first_trusted)
    }

    /// The first unfinished receive that a message on `channel` could match.
    fn earliest_rival(&self, channel: Channel) -> u64 {
        if self.posted.is_empty() {
            return u64::MAX;
        }
        let patterns =
            [(channel.peer, channel.tag), (ANY, channel.tag), (channel.peer, ANY), (ANY, ANY)];
        let first = |(peer, tag)| {
            self.posted_by_pattern.get(&Channel { peer, tag, ..channel })?.first().copied()
        };
        patterns.into_iter().filter_map(first).min().unwrap_or(u64::MAX)
    }

    fn release_all(&mut self, giving_up: bool, mut numbered: impl FnMut(T, Option<MessageId>)) {
        for channel in self.waiting.keys().copied().collect::<Vec<_>>() {
            self.release(channel, giving_up, &mut numbered);
        }
    }

    fn release(
        &mut self,
        channel: Channel,
        giving_up: bool,
        numbered: &mut impl FnMut(T, Option<MessageId>),
    ) {
        let Some(mut waiting) = self.waiting.remove(&channel) else { return };
        let rival = self.earliest_rival(channel);
        while let Some(first) =
            waiting.first_entry().filter(|first| giving_up || *first.key() < rival)
        {
            let (operation, receive) = first.remove_entry();
            let id = self.receive_id(operation, channel).filter(|_| operation < rival);
            receive.into_iter().for_each(|receive| numbered(receive, id));
        }
        if !waiting.is_empty() {
            self.waiting.insert(channel, waiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use rexec_record::stored::schema::{ChannelCount, Operation};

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
        let opening = ProcessOpening {
            counts: vec![ChannelCount { transfer, channel: from_sender, count: 5 }],
            counts_overflowed: true,
            posted: vec![Operation { transfer, channel: from_sender, bytes: 0, number: 3 }],
            ..Default::default()
        };
        let mut receiver = Numbering::new(0, 0);
        receiver.resume(&opening, 10);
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
