//! What the messages from one clock to another say about the two.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// What is added to a clock's readings: `offset + drift * position`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Correction {
    pub offset: f64,
    pub drift: f64,
}

/// A message, or anything else that cannot have ended before it began.
#[derive(Clone, Copy, Debug)]
pub struct Transit {
    /// The positions of its ends, each by its own clock.
    pub sent: f64,
    pub arrived: f64,
    /// How long it seems to have taken.
    pub delay: f64,
}

pub struct Link {
    pub from: usize,
    pub to: usize,
    pub transits: Vec<Transit>,
    /// How many were left by the last `prune`.
    kept: usize,
}

impl Link {
    pub fn new(from: usize, to: usize) -> Self {
        Self { from, to, transits: Vec::new(), kept: 0 }
    }

    pub fn add(&mut self, transit: Transit) {
        self.transits.push(transit);
        if self.transits.len() > 4 * self.kept + 16 {
            self.prune();
        }
    }

    /// Keeps the lower convex hull. Whatever the correction, the shortest transit is on it.
    pub fn prune(&mut self) {
        let mut transits = std::mem::take(&mut self.transits);
        transits
            .sort_unstable_by(|a, b| a.sent.total_cmp(&b.sent).then(a.delay.total_cmp(&b.delay)));
        for next in transits {
            while let [.., before, last] = self.transits[..]
                && (last.delay - before.delay) * (next.sent - before.sent)
                    >= (next.delay - before.delay) * (last.sent - before.sent)
            {
                self.transits.pop();
            }
            self.transits.push(next);
        }
        self.kept = self.transits.len();
    }

    /// The transit that is shortest once corrected, and its length.
    pub fn tightest(&self, corrections: &[Correction]) -> (usize, f64) {
        let (from, to) = (corrections[self.from], corrections[self.to]);
        let length = |transit: &Transit| {
            transit.delay + (to.offset + to.drift * transit.arrived)
                - (from.offset + from.drift * transit.sent)
        };
        let lengths = self.transits.iter().map(length).enumerate();
        lengths.min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or((0, f64::INFINITY))
    }
}

/// The furthest that any offset could move against clock 0's. A chain of transits from clock 0
/// limits how far it can go back, and one to clock 0 how far forward.
pub fn uncertainty(links: &[Link], corrections: &[Correction]) -> Option<f64> {
    const STEPS_PER_MICROSECOND: f64 = 1e3;
    let furthest = |outwards: bool| {
        let mut next = vec![Vec::new(); corrections.len()];
        for link in links {
            let (near, far) = if outwards { (link.from, link.to) } else { (link.to, link.from) };
            next[near].push((far, (link.tightest(corrections).1 * STEPS_PER_MICROSECOND) as u64));
        }
        let mut distances = vec![None; corrections.len()];
        let mut nearest = BinaryHeap::from([Reverse((0u64, 0))]);
        while let Some(Reverse((distance, clock))) = nearest.pop() {
            if distances[clock].is_none() {
                distances[clock] = Some(distance);
                let step = |&(far, length)| Reverse((distance.saturating_add(length), far));
                nearest.extend(next[clock].iter().map(step));
            }
        }
        distances.into_iter().try_fold(0, |most, distance| Some(distance?.max(most)))
    };
    Some(furthest(true)?.max(furthest(false)?) as f64 / STEPS_PER_MICROSECOND)
}
