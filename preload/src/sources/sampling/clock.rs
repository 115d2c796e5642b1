//! When a thread is sampled, and how much time each sample stands for.
//!
//! A CPU-time timer expires only on the kernel's tick, so it locks on to a loop that follows the
//! clock, and misses short threads. A perf event has neither fault, but must not signal in the
//! kernel, where it would cut system calls short. So by default the event samples user code. The
//! periods that it skips are system time, and go to the next tick that finds the thread in the
//! kernel.

use std::cell::Cell;

use rexec_record::clock::{monotonic_ns, read_ns};
use rexec_record::counters::Counter;
use rexec_record::live::{RecorderConfig, Trigger};
use rexec_record::stored::schema::Degradation;
use rustix::process::{Resource, getpid, getrlimit};
use rustix::thread::gettid;
use rustix::time::ClockId;

use super::alarm::{Alarm, user_and_system_ticks};
use crate::recorder::{own_work, reserved_signal};
use crate::sys::{arch, probe, without_signals};

/// The kernel looks at CPU-time timers once a tick, which is usually this long.
const TICK_NS: u64 = 4_000_000;
/// perf's period is this share of the one that was asked for. With it, 300 samples cover a loop of
/// any round length from 0.1 to 20 ms to within 2%.
const PERIOD_SKEW: f64 = 0.970_329_3;
/// Once this many periods of system time are owed, they go to a tick that may have been in user
/// code.
const MAX_UNPLACED: i64 = 4;
/// Once this many are owed, they are recorded without a stack: no tick falls where they were spent.
const MAX_OWED: i64 = 32;
/// The signals of one event may fill the user's signal queue up to its size divided by this.
const QUEUE_SHARES: u64 = 64;
const MAX_SIGNALS: u64 = 4096;

#[derive(Clone, Copy)]
pub enum Expiry {
    Timer {
        periods: u64,
    },
    /// The event has stopped, and another is due.
    LastOverflow,
    Overflow,
}

#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub periods: u64,
    pub ns: u64,
    /// They were spent in the kernel.
    pub is_system: bool,
}

/// A thread's timer and perf event, and the time that they have not yet accounted for.
pub struct SampleClock {
    timer: Cell<Alarm>,
    event: Cell<Alarm>,
    /// A forked child has a copy of all this, but not the alarms.
    tid: Cell<i32>,
    /// The event is to be opened when the timer first expires.
    is_deferred: Cell<bool>,
    /// The thread's CPU time at the event's last overflow, whether that sent a signal or not.
    cpu_ns: Cell<u64>,
    /// Periods of system time that have no sample yet.
    owed: Cell<i32>,
    /// The time, less than a period, that is carried over to the next sample.
    spare_ns: Cell<u32>,
    /// The thread's user and system ticks when the timer last expired.
    ticks: Cell<[u32; 2]>,
}

/// Whether a period is a time, and not a number of events.
fn counts_time(config: &RecorderConfig) -> bool {
    !matches!(config.trigger, Trigger::Perf(counter) if !counter.is_time())
}

fn timer_period(config: &RecorderConfig) -> u64 {
    if counts_time(config) { config.period.into() } else { TICK_NS }
}

fn event_period(config: &RecorderConfig) -> u64 {
    if counts_time(config) {
        (f64::from(config.period) * PERIOD_SKEW) as u64
    } else {
        config.period.into()
    }
}

fn counter_of(config: &RecorderConfig) -> Counter {
    if let Trigger::Perf(counter) = config.trigger { counter } else { Counter::CPU_CLOCK }
}

/// From 1 to `spread`. A random first period gives a short thread its fair chance.
fn random_up_to(spread: u64) -> u64 {
    1 + (monotonic_ns().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24) % spread.max(1)
}

impl SampleClock {
    /// Sets the calling thread's alarms, unless it has them.
    pub fn start(&self, config: &RecorderConfig) {
        let tid = gettid();
        if self.tid.replace(tid.as_raw_pid()) == tid.as_raw_pid() {
            return;
        }
        reserved_signal::install();
        let (period, is_default) = (timer_period(config), config.trigger == Trigger::CpuTime);
        // A machine's first event takes up to 20 ms to open, which a short process should not pay.
        self.is_deferred.set(is_default && tid == getpid() && period >= TICK_NS);
        self.event.set(Alarm::None);
        self.cpu_ns.set(0);
        self.owed.set(0);
        self.spare_ns.set(random_up_to(period) as u32 - 1);
        self.ticks.take();
        if (is_default && !self.is_deferred.get()) || matches!(config.trigger, Trigger::Perf(_)) {
            self.open_event(config, counts_time(config));
        }
        let timer = |clock, spread| Alarm::timer(clock, random_up_to(spread), period);
        let timer = match (config.trigger, self.event.get()) {
            (Trigger::WallTimer, _) => timer(libc::CLOCK_MONOTONIC, period),
            (Trigger::Perf(_), Alarm::Perf(_)) => None,
            // The tick adds its own delay.
            _ => timer(libc::CLOCK_THREAD_CPUTIME_ID, period.saturating_sub(TICK_NS)),
        };
        self.timer.set(timer.unwrap_or(Alarm::None));
        if timer.is_none() && self.is_deferred.take() {
            self.open_event(config, true);
        }
    }

