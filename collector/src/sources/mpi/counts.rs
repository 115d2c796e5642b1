//! How many messages each channel has carried, for readers that lack the timeline so far.

use rexec_record::channels::ChannelCounts;
use rexec_record::stored::schema::{Channel, ChannelCount, Transfer};
use rustc_hash::FxHashMap;

/// That is a million tags, if they are used in sweeps.
const MAX_ENTRIES: usize = 1 << 14;
pub const COUNTED: [Transfer; 3] = [Transfer::Send, Transfer::Receive, Transfer::Collective];

pub struct Counts {
    /// By [`Transfer`].
    channels: [ChannelCounts; 3],
    /// Those of the channels whose own counts are unknown, by peer.
    beyond: [FxHashMap<i32, u64>; 3],
}

impl Default for Counts {
    fn default() -> Self {
        Self {
            channels: COUNTED.map(|_| ChannelCounts::new(MAX_ENTRIES)),
            beyond: Default::default(),
        }
    }
}

impl Counts {
    /// Returns the message's place on its channel, or 0 if that is unknown.
    #[inline(always)]
    pub fn add(&mut self, transfer: Transfer, channel: Channel) -> u64 {
        match self.channels[transfer as usize].add(channel) {
            Some(ordinal) => ordinal,
            None => self.add_beyond(transfer, channel.peer, 1),
        }
    }

    pub fn take_back(&mut self, transfer: Transfer, channel: Channel) {
        if !self.channels[transfer as usize].take_back(channel) {
            self.add_beyond(transfer, channel.peer, -1);
        }
    }

    #[cold]
    #[inline(never)]
    fn add_beyond(&mut self, transfer: Transfer, peer: i32, change: i64) -> u64 {
        let forgotten = std::mem::take(&mut self.channels[transfer as usize].forgotten);
        let count = self.beyond[transfer as usize].entry(peer).or_default();
        *count = count.wrapping_add(forgotten).wrapping_add_signed(change);
        0
    }

    pub fn has_unknowns(&self, transfer: Transfer) -> bool {
        self.channels[transfer as usize].has_unknowns
    }

    pub fn channel_count(&self, transfer: Transfer) -> usize {
        self.channels[transfer as usize].channel_count()
    }

    pub fn stored(&self, transfer: Transfer) -> impl Iterator<Item = ChannelCount> {
        self.channels[transfer as usize].stored(transfer)
    }

    /// These stay exact however many channels there are.
    pub fn by_peer(&self, transfer: Transfer) -> FxHashMap<i32, u64> {
        let mut sums = self.beyond[transfer as usize].clone();
        for ChannelCount { channel, count, tags, .. } in self.stored(transfer) {
            let sum = sums.entry(channel.peer).or_default();
            *sum = sum.wrapping_add(count.wrapping_mul(tags.max(1).count_ones().into()));
        }
        sums
    }
}
