//! Sampling: each thread has an alarm, and takes its own stack when that rings.

mod alarm;
pub mod signal;

use std::cell::Cell;

use rexec_record::clock::{monotonic_ns, read_ns};
use rexec_record::functions::Source;
use rexec_record::live::{Plan, Record, Trigger};
use rexec_record::stored::schema::Shortfall;
use rustix::thread::gettid;
use rustix::time::ClockId;

use self::alarm::Alarm;
pub use self::signal::{set_blocked, without_signals};
use crate::arch::{Registers, local};
use crate::hook::keeping_errno;
use crate::stacks::{Purpose, StackSender};
use crate::{process, thread};

/// The kernel looks at CPU-time timers once a tick, which is usually this long.
const TICK_NS: u64 = 4_000_000;

/// After a stack this deep, the next waits for so many times as long as that took. Otherwise the
/// handler could take all of the thread's time.
const DEEP: u32 = 256;
const REST_FACTOR: u64 = 50;

/// A thread's alarm. It starts as zeroes.
pub struct ThreadAlarm {
    alarm: Cell<Alarm>,
    /// A forked child has a copy of all this, but not the alarm.
    tid: Cell<i32>,
    cpu_ns: Cell<u64>,
}

/// A lane's part.
#[derive(Default)]
pub struct Sampler {
    stack: StackSender,
    /// The periods and nanoseconds of samples for which the ring had no room.
    unsent: Cell<(u64, u64)>,
    /// Until this time, samples repeat the last stack, of this depth.
    resting: Cell<(u64, u32)>,
}

impl Sampler {
    pub fn reset(&self) {
        self.stack.reset();
        self.resting.take();
    }

    /// For a stack that is no sample. Returns its depth.
    pub fn send_stack(
        &self,
        registers: &mut Registers,
        own_stack: std::ops::Range<u64>,
        write: impl Fn(Record),
    ) -> u32 {
        self.reset();
        let write = |record| {
            write(record);
            true
        };
        self.stack.send(registers, own_stack, Purpose::Crash, write).unwrap_or(0)
    }
}

/// Whether a period is a time, and not a number of events.
fn counts_time(plan: &Plan) -> bool {
    !matches!(plan.trigger, Trigger::Perf(counter) if !counter.is_time())
}

fn timer_period(plan: &Plan) -> u64 {
    if counts_time(plan) { plan.period.into() } else { TICK_NS }
}

/// Sets the calling thread's alarm, unless it has one.
pub fn start() -> Option<Shortfall> {
    let plan = process::plan().filter(|plan| plan.sources.contains(Source::Sampling))?;
    let (own, tid) = (&local().alarm, gettid().as_raw_pid());
    if own.tid.replace(tid) != tid {
        own.cpu_ns.set(0);
        own.alarm.set(keeping_errno(|| new_alarm(plan)).unwrap_or(Alarm::None));
    }
    match (own.alarm.get(), plan.trigger) {
        (Alarm::None, _) => Some(Shortfall::NotSampled),
        (Alarm::Timer(_), Trigger::Perf(_)) => Some(Shortfall::SampledByTimer),
        _ => None,
    }
}

fn new_alarm(plan: &Plan) -> Option<Alarm> {
    signal::install();
    let period = timer_period(plan);
    // A random first period gives a short thread its fair chance. The tick adds its own delay.
    let first = |spread: u64| 1 + monotonic_ns().wrapping_mul(0x9e37_79b9) % spread.max(1);
    let by_cpu_time = || {
        Alarm::timer(libc::CLOCK_THREAD_CPUTIME_ID, first(period.saturating_sub(TICK_NS)), period)
    };
    match plan.trigger {
        Trigger::CpuTimer => by_cpu_time(),
        Trigger::WallTimer => Alarm::timer(libc::CLOCK_MONOTONIC, first(period), period),
        Trigger::Perf(counter) => Alarm::perf(counter, plan.period.into()).or_else(by_cpu_time),
    }
}

pub fn stop() {
    let own = &local().alarm;
    if own.tid.replace(0) == gettid().as_raw_pid() {
        keeping_errno(|| own.alarm.replace(Alarm::None).stop());
    }
}

/// Runs in the signal handler.
fn take_sample(mut registers: Registers, periods: u64, by_timer: bool) {
    let (Some(plan), Some(lane)) = (process::plan(), thread::lane()) else { return };
    let ns = if by_timer || counts_time(plan) {
        periods * timer_period(plan)
    } else {
        let now = read_ns(ClockId::ThreadCPUTime);
        now.saturating_sub(local().alarm.cpu_ns.replace(now))
    };
    if !process::records(Source::Sampling) {
        return;
    }
    let (time, sampler) = (lane.clock.now(), &lane.sampler);
    let write = |record: Record| lane.try_write_in_signal(&record.encode(time));
    // Time is never dropped: it is sent later, without its stack.
    if let (periods @ 1.., ns) = sampler.unsent.get()
        && write(Record::Sample { depth: 0, periods, ns })
    {
        sampler.unsent.take();
    }
    let start = monotonic_ns();
    let depth = match sampler.resting.get() {
        (until, depth) if start < until => Some(depth),
        _ => sampler.stack.send(&mut registers, lane.own_stack(), Purpose::Sample, write).inspect(
            |&depth| {
                if depth > DEEP {
                    sampler.resting.set((start + REST_FACTOR * (monotonic_ns() - start), depth));
                }
            },
        ),
    };
    let within = || lane.untimed_call().is_none_or(|call| write(Record::Within { call }));
    if !depth.is_some_and(|depth| within() && write(Record::Sample { depth, periods, ns })) {
        sampler.unsent.update(|(earlier, earlier_ns)| (earlier + periods, earlier_ns + ns));
    }
    // A thread that makes no calls would otherwise never tell.
    lane.metrics.read(|record| _ = write(record));
}
