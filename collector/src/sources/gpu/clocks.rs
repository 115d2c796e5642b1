//! Devices' nanoseconds as the host's ticks.

use std::ops::Range;

use rexec_record::stored::schema::Platform;
use rustc_hash::FxHashMap;

/// One instant on both clocks.
#[derive(Clone, Copy)]
struct ClockPair {
    tick: u64,
    ns: u64,
}

impl ClockPair {
    fn tick(self, ns: u64, ticks_per_ns: f64) -> u64 {
        let since = ns.wrapping_sub(self.ns) as i64;
        self.tick.saturating_add_signed((since as f64 * ticks_per_ns) as i64)
    }
}

#[derive(Default)]
pub struct Clocks {
    /// CUPTI and ROCTracer have one clock for all devices, which the host can read.
    by_platform: FxHashMap<Platform, ClockPair>,
    by_opencl_device: FxHashMap<u16, ClockPair>,
}

impl Clocks {
    pub fn read(&mut self, platform: Platform, tick: u64, ns: u64) {
        self.by_platform.insert(platform, ClockPair { tick, ns });
    }

    pub fn tick(&self, platform: Platform, ns: u64, ticks_per_ns: f64) -> Option<u64> {
        Some(self.by_platform.get(&platform)?.tick(ns, ticks_per_ns))
    }

    /// The start of an OpenCL command that was queued, and had ended, within `bounds`. The
    /// device's clock is moved just as far as that needs, and so follows any drift.
    pub fn fit(&mut self, device: u16, bounds: Range<u64>, times: [u64; 3], rate: f64) -> u64 {
        let [queued, start, end] = times;
        // Some drivers do not tell when a command was queued.
        let queued = if (1..start).contains(&queued) { queued } else { start };
        let earliest = ClockPair { tick: bounds.start, ns: queued };
        let tie = self.by_opencl_device.entry(device).or_insert(earliest);
        if tie.tick(end, rate) > bounds.end {
            *tie = ClockPair { tick: bounds.end, ns: end };
        }
        if tie.tick(queued, rate) < bounds.start {
            *tie = earliest;
        }
        tie.tick(start, rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drifting_device_stays_between_launch_and_callback() {
        for drift in [-1e-4, 0.0, 1e-4] {
            let (mut clocks, mut random) = (Clocks::default(), fastrand::Rng::with_seed(1));
            let on_device = |tick: u64| 77_000_000 + (tick as f64 / 2.0 * (1.0 + drift)) as u64;
            for launch in (1..2000).map(|index| index * 2_000_000) {
                let queued = launch + random.u64(..500);
                let (start, end) = (queued + 20_000, queued + 120_000);
                let bounds = launch..end + random.u64(100..5000);
                let tick = clocks.fit(0, bounds, [queued, start, end].map(on_device), 2.0);
                assert!(tick.abs_diff(start) <= 5000, "{tick} for {start}");
            }
        }
    }
}
