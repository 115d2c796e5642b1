//! Ticks as nanoseconds.

use rexec_record::stored::schema::{ClockInfo, Conversion};

/// Converts a clock's ticks to nanoseconds since the epoch, and back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timebase(pub(super) Conversion);

impl Timebase {
    /// The rate comes from the monotonic clock, which nobody sets, and the origin from the wall's.
    pub(super) fn new(clock: &ClockInfo) -> Self {
        let ClockInfo { first, last, .. } = clock;
        let ns = last.monotonic_ns.saturating_sub(first.monotonic_ns);
        let ticks = last.tick.saturating_sub(first.tick).max(1);
        let ns_per_tick = ns as f64 / ticks as f64;
        Self(Conversion { tick: first.tick, wall_ns: first.wall_ns, ns_per_tick })
    }

    /// The same with `offset_ns` added at `at_ns`, and `drift` more for each nanosecond after.
    pub(crate) fn corrected(self, at_ns: u64, offset_ns: f64, drift: f64) -> Self {
        let shift = offset_ns + drift * self.0.wall_ns.wrapping_sub(at_ns) as i64 as f64;
        let wall_ns = self.0.wall_ns.saturating_add_signed(shift.round() as i64);
        Self(Conversion { wall_ns, ns_per_tick: self.0.ns_per_tick * (1.0 + drift), ..self.0 })
    }

    /// How many ticks take so many nanoseconds.
    pub(crate) fn ticks(self, ns: u64) -> u64 {
        (ns as f64 / self.0.ns_per_tick).round() as u64
    }

    /// How long so many ticks take.
    pub fn seconds(self, ticks: u64) -> f64 {
        self.duration_ns(ticks) as f64 / 1e9
    }

    /// How long so many ticks take, rounded down.
    #[inline]
    pub fn duration_ns(self, ticks: u64) -> u64 {
        (ticks as f64 * self.0.ns_per_tick) as u64
    }

    /// The opposite of [`Self::wall_ns`], rounded up, so that no slice starts before its excerpt.
    pub fn tick(self, wall_ns: u64) -> u64 {
        let since = (i128::from(wall_ns) - i128::from(self.0.wall_ns)) as f64;
        let near = self.0.tick.saturating_add_signed((since / self.0.ns_per_tick) as i64);
        near.saturating_add(u64::from(self.wall_ns(near) < wall_ns))
    }

    /// The time of a tick.
    #[inline]
    pub fn wall_ns(self, tick: u64) -> u64 {
        let since = tick.wrapping_sub(self.0.tick) as i64;
        self.0.wall_ns.saturating_add_signed((since as f64 * self.0.ns_per_tick) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_times_tick_is_not_earlier_and_less_than_a_tick_later() {
        let mut random = fastrand::Rng::with_seed(1);
        for ns_per_tick in [1.0 / 2.6, 1.0, 1000.0 / 24.0] {
            let timebase = Timebase(Conversion { tick: 1 << 50, wall_ns: 1 << 60, ns_per_tick });
            for _ in 0..1000 {
                let ns = timebase.0.wall_ns.wrapping_add_signed(random.i64(-1 << 40..1 << 40));
                let back = timebase.wall_ns(timebase.tick(ns));
                assert!((ns..=ns + ns_per_tick.ceil() as u64).contains(&back), "{ns} {back}");
            }
        }
    }
}
