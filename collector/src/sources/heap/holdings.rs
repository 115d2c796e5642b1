//! One process's heap: its level over time, and which stacks hold it.

use rexec_record::stored::schema::{self, Context, Growth, Holder, Leak, Sizes, StackTotal, Tally};
use rustc_hash::FxHashMap;

/// The timeline gets a level's highest and last value in each span of at least this many ticks,
/// or of this fraction of the time so far.
const MIN_SPAN: u64 = 100_000;
const SPANS_PER_RUN: u64 = 2048;
const SPARE_ADDRESSES: usize = 1024;
const MAX_DEBT: i64 = 64 << 10;

#[derive(Clone, Copy)]
pub struct Block {
    /// Its place among the holdings.
    holding: u32,
    pub size: u64,
    /// The bytes that it stands for.
    weight: u64,
}

impl Block {
    #[inline(always)]
    fn share(&self) -> Tally {
        let is_exact = self.weight == self.size;
        let count = if is_exact { 1 } else { (self.weight + self.size / 2) / self.size.max(1) };
        Tally { count, amount: self.weight }
    }
}

/// The blocks from one context.
#[derive(Default)]
struct Holding {
    context: Context,
    /// Since the totals were last taken.
    allocated: Tally,
    now: Tally,
    /// Valid while `peaks` is the heap's. Otherwise nothing has changed since the peak.
    at_peak: Tally,
    peaks: u64,
    growth: Growth,
}

#[derive(Default)]
pub struct Holdings {
    /// An address is soon used again, and taking it out and putting it back costs several times
    /// what looking it up does. So a freed block leaves `None`, until those are too many.
    blocks: FxHashMap<u64, Option<Block>>,
    live: usize,
    holdings: Vec<Holding>,
    by_context: FxHashMap<Context, u32>,
    latest: u32,
    pub bytes: u64,
    peak_bytes: u64,
    peak_tick: u64,
    /// How often the peak has been raised.
    peaks: u64,
}

impl Holdings {
    #[inline(always)]
    fn held_by(&mut self, holding: u32) -> &mut Tally {
        let holding = &mut self.holdings[holding as usize];
        if holding.peaks != self.peaks {
            (holding.at_peak, holding.peaks) = (holding.now, self.peaks);
        }
        &mut holding.now
    }

    #[inline(always)]
    pub fn allocate(&mut self, address: u64, context: Context, size: u64, weight: u64, time: u64) {
        if self.holdings.get(self.latest as usize).is_none_or(|latest| latest.context != context) {
            self.latest = *self.by_context.entry(context).or_insert_with(|| {
                self.holdings.push(Holding { context, ..Holding::default() });
                self.holdings.len() as u32 - 1
            });
        }
        let block = Block { holding: self.latest, size, weight };
        self.holdings[self.latest as usize].allocated.add(block.share());
        self.insert(address, block, time);
    }

    pub fn take_totals(&mut self) -> impl Iterator<Item = StackTotal> {
        let take = |holding: &mut Holding| StackTotal {
            context: holding.context,
            share: std::mem::take(&mut holding.allocated),
        };
        self.holdings.iter_mut().map(take).filter(|total| total.share.count > 0)
    }

    #[inline(always)]
    pub fn insert(&mut self, address: u64, block: Block, time: u64) {
        let earlier = match self.blocks.get_mut(&address) {
            Some(place) => place.replace(block),
            None => self.add_address(address, block),
        };
        self.live += 1;
        // Its free went by a way that has no hook.
        if let Some(earlier) = earlier {
            self.release(earlier);
        }
        self.held_by(block.holding).add(block.share());
        let holding = &mut self.holdings[block.holding as usize];
        holding.growth.follow(holding.now.amount, time);
        self.bytes = self.bytes.wrapping_add(block.weight);
        if self.bytes > self.peak_bytes {
            (self.peak_bytes, self.peak_tick, self.peaks) = (self.bytes, time, self.peaks + 1);
        }
    }

