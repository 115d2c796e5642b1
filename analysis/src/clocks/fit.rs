//! Choosing the corrections, by two linear programs.
//!
//! The first finds how long the shortest transit can be made, which is about the network's latency.
//! The second makes every transit nearly that long with the least change to the clocks.

use std::time::Duration;

use microlp::{ComparisonOp, OptimizationDirection, Problem, Variable};
use rustc_hash::FxHashSet;

use super::links::{Correction, Link};
use crate::Progress;

/// Quartz is within 100 ppm, and NTP slews a clock by at most 500.
const MAX_DRIFT: f64 = 2e-3;
/// No network is this slow, so a margin that reaches it was limited by no round trip.
const MAX_MARGIN: f64 = 1000.0;
const MARGIN_WITHOUT_ROUND_TRIPS: f64 = 1.0;
/// Insisting on all of the margin would read a drift into the noise of the latency.
const SHARE_OF_MARGIN: f64 = 0.75;
/// Offsets are common and large. Drift is assumed only where no offset will do.
const OFFSET_COST: f64 = 1e-3;
/// The last rounds are the slowest, and gain only nanoseconds.
const NEAR_ENOUGH: f64 = 0.8;
const MAX_SECONDS_A_ROUND: u32 = 300;
const TOLERANCE: f64 = 1e-3;

struct Fit<'a> {
    clocks: usize,
    links: &'a [Link],
    max_drift: f64,
    /// Links and transits. Few of them decide the result, so only those found too short are used.
    used: Vec<(usize, usize)>,
    progress: Progress<'a>,
}

/// `half` is half the run's length. If the solver fails, the clocks stay as they are.
pub fn corrections(
    clocks: usize,
    links: &[Link],
    half: f64,
    progress: Progress,
) -> Vec<Correction> {
    let mut fit = Fit { clocks, links, max_drift: MAX_DRIFT * half, used: Vec::new(), progress };
    let Some((roughly, widest)) = fit.solve(None) else {
        return vec![Correction::default(); clocks];
    };
    let margin = match widest {
        _ if widest >= MAX_MARGIN - TOLERANCE => MARGIN_WITHOUT_ROUND_TRIPS,
        _ => (widest * SHARE_OF_MARGIN).min(widest - 2.0 * TOLERANCE),
    };
    fit.solve(Some(margin)).map_or(roughly, |(corrections, _)| corrections)
}

