//! The time that the collector takes from its rank.

use rexec_record::clock::{Clock, monotonic_ns, read_ns};
use rexec_record::stored::schema::Overhead;
use rustix::thread::{Pid, sched_getaffinity};
use rustix::time::ClockId;

pub struct Meter {
    clock: Clock,
    /// How many CPUs the rank has, if the collector has just the same.
    shared_cpus: Option<u32>,
}

/// A time in which the collector has the rank's only CPU.
pub struct Stall {
    clock: Clock,
    tick: u64,
    wall_ns: u64,
    cpu_ns: u64,
}

impl Meter {
    pub fn new(clock: Clock) -> Self {
        Self { clock, shared_cpus: None }
    }

    /// The process `pid` may have been moved since the last time.
    pub fn compare_cpus(&mut self, pid: u32) {
        let both = [None, Pid::from_raw(pid as i32)].map(sched_getaffinity);
        if let [Ok(own), Ok(theirs)] = both {
            self.shared_cpus = (own == theirs).then(|| own.count());
        }
    }

    /// `None` if the collector or the rank has another CPU to go to.
    pub fn begin_stall(&self) -> Option<Stall> {
        let (clock, cpu_ns) = (self.clock, || read_ns(ClockId::ThreadCPUTime));
        (self.shared_cpus == Some(1)).then(|| Stall {
            clock,
            tick: clock.now(),
            wall_ns: monotonic_ns(),
            cpu_ns: cpu_ns(),
        })
    }

    pub fn overhead(&self, clock_read_ns: f64) -> Overhead {
        let collector_ns = read_ns(ClockId::ProcessCPUTime);
        Overhead { collector_ns, shared_cpus: self.shared_cpus.unwrap_or(0), clock_read_ns }
    }
}

impl Stall {
    /// The time now, and for how many ticks the collector has run since the beginning.
    pub fn end(self) -> (u64, u64) {
        let used_ns = read_ns(ClockId::ThreadCPUTime).saturating_sub(self.cpu_ns);
        let (now, passed_ns) = (self.clock.now(), monotonic_ns().saturating_sub(self.wall_ns));
        let share = (used_ns as f64 / passed_ns.max(1) as f64).min(1.0);
        (now, (now.saturating_sub(self.tick) as f64 * share) as u64)
    }
}