    #[inline(never)]
    fn add_address(&mut self, address: u64, block: Block) -> Option<Block> {
        let is_full = self.blocks.len() == self.blocks.capacity();
        if is_full && self.blocks.len() > 2 * self.live + SPARE_ADDRESSES {
            self.blocks.retain(|_, block| block.is_some());
        }
        self.blocks.insert(address, Some(block)).flatten()
    }

    #[inline(always)]
    pub fn remove(&mut self, address: u64) -> Option<Block> {
        self.blocks.get_mut(&address)?.take().inspect(|block| self.release(*block))
    }

    #[inline(always)]
    fn release(&mut self, block: Block) {
        self.live -= 1;
        self.held_by(block.holding).remove(block.share());
        self.bytes = self.bytes.wrapping_sub(block.weight);
    }

    pub fn describe(&self, heap: &mut schema::Heap) {
        let holder = |&Holding { context, now, at_peak, peaks, growth, .. }| Holder {
            frame: context.frame,
            at_peak: if peaks == self.peaks { at_peak } else { now },
            now,
            growth: Some(growth).filter(|it| it.rises >= Growth::MIN_RISES),
        };
        let holders = self.holdings.iter().map(holder);
        heap.holders = holders.filter(|it| it.at_peak.count > 0 || it.now.count > 0).collect();
        heap.peak_tick = self.peak_tick;
    }

    pub fn leaks(&self) -> Vec<Leak> {
        let mut leaks = FxHashMap::<Context, Sizes>::default();
        for block in self.blocks.values().flatten() {
            leaks
                .entry(self.holdings[block.holding as usize].context)
                .or_default()
                .add(block.size, 1);
        }
        leaks.into_iter().map(|(context, sizes)| Leak { context, sizes }).collect()
    }
}

/// A time and a level.
type Point = (u64, u64);

/// The usable bytes in use.
#[derive(Default)]
pub struct Level {
    bytes: i64,
    pub peak: u64,
    first_time: Option<u64>,
    /// The start, the highest point and the last of the span that is not on the timeline yet.
    span: Option<(u64, Point, Point)>,
}

impl Level {
    pub fn change(&mut self, bytes: i64, time: u64, write: impl FnMut(Point)) {
        // Threads tell late, but only a forked child that frees its parent's blocks gets far below 0.
        self.bytes = self.bytes.saturating_add(bytes).max(-MAX_DEBT);
        let point = (time, self.bytes.max(0) as u64);
        self.peak = self.peak.max(point.1);
        let elapsed = time.saturating_sub(*self.first_time.get_or_insert(time));
        match &mut self.span {
            Some((start, highest, last))
                if time.saturating_sub(*start) < MIN_SPAN.max(elapsed / SPANS_PER_RUN) =>
            {
                (*highest, *last) = (if point.1 > highest.1 { point } else { *highest }, point);
            }
            _ => {
                self.flush(write);
                self.span = Some((time, point, point));
            }
        }
    }

    pub fn flush(&mut self, mut write: impl FnMut(Point)) {
        if let Some((_, highest, last)) = self.span.take() {
            write(highest);
            (last != highest).then(|| write(last));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_holders_at_the_peak_are_those_of_a_copy_made_then() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let (mut holdings, mut live, mut at_peak) = (Holdings::default(), [(0, 0); 12], [0; 4]);
            for time in 0..60 {
                let (address, frame, size) =
                    (random.usize(..12), random.u32(..4), random.u64(..99));
                live[address] = (frame as usize, size);
                if size % 3 == 0 {
                    live[address].1 = 0;
                    holdings.remove(address as u64);
                } else {
                    let context = Context { frame, ..Context::default() };
                    holdings.allocate(address as u64, context, size, size, time);
                }
                let mut now = [0; 4];
                live.iter().for_each(|&(frame, size)| now[frame] += size);
                if now.iter().sum::<u64>() > at_peak.iter().sum() {
                    at_peak = now;
                }
            }
            let (mut heap, mut reported) = (schema::Heap::default(), [0; 4]);
            holdings.describe(&mut heap);
            heap.holders.iter().for_each(|it| reported[it.frame as usize] = it.at_peak.amount);
            assert_eq!(reported, at_peak);
        }
    }
}
