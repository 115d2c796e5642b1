//! The time that the collector takes from a rank which is bound to the same single CPU.

use rexec_record::clock::{Clock, monotonic_ns};
use rustix::thread::{Pid, sched_getaffinity};
use rustix::time::{ClockId, clock_gettime};

pub struct Intrusion {
    clock: Clock,
    tick: u64,
    wall_ns: u64,
    cpu_ns: u64,
}

fn cpu_ns() -> u64 {
    let used = clock_gettime(ClockId::ThreadCPUTime);
    used.tv_sec as u64 * 1_000_000_000 + used.tv_nsec as u64
}

impl Intrusion {
    /// `None` if the collector or the process `pid` has another CPU to go to.
    pub fn begin(pid: u32, clock: Clock) -> Option<Self> {
        let own = sched_getaffinity(None).ok().filter(|cpus| cpus.count() == 1)?;
        let shares = sched_getaffinity(Pid::from_raw(pid as i32)).ok()? == own;
        shares.then(|| Self { clock, tick: clock.now(), wall_ns: monotonic_ns(), cpu_ns: cpu_ns() })
    }

    /// The time now, and for how many ticks the collector has run since the beginning.
    pub fn end(self) -> (u64, u64) {
        let used_ns = cpu_ns().saturating_sub(self.cpu_ns);
        let (now, passed_ns) = (self.clock.now(), monotonic_ns().saturating_sub(self.wall_ns));
        let share = (used_ns as f64 / passed_ns.max(1) as f64).min(1.0);
        (now, (now.saturating_sub(self.tick) as f64 * share) as u64)
    }
}
