//! A fixed loop, whose time shows how fast the core is just now.
//!
//! A low clock rate or a busy sibling thread makes the same work take more CPU time. Without this,
//! that could not be told from more work.

use std::hint::black_box;

use rexec_record::clock::Clock;

/// About 0.3 µs.
const ROUNDS: u64 = 192;

/// Its chains are independent, so that it needs the whole core, and feels a sibling thread.
#[inline(never)]
fn run(seed: u64) -> u64 {
    let mut words = [1, 2, 3, 4, 5, 6].map(|it: u64| seed.wrapping_mul(it));
    for round in 0..black_box(ROUNDS) {
        words = words.map(|word| word.rotate_left(5).wrapping_add(round) ^ seed);
    }
    words.into_iter().fold(0, u64::wrapping_add)
}

/// The best of a few tries: the first finds the caches cold, and any may be interrupted.
pub fn ticks(clock: Clock) -> u64 {
    let try_once = |_| {
        let start = clock.now_in_order();
        black_box(run(black_box(start)));
        clock.now_in_order().saturating_sub(start)
    };
    (0..3).map(try_once).min().unwrap_or(0)
}
