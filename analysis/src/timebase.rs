//! Ticks as nanoseconds.

use rexec_record::stored::schema::{ClockInfo, Conversion};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timebase {
    tick: u64,
    wall_ns: u64,
    ns_per_tick: f64,
}

impl From<Conversion> for Timebase {
    fn from(Conversion { tick, wall_ns, ns_per_tick }: Conversion) -> Self {
        Self { tick, wall_ns, ns_per_tick }
    }
}

impl From<Timebase> for Conversion {
    fn from(Timebase { tick, wall_ns, ns_per_tick }: Timebase) -> Self {
        Self { tick, wall_ns, ns_per_tick }
    }
}

impl Timebase {
    /// The rate comes from the monotonic clock, which nobody sets, and the origin from the wall's.
    pub fn new(clock: &ClockInfo) -> Self {
        let ClockInfo { first, last, .. } = clock;
        let ns = last.monotonic_ns.saturating_sub(first.monotonic_ns);
        let ticks = last.tick.saturating_sub(first.tick).max(1);
        Self { tick: first.tick, wall_ns: first.wall_ns, ns_per_tick: ns as f64 / ticks as f64 }
    }

    /// The same with `offset_ns` added at `at_ns`, and `drift` more for each nanosecond after.
    pub fn corrected(self, at_ns: u64, offset_ns: f64, drift: f64) -> Self {
        let shift = offset_ns + drift * self.wall_ns.wrapping_sub(at_ns) as i64 as f64;
        let wall_ns = self.wall_ns.saturating_add_signed(shift.round() as i64);
        Self { wall_ns, ns_per_tick: self.ns_per_tick * (1.0 + drift), ..self }
    }

    pub fn duration_ns(self, ticks: u64) -> u64 {
        (ticks as f64 * self.ns_per_tick) as u64
    }

    /// The opposite of [`Self::wall_ns`], rounded up, so that no slice starts before its excerpt.
    pub fn tick(self, wall_ns: u64) -> u64 {
        let since = (i128::from(wall_ns) - i128::from(self.wall_ns)) as f64;
        let near = self.tick.saturating_add_signed((since / self.ns_per_tick) as i64);
        near.saturating_add(u64::from(self.wall_ns(near) < wall_ns))
    }

    /// Nanoseconds since the epoch.
    #[inline]
    pub fn wall_ns(self, tick: u64) -> u64 {
        let since = tick.wrapping_sub(self.tick) as i64;
        self.wall_ns.saturating_add_signed((since as f64 * self.ns_per_tick) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_times_tick_is_not_earlier_and_less_than_a_tick_later() {
        let mut random = fastrand::Rng::with_seed(1);
        for ns_per_tick in [1.0 / 2.6, 1.0, 1000.0 / 24.0] {
            let timebase = Timebase { tick: 1 << 50, wall_ns: 1 << 60, ns_per_tick };
            for _ in 0..1000 {
                let ns = timebase.wall_ns.wrapping_add_signed(random.i64(-1 << 40..1 << 40));
                let back = timebase.wall_ns(timebase.tick(ns));
                assert!((ns..=ns + ns_per_tick.ceil() as u64).contains(&back), "{ns} {back}");
            }
        }
    }
}
