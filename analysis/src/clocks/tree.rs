//! The corrections for many clocks: each is fitted to one neighbour, outwards from the first.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::fit;
use super::links::{Correction, Link, Transit};
use crate::Progress;

const MAX_SWEEPS: usize = 200;
/// In microseconds.
const MARGIN: f64 = 0.01;

pub fn corrections(
    clocks: usize,
    links: &[Link],
    half: f64,
    progress: Progress,
) -> Vec<Correction> {
    let by_ends: FxHashMap<_, _> = links.iter().map(|link| ((link.from, link.to), link)).collect();
    // Only a round trip holds a clock from both sides.
    let mut neighbours = vec![Vec::new(); clocks];
    for link in links.iter().filter(|link| by_ends.contains_key(&(link.to, link.from))) {
        neighbours[link.from].push(link.to);
    }
    let (mut all, mut is_placed) = (vec![Correction::default(); clocks], vec![false; clocks]);
    for root in 0..clocks {
        let mut placed =
            VecDeque::from_iter((!std::mem::replace(&mut is_placed[root], true)).then_some(root));
        while let Some(near) = placed.pop_front() {
            for &far in &neighbours[near] {
                if !std::mem::replace(&mut is_placed[far], true) {
                    let round_trip = [by_ends[&(near, far)], by_ends[&(far, near)]];
                    all[far] = follow(all[near], round_trip, half, progress);
                    placed.push_back(far);
                }
            }
        }
    }
    put_in_order(&mut all, links, progress);
    all
}

/// The correction of the clock at the far end of a round trip.
fn follow(near: Correction, [out, back]: [&Link; 2], half: f64, progress: Progress) -> Correction {
    let shift = |position: f64| near.offset + near.drift * position;
    let mut pair = [Link::new(0, 1), Link::new(1, 0)];
    for it in &out.transits {
        pair[0].transits.push(Transit { delay: it.delay - shift(it.sent), ..*it });
    }
    for it in &back.transits {
        pair[1].transits.push(Transit { delay: it.delay + shift(it.arrived), ..*it });
    }
    let both = fit::corrections(2, &pair, half, progress);
    Correction { offset: both[1].offset - both[0].offset, drift: both[1].drift - both[0].drift }
}

/// Moves clocks forward until no message on the other links arrives early, if that comes to an end.
fn put_in_order(all: &mut Vec<Correction>, links: &[Link], progress: Progress) {
    let mut moved = all.clone();
    let worst =
        |all: &[Correction]| links.iter().map(|link| link.tightest(all).1).fold(0.0, f64::min);
    for _ in 0..MAX_SWEEPS {
        progress.beat();
        if worst(&moved) >= 0.0 {
            break;
        }
        for link in links.iter().chain(links.iter().rev()) {
            moved[link.to].offset += (MARGIN - link.tightest(&moved).1).max(0.0);
        }
    }
    if worst(&moved) > worst(all) {
        *all = moved;
    }
}
