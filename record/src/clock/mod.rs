//! The clock that stamps events. Its ticks become nanoseconds only in analysis.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;

use rustix::time::{ClockId, clock_gettime};

use crate::stored::schema::Anchor;

/// What stamps events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The CPU's own counter, which costs less than half as much to read.
    Counter,
    /// `CLOCK_MONOTONIC`, in nanoseconds.
    Monotonic,
}

impl Clock {
    /// Names what the kernel keeps time by.
    pub const SOURCE_FILE: &str =
        "/sys/devices/system/clocksource/clocksource0/current_clocksource";

    /// The kernel keeps time by the counter only after finding it steady and equal on all cores.
    pub fn best() -> Self {
        match std::fs::read_to_string(Self::SOURCE_FILE) {
            Ok(name) if name.trim() == arch::CLOCK_SOURCE => Self::Counter,
            _ => Self::Monotonic,
        }
    }

    /// The present tick.
    #[inline(always)]
    pub fn now(self) -> u64 {
        match self {
            Self::Counter => arch::read_counter(),
            Self::Monotonic => monotonic_ns(),
        }
    }

    /// Never earlier than the stamp of what another thread has just handed over.
    #[inline(always)]
    pub fn now_in_order(self) -> u64 {
        arch::fence();
        self.now()
    }

    /// Roughly, for thresholds.
    pub fn ticks_in(self, ns: u64) -> u64 {
        match self {
            Self::Counter => ns * arch::nominal_megahertz() / 1000,
            Self::Monotonic => ns,
        }
    }

    /// What one reading costs, in ticks. It is the best of a few tries: one may be interrupted.
    pub fn cost(self) -> f64 {
        const READINGS: u32 = 128;
        let try_once = |_| {
            let start = self.now();
            (0..READINGS).fold(start, |latest, _| latest.max(self.now())) - start
        };
        (0..4).map(try_once).min().unwrap_or(0) as f64 / f64::from(READINGS)
    }

    /// Ties this clock to the system's, by the tightest of a few tries: one may be interrupted.
    pub fn anchor(self) -> Anchor {
        let try_once = |_| {
            let before = self.now();
            let (monotonic_ns, wall_ns) = (monotonic_ns(), read_ns(ClockId::Realtime));
            let width = self.now().saturating_sub(before);
            (width, Anchor { tick: before + width / 2, monotonic_ns, wall_ns })
        };
        (0..5).map(try_once).min_by_key(|(width, _)| *width).unwrap_or_default().1
    }
}

/// Reads `CLOCK_MONOTONIC`.
#[inline(never)]
pub fn monotonic_ns() -> u64 {
    read_ns(ClockId::Monotonic)
}

/// Reads one of the system's clocks.
pub fn read_ns(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
