//! How many messages each channel has carried, for readers that lack the timeline so far.

use rexec_record::stored::schema::{Channel, ChannelCount, Transfer};
use rustc_hash::FxHashMap;

/// A program that puts the step number in its tags makes new channels for as long as it runs.
const MOST_CHANNELS: usize = 1 << 14;

#[derive(Default)]
pub struct ChannelCounts {
    /// By [`Transfer`]. The key is the communicator, and peer and tag in one word.
    counts: [FxHashMap<(u64, u64), u64>; 3],
    /// What found no room there, by peer.
    beyond: [FxHashMap<i32, u64>; 3],
    pub overflowed: bool,
}

impl ChannelCounts {
    #[inline(always)]
    pub fn add(&mut self, transfer: Transfer, channel: Channel, change: i64) {
        let counts = &mut self.counts[transfer as usize];
        let key = (
            channel.communicator,
            u64::from(channel.peer as u32) << 32 | u64::from(channel.tag as u32),
        );
        if let Some(count) = counts.get_mut(&key) {
            *count = count.wrapping_add_signed(change);
        } else if counts.len() < MOST_CHANNELS {
            counts.insert(key, change.max(0) as u64);
        } else {
            self.overflow(transfer, channel.peer, change);
        }
    }

    #[cold]
    fn overflow(&mut self, transfer: Transfer, peer: i32, change: i64) {
        self.overflowed = true;
        let count = self.beyond[transfer as usize].entry(peer).or_default();
        *count = count.wrapping_add_signed(change);
    }

    pub fn stored_for(&self, transfer: Transfer) -> impl ExactSizeIterator<Item = ChannelCount> {
        self.counts[transfer as usize].iter().map(move |(&(communicator, envelope), &count)| {
            let channel =
                Channel { communicator, peer: (envelope >> 32) as i32, tag: envelope as i32 };
            ChannelCount { transfer: transfer.into(), channel, count }
        })
    }

    /// These stay exact however many channels there are.
    pub fn by_peer(&self, transfer: Transfer) -> FxHashMap<i32, u64> {
        let mut sums = self.beyond[transfer as usize].clone();
        for ChannelCount { channel, count, .. } in self.stored_for(transfer) {
            let sum = sums.entry(channel.peer).or_default();
            *sum = sum.wrapping_add(count);
        }
        sums
    }

    pub fn stored(&self) -> Vec<ChannelCount> {
        let transfers = [Transfer::Send, Transfer::Receive, Transfer::Collective];
        transfers.into_iter().flat_map(|transfer| self.stored_for(transfer)).collect()
    }
}
