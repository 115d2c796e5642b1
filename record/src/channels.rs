//! Counting the messages of each channel, in memory that hardly grows with the number of tags.
//!
//! A program that puts the step in its tags makes new channels for as long as it runs, but uses
//! them in sweeps. So once there are many, 64 neighbouring tags share a page, for as long as their
//! counts differ by at most one. A tag that breaks step gets a count of its own.

use crate::stored::schema::{Channel, ChannelCount, Transfer};
use crate::table::Table;

/// A channel as two words: see [`key`].
pub type Key = (u64, u64);

/// So many channels get a count of their own from the start, which is quicker to reach.
const UNPAGED_CHANNELS: usize = 256;
const PAGE_TAGS: i32 = 64;

#[derive(Clone, Copy, Default)]
struct Page {
    /// A bit for each tag that is counted here.
    used: u64,
    /// Those of them that have had one message more than `count`.
    ahead: u64,
    count: u64,
}

impl Page {
    fn count_of(self, bit: u64) -> Option<u64> {
        (self.used & bit != 0).then(|| self.count.wrapping_add((self.ahead & bit != 0).into()))
    }

    /// `None` if the tag's count would not fit.
    #[inline(always)]
    fn add(&mut self, bit: u64, takes_new_tags: bool) -> Option<u64> {
        if self.used & bit == 0 {
            (takes_new_tags && self.count == 0).then(|| self.used |= bit)?;
        } else if self.ahead & bit != 0 {
            (self.ahead == self.used).then(|| self.ahead = 0)?;
            self.count = self.count.wrapping_add(1);
        }
        self.ahead |= bit;
        Some(self.count.wrapping_add(1))
    }
}

/// For a [`Table`]. No peer is so high that this could be the mark of a free slot.
#[inline(always)]
pub fn key(Channel { communicator, peer, tag }: Channel) -> Key {
    (communicator, (u64::from(peer as u32) << 32 | u64::from(tag as u32)) ^ 1 << 63)
}

fn channel((communicator, word): Key) -> Channel {
    Channel { communicator, peer: ((word ^ 1 << 63) >> 32) as i32, tag: word as i32 }
}

#[inline(always)]
fn page_and_bit(channel: Channel) -> (Key, u64) {
    let place = channel.tag & (PAGE_TAGS - 1);
    (key(Channel { tag: channel.tag - place, ..channel }), 1 << place)
}

/// How many messages each channel has had.
#[derive(Clone)]
pub struct ChannelCounts {
    own: Table<Key, u64>,
    pages: Table<Key, Page>,
    /// For each of the two tables.
    max_entries: usize,
    /// A channel that is in neither table has an unknown count, and not 0.
    pub has_unknowns: bool,
    /// The earlier messages of channels whose counts have become unknown.
    pub forgotten: u64,
}

impl ChannelCounts {
    /// Memory is bounded by `max_entries`.
    pub fn new(max_entries: usize) -> Self {
        Self {
            own: Table::default(),
            pages: Table::default(),
            max_entries,
            has_unknowns: false,
            forgotten: 0,
        }
    }

    /// Counts a message, and returns its place on the channel, from 1, if that is known.
    #[inline(always)]
    pub fn add(&mut self, channel: Channel) -> Option<u64> {
        match self.own.get_mut(key(channel)) {
            Some(count) => {
                *count = count.wrapping_add(1);
                Some(*count)
            }
            None => self.add_to_page(key(channel)),
        }
    }

    #[inline(never)]
    fn add_to_page(&mut self, key: Key) -> Option<u64> {
        let channel = channel(key);
        let ((page, bit), takes_new) = (page_and_bit(channel), !self.has_unknowns);
        if let Some(page) = self.pages.get_mut(page) {
            return page.add(bit, takes_new).or_else(|| self.change_alone(channel, 1));
        }
        if takes_new && self.own.len() >= UNPAGED_CHANNELS && self.pages.len() < self.max_entries {
            self.pages.insert(page, Page { used: bit, ahead: bit, count: 0 });
            return Some(1);
        }
        self.change_alone(channel, 1)
    }

