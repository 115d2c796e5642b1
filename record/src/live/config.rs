//! What a collector asks its processes to record.

use crate::counters::Counter;
use crate::sources::Sources;

/// How many counters can be read with each call.
pub const MAX_METRICS: usize = 8;

/// What makes a thread take a sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// perf's clock for user time, and a CPU-time timer for system time or where perf is denied.
    CpuTime,
    /// The thread's CPU-time timer, which fires only on the kernel's tick.
    CpuTimer,
    /// A timer of elapsed time.
    WallTimer,
    /// The overflow of a perf event.
    Perf(Counter),
}

/// What a collector asks its processes to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecorderConfig {
    /// Those that are on.
    pub sources: Sources,
    /// For sampling.
    pub trigger: Trigger,
    /// In nanoseconds or, for a counter that is no clock, in events.
    pub period: u32,
    /// Otherwise allocations are sampled.
    pub every_allocation: bool,
    /// Stacks show Python's frames in place of the interpreter's.
    pub python_frames: bool,
    /// Those in use come first.
    pub metrics: [Option<Counter>; MAX_METRICS],
}

impl RecorderConfig {
    pub(super) fn pack(self) -> [u32; 6] {
        let trigger = match self.trigger {
            Trigger::CpuTimer => 0,
            Trigger::WallTimer => 1,
            Trigger::CpuTime => 2,
            Trigger::Perf(counter) => 3 + u32::from(counter.number()),
        };
        let metrics = self.metrics.map(|metric| metric.map_or(u8::MAX, Counter::number));
        let metrics = u64::from_le_bytes(metrics);
        let (low, high) = (metrics as u32, (metrics >> 32) as u32);
        let flags = u32::from(self.every_allocation) | u32::from(self.python_frames) << 1;
        [self.sources.0, trigger, self.period, flags, low, high]
    }

    pub(super) fn unpack([sources, trigger, period, flags, low, high]: [u32; 6]) -> Self {
        let trigger = match trigger {
            0 => Trigger::CpuTimer,
            1 => Trigger::WallTimer,
            2 => Trigger::CpuTime,
            _ => Counter::numbered((trigger as u8).wrapping_sub(3))
                .map_or(Trigger::CpuTimer, Trigger::Perf),
        };
        let metrics = (u64::from(high) << 32 | u64::from(low)).to_le_bytes().map(Counter::numbered);
        let (every_allocation, python_frames) = (flags & 1 != 0, flags & 2 != 0);
        Self {
            sources: Sources(sources),
            trigger,
            period,
            every_allocation,
            python_frames,
            metrics,
        }
    }
}