    fn open_event(&self, config: &RecorderConfig, is_first: bool) {
        let usual = event_period(config);
        // The signals of a thread that blocks them pile up, and a full queue makes the kernel send
        // SIGIO.
        let limit = getrlimit(Resource::Sigpending).current.unwrap_or(u64::MAX) / QUEUE_SHARES;
        let (period, signals) =
            if is_first { (random_up_to(usual), 1) } else { (usual, limit.min(MAX_SIGNALS)) };
        // An event may send its signal before it is stored.
        without_signals(|| {
            let open = || Alarm::perf(counter_of(config), period, signals as u16);
            let event = if limit > 0 { own_work(open) } else { None };
            self.event.replace(event.unwrap_or(Alarm::None)).stop();
            self.cpu_ns.set((read_ns(ClockId::ThreadCPUTime) + period).wrapping_sub(usual));
        });
    }

    pub fn degradation(&self, config: &RecorderConfig) -> Option<Degradation> {
        match (self.event.get(), self.timer.get(), config.trigger) {
            (Alarm::None, Alarm::None, _) => Some(Degradation::NotSampled),
            (Alarm::None, _, Trigger::Perf(_)) => Some(Degradation::SampledByTimer),
            (Alarm::None, _, Trigger::CpuTime | Trigger::CpuTimer) if !self.is_deferred.get() => {
                // The tick may be unable to give the rate that was asked for.
                match timer_period(config) {
                    ..TICK_NS => Some(Degradation::SampledByTimer),
                    _ => Some(Degradation::SampledOnTheTick),
                }
            }
            _ => None,
        }
    }

    pub fn has_event(&self) -> bool {
        matches!(self.event.get(), Alarm::Perf(_))
    }

    pub fn stop(&self) {
        if self.tid.replace(0) == gettid().as_raw_pid() {
            self.is_deferred.set(false);
            self.timer.replace(Alarm::None).stop();
            self.event.replace(Alarm::None).stop();
        }
    }

    /// Adds the overflows that have fallen in the kernel to what is owed, and returns that.
    fn count_skipped(&self, period: u64, has_overflowed: bool) -> i64 {
        let now = read_ns(ClockId::ThreadCPUTime);
        let passed = (now.wrapping_sub(self.cpu_ns.get()) as i64).max(0) as u64;
        let skipped = match has_overflowed {
            true => ((passed + period / 2) / period).saturating_sub(1),
            // An overflow that is just due may be about to send its signal.
            false => passed.saturating_sub(period / 8) / period,
        };
        self.cpu_ns
            .update(|last| if has_overflowed { now } else { last.wrapping_add(skipped * period) });
        i64::from(self.owed.get()) + skipped as i64
    }

    /// The periods of system time that a tick at the `instruction` stands for.
    fn weigh_tick(&self, period: u64, instruction: u64) -> u64 {
        let (owed, ticks) = (self.count_skipped(period, false), user_and_system_ticks());
        let before = self.ticks.replace(ticks);
        let [has_user, has_system] = [0, 1].map(|it| ticks[it] != before[it]);
        let follows_call =
            || probe::read(instruction.wrapping_sub(8)).is_some_and(arch::ends_in_system_call);
        let is_system = has_system && (!has_user || owed >= MAX_UNPLACED || follows_call());
        // Charging one period ahead keeps a short stay in the kernel from being put down to a later
        // one.
        let periods = if is_system && owed >= 0 { owed.max(1) } else { 0 };
        self.owed.set((owed - periods) as i32);
        periods as u64
    }

    /// The whole periods that this many of the event's come to. The rest is kept for the next
    /// sample.
    fn in_periods(&self, config: &RecorderConfig, overflows: u64) -> Weight {
        let ns = u64::from(self.spare_ns.get()) + overflows * event_period(config);
        let period = timer_period(config);
        self.spare_ns.set((ns % period) as u32);
        Weight { periods: ns / period, ns: ns - ns % period, is_system: false }
    }

    /// What a sample at the `instruction` stands for, and time that is to get no stack.
    pub fn weigh(&self, config: &RecorderConfig, expiry: Expiry, instruction: u64) -> [Weight; 2] {
        let (period, none) = (event_period(config), Weight::default());
        let weights = match (expiry, self.event.get()) {
            (Expiry::Timer { .. }, Alarm::Perf(_)) => {
                let weight = self.in_periods(config, self.weigh_tick(period, instruction));
                [Weight { is_system: true, ..weight }, none]
            }
            (Expiry::Timer { periods }, _) => {
                let ticks = user_and_system_ticks();
                let before = self.ticks.replace(ticks);
                let [user, system] = [0, 1].map(|it| ticks[it].wrapping_sub(before[it]));
                if self.is_deferred.take() {
                    self.open_event(config, true);
                }
                [
                    Weight {
                        periods,
                        ns: periods * timer_period(config),
                        is_system: system > user,
                    },
                    none,
                ]
            }
            _ if !counts_time(config) => {
                let now = read_ns(ClockId::ThreadCPUTime);
                [
                    Weight { periods: 1, ns: now.saturating_sub(self.cpu_ns.replace(now)), ..none },
                    none,
                ]
            }
            _ => {
                let is_default = config.trigger == Trigger::CpuTime;
                let owed = if is_default { self.count_skipped(period, true) } else { 0 };
                let lost = if owed >= MAX_OWED { owed } else { 0 };
                self.owed.set((owed - lost) as i32);
                [1, lost as u64].map(|overflows| self.in_periods(config, overflows))
            }
        };
        if let (Expiry::LastOverflow, Alarm::Perf(_)) = (expiry, self.event.get()) {
            self.open_event(config, false);
        }
        weights
    }
}