impl Fit<'_> {
    /// With no `margin`, finds the widest.
    fn solve(&mut self, margin: Option<f64>) -> Option<(Vec<Correction>, f64)> {
        loop {
            self.progress.beat();
            let (corrections, margin) = self.solve_for_used(margin)?;
            let used: FxHashSet<_> = self.used.iter().copied().collect();
            let mut short: Vec<_> = (self.links.iter().map(|link| link.tightest(&corrections)))
                .enumerate()
                .map(|(link, (transit, length))| (length, (link, transit)))
                .filter(|(length, transit)| *length < margin - TOLERANCE && !used.contains(transit))
                .collect();
            short.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            match short.first() {
                None => return Some((corrections, margin)),
                Some(&(shortest, _)) if shortest > margin * NEAR_ENOUGH && margin < MAX_MARGIN => {
                    return Some((corrections, shortest));
                }
                Some(_) => {}
            }
            // The worst to and from each clock.
            let (mut senders, mut receivers) = (FxHashSet::default(), FxHashSet::default());
            self.used.extend(short.into_iter().map(|(_, transit)| transit).filter(|(link, _)| {
                let Link { from, to, .. } = self.links[*link];
                senders.insert(from) | receivers.insert(to)
            }));
        }
    }

    fn solve_for_used(&self, margin: Option<f64>) -> Option<(Vec<Correction>, f64)> {
        let mut problem = Problem::new(OptimizationDirection::Minimize);
        let (margin, cost) = match margin {
            Some(margin) => (problem.add_var(0.0, (margin, margin)), 1.0),
            None => (problem.add_var(-1.0, (f64::NEG_INFINITY, MAX_MARGIN)), 0.0),
        };
        // Each value is a part above zero less a part below, so that its size can be a cost.
        let mut signed = |cost, most| [(); 2].map(|()| problem.add_var(cost, (0.0, most)));
        let unknowns: Vec<[[Variable; 2]; 2]> = (0..self.clocks)
            .map(|_| [signed(cost * OFFSET_COST, f64::INFINITY), signed(cost, self.max_drift)])
            .collect();
        for &(link, transit) in &self.used {
            let (link, transit) = (&self.links[link], self.links[link].transits[transit]);
            let mut terms = vec![(margin, -1.0)];
            for (clock, sign, position) in
                [(link.to, 1.0, transit.arrived), (link.from, -1.0, transit.sent)]
            {
                for ([above, below], factor) in
                    unknowns[clock].into_iter().zip([sign, sign * position])
                {
                    terms.extend([(above, factor), (below, -factor)]);
                }
            }
            problem.add_constraint(terms.as_slice(), ComparisonOp::Ge, -transit.delay);
        }
        problem.set_time_limit(Duration::from_secs(1));
        let mut outcome = problem.solve().ok()?;
        for _ in 1..MAX_SECONDS_A_ROUND {
            if !outcome.is_optimal() {
                self.progress.beat();
                outcome = outcome.resume().ok()?;
            }
        }
        let solution = outcome.into_solution().ok()?;
        let value =
            |[above, below]: [Variable; 2]| solution.var_value(above) - solution.var_value(below);
        let correction =
            |[offset, drift]: [_; 2]| Correction { offset: value(offset), drift: value(drift) };
        Some((unknowns.into_iter().map(correction).collect(), solution.var_value(margin)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::links::{Transit, uncertainty};
    use super::*;

    const HALF: f64 = 30e6;
    const LATENCY: f64 = 2.0;

    /// Clocks up to 50 ms and 100 ppm off, and the messages of a minute between the given pairs.
    fn skewed(clocks: usize, pairs: &[(usize, usize)]) -> (Vec<Correction>, Vec<Link>) {
        let mut random = fastrand::Rng::with_seed(clocks as u64);
        let mut within = |most: f64| most * (2.0 * random.f64() - 1.0);
        let errors: Vec<_> = (0..clocks)
            .map(|_| Correction { offset: within(50e3), drift: within(100e-6 * HALF) })
            .collect();
        let mut links = Vec::new();
        for &(from, to) in pairs {
            let mut link = Link::new(from, to);
            for _ in 0..200 {
                let (sent, took) = (within(1.0), LATENCY + 100.0 * within(1.0).powi(4));
                let arrived = sent + took / HALF;
                let error = |clock: usize, at: f64| errors[clock].offset + errors[clock].drift * at;
                link.add(Transit {
                    sent,
                    arrived,
                    delay: took + error(to, arrived) - error(from, sent),
                });
            }
            link.prune();
            links.push(link);
        }
        (errors, links)
    }

    /// Asserts that no transit is negative. Returns the worst error against clock 0, and the uncertainty.
    fn outcome(clocks: usize, pairs: &[(usize, usize)]) -> (f64, Option<f64>) {
        let (errors, links) = skewed(clocks, pairs);
        let found = corrections(clocks, &links, HALF, Progress::NONE);
        assert!(links.iter().all(|link| link.tightest(&found).1 > 0.0));
        let left = |clock: usize, at: f64| {
            errors[clock].offset
                + found[clock].offset
                + (errors[clock].drift + found[clock].drift) * at
        };
        let at_ends =
            (0..clocks).flat_map(|clock| [-1.0, 1.0].map(|at| left(clock, at) - left(0, at)));
        (at_ends.map(f64::abs).fold(0.0, f64::max), uncertainty(&links, &found))
    }

    #[test]
    fn hosts_that_all_talk_are_aligned_to_within_the_latency() {
        let pairs: Vec<_> =
            (0..24).flat_map(|a| (0..24).map(move |b| (a, b))).filter(|(a, b)| a != b).collect();
        let (error, uncertainty) = outcome(24, &pairs);
        assert!(
            error < LATENCY
                && error <= uncertainty.unwrap()
                && uncertainty.unwrap() < 2.0 * LATENCY
        );
    }

    #[test]
    fn a_ring_in_one_direction_is_enough() {
        let (error, uncertainty) = outcome(5, &[(0, 1), (1, 2), (2, 3), (3, 4), (4, 0)]);
        assert!(error < 2.0 * LATENCY && error <= uncertainty.unwrap());
    }

    #[test]
    fn a_thousand_clocks_are_fitted_pair_by_pair() {
        // As a barrier and a halo exchange leave them.
        let both_ways = |clock: usize| {
            [(0, clock), (clock, 0), (clock, clock % 999 + 1), (clock % 999 + 1, clock)]
        };
        let (errors, links) = skewed(1000, &Vec::from_iter((1..1000).flat_map(both_ways)));
        let found = super::super::tree::corrections(1000, &links, HALF, Progress::NONE);
        assert!(links.iter().all(|link| link.tightest(&found).1 >= 0.0));
        let left = |clock: usize| errors[clock].offset + found[clock].offset;
        assert!((0..1000).all(|clock| (left(clock) - left(0)).abs() < 2.0 * LATENCY));
    }

    #[test]
    fn without_a_way_back_messages_are_in_order_but_nothing_is_certain() {
        assert_eq!(outcome(3, &[(0, 1), (1, 2)]).1, None);
    }

    #[test]
    fn a_clock_that_jumped_leaves_the_least_conflict() {
        let link = |from, to, transits: [(f64, f64); 3]| {
            let mut link = Link::new(from, to);
            link.transits.extend(transits.map(|(sent, delay)| Transit {
                sent,
                arrived: sent,
                delay,
            }));
            link
        };
        let links = [
            link(0, 1, [(-1.0, 2.0), (0.0, 102.0), (1.0, 2.0)]),
            link(1, 0, [(-1.0, 2.0), (0.0, -98.0), (1.0, 2.0)]),
        ];
        let found = corrections(2, &links, HALF, Progress::NONE);
        assert!(links.iter().all(|link| (link.tightest(&found).1 + 48.0).abs() < 0.01));
    }
}
