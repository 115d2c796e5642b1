//! How long a device had any work, from spans that overlap and come in any order.

use std::collections::BTreeMap;

/// Work is told of soon after it ends, so older spans can be forgotten.
const MAX_SPANS: usize = 1 << 16;

#[derive(Default)]
pub struct Busy {
    /// Ends by start. They are apart.
    spans: BTreeMap<u64, u64>,
    /// The end of the spans that are forgotten.
    settled: u64,
    pub ticks: u64,
}

impl Busy {
    pub fn add(&mut self, start: u64, mut end: u64) {
        let mut start = start.max(self.settled);
        if start >= end {
            return;
        }
        while let Some((&from, &to)) = self.spans.range(..=end).next_back()
            && to >= start
        {
            self.spans.remove(&from);
            self.ticks -= to - from;
            (start, end) = (start.min(from), end.max(to));
        }
        self.spans.insert(start, end);
        self.ticks += end - start;
        if self.spans.len() > MAX_SPANS {
            self.settled = self.spans.pop_first().map_or(0, |(_, end)| end);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tick_counts_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..100 {
            let (mut busy, mut ticks) = (Busy::default(), [false; 600]);
            for _ in 0..random.usize(..60) {
                let start = random.usize(..500);
                let end = start + random.usize(..40);
                busy.add(start as u64, end as u64);
                ticks[start..end].fill(true);
            }
            assert_eq!(busy.ticks as usize, ticks.into_iter().filter(|it| *it).count());
        }
    }
}
