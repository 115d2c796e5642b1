//! Choosing the calls whose stacks are taken, which tell who called them.
//!
//! While calls are few, every one has its stack taken. Once that would cost too much, a random
//! instant within the next *window* is picked, and the first call that ends after it is taken. So a
//! call that is longer than the window is never missed, and nor is the first after a long pause.
//! The collector weighs each by the inverse of the chance that it had.

use std::cell::Cell;

use rexec_record::clock::Clock;

/// A thread earns one stack in this time, or in `COST_FACTOR` times what a stack takes.
const MIN_PRICE_NS: u64 = 1_000_000;
const MAX_PRICE_NS: u64 = 50_000_000;
const COST_FACTOR: u64 = 500;
/// How much it can save up.
const MAX_SAVED_NS: u64 = 2048 * MIN_PRICE_NS;

/// One thread's. Times are ticks.
#[derive(Default)]
pub struct CallerSchedule {
    /// A call that ends from now on has its stack taken.
    due: Cell<u64>,
    /// The end of the window from which `due` was picked.
    limit: Cell<u64>,
    paid_until: Cell<u64>,
    last_cost: Cell<u64>,
    random: Cell<u64>,
}

impl CallerSchedule {
    #[inline(always)]
    pub fn is_due(&self, now: u64) -> bool {
        now >= self.due.get()
    }

    /// Gives the instant and its window's end. Calls in signal handlers are not due meanwhile.
    pub fn begin(&self, now: u64, clock: Clock) -> (u64, u64) {
        let later = now + clock.ticks_in(MAX_PRICE_NS);
        (self.due.replace(later), self.limit.replace(later))
    }

    /// A stack has just been taken, in `cost`.
    pub fn end(&self, now: u64, cost: u64, clock: Clock) {
        // One walk alone may have been interrupted, or have had to read the unwind tables.
        let cost = cost.min(self.last_cost.replace(cost)).saturating_mul(COST_FACTOR);
        let price = cost.clamp(clock.ticks_in(MIN_PRICE_NS), clock.ticks_in(MAX_PRICE_NS)).max(1);
        let earliest = now.saturating_sub(clock.ticks_in(MAX_SAVED_NS));
        self.paid_until.update(|until| (until.max(earliest) + price).min(now + price));
        self.random.update(|it| (it ^ now).wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
        let (due, limit) = match self.paid_until.get() <= now {
            true => (0, 0),
            false => (now + (self.random.get() >> 24) % (2 * price), now + 2 * price),
        };
        self.due.set(due);
        self.limit.set(limit);
    }
}