    /// Takes back a message that was not sent after all. False if the channel's count is unknown.
    pub fn take_back(&mut self, channel: Channel) -> bool {
        match self.own.get_mut(key(channel)) {
            Some(count) => *count = count.saturating_sub(1),
            None => return self.change_alone(channel, -1).is_some(),
        }
        true
    }

    /// Gives the channel a count of its own. With no room for that, it is unknown from here on.
    #[cold]
    fn change_alone(&mut self, channel: Channel, change: i64) -> Option<u64> {
        let (page, bit) = page_and_bit(channel);
        let paged = self.pages.get_mut(page).and_then(|page| {
            let count = page.count_of(bit);
            (page.used, page.ahead) = (page.used & !bit, page.ahead & !bit);
            count
        });
        let count = paged.or((!self.has_unknowns).then_some(0))?;
        if self.own.len() >= self.max_entries {
            (self.has_unknowns, self.forgotten) = (true, self.forgotten.wrapping_add(count));
            return None;
        }
        let count = count.saturating_add_signed(change);
        self.own.insert(key(channel), count);
        Some(count)
    }

    /// How many channels have a known count.
    pub fn channel_count(&self) -> usize {
        self.own.len() + self.pages.iter().map(|it| it.1.used.count_ones() as usize).sum::<usize>()
    }

    /// The counts as a recording holds them.
    pub fn stored(&self, transfer: Transfer) -> impl Iterator<Item = ChannelCount> {
        let transfer = transfer.into();
        let own = self.own.iter().map(|(key, count)| (key, *count, 0));
        let paged = self.pages.iter().flat_map(|(key, &Page { used, ahead, count })| {
            let halves = [(key, count, used & !ahead), (key, count.wrapping_add(1), ahead)];
            halves.into_iter().filter(|(.., tags)| *tags != 0)
        });
        own.chain(paged).map(move |(key, count, tags)| ChannelCount {
            transfer,
            channel: channel(key),
            count,
            tags,
        })
    }

    /// Takes one of those that [`Self::stored`] gave, in their order.
    pub fn restore(&mut self, known: &ChannelCount) {
        if known.tags == 0 {
            return self.own.insert(key(known.channel), known.count);
        }
        // The tags that are ahead come last.
        let (is_second, page) = self.pages.entry(page_and_bit(known.channel).0);
        let used = if is_second { page.used | known.tags } else { known.tags };
        *page = Page { used, ahead: known.tags, count: known.count.wrapping_sub(1) };
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn tagged(tag: i32) -> Channel {
        Channel { communicator: Channel::WORLD, peer: 3, tag }
    }

    #[test]
    fn a_million_tags_take_few_entries() {
        let mut counts = ChannelCounts::new(1 << 14);
        for sweep in 1..=3 {
            assert!((0..1_000_000).all(|tag| counts.add(tagged(tag)) == Some(sweep)));
        }
        assert!(counts.stored(Transfer::Send).count() < 16_000 && !counts.has_unknowns);
    }

    #[test]
    fn a_count_is_right_or_unknown_also_after_a_restore() {
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let max_entries = [300, 1 << 20][seed as usize % 2];
            let (mut counts, mut truth) = (ChannelCounts::new(max_entries), BTreeMap::new());
            let (mut tag, tags) = (0, random.i32(100..3000));
            for _ in 0..20_000 {
                tag = if random.u8(..50) == 0 { random.i32(0..tags) } else { (tag + 1) % tags };
                let count = truth.entry(tag).or_insert(0);
                *count += 1;
                match counts.add(tagged(tag)) {
                    None => assert!(counts.has_unknowns && max_entries == 300),
                    known => assert_eq!(known, Some(*count), "seed {seed}"),
                }
                match random.u16(..1000) {
                    0 => {
                        let mut copy = ChannelCounts::new(max_entries);
                        counts.stored(Transfer::Send).for_each(|known| copy.restore(&known));
                        counts = ChannelCounts { has_unknowns: counts.has_unknowns, ..copy };
                    }
                    1..10 => _ = (counts.take_back(tagged(tag)), *count -= 1),
                    _ => {}
                }
            }
        }
    }
}
