//! The time for which a thread is blocked, found with no signal.
//!
//! A *reading* is the thread's wall time, its CPU time and its count of voluntary switches. Between
//! two readings that differ in that count, the time off the CPU is blocked time. Hooks take readings
//! around calls that may block, but so seldom that dense, short calls pay for none. What blocks in
//! no hook goes to the next sample.
#![allow(unsafe_code)]

use std::cell::Cell;

use rexec_record::clock::{monotonic_ns, read_ns};
use rexec_record::live::{Record, RecorderConfig, Trigger};
use rexec_record::sources::Source;
use rexec_record::stored::schema::Blocker;
use rustix::time::ClockId;

use super::Sampler;
use crate::recorder::{ThreadState, is_in_own_work, own_work, process, thread};
use crate::sources::stacks::Purpose;
use crate::sys::{CoarseClock, Registers, alternate_stack, system_call, without_signals};

/// A call begins with a reading if the last is older. So readings cost under 0.3% of the time.
const MAX_READING_AGE_NS: u64 = 250_000;
/// A shorter call has hardly had the time to block.
const MIN_CALL_NS: u64 = 15_000;
/// Shorter stays add up, and the one that completes this much gets it all. That bounds the rate of
/// stack walks, and gives each stack its fair share.
const MIN_RECORDED_NS: u64 = 4_000_000;

#[derive(Clone, Copy, Default)]
struct Reading {
    /// Wall time less CPU time.
    off_cpu_ns: u64,
    switches: u32,
    major_faults: u32,
}

impl Reading {
    fn take() -> Self {
        // SAFETY: zeroes are a valid `rusage`, which the call only fills in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            let arguments = [libc::RUSAGE_THREAD as usize, &raw mut usage as usize, 0, 0];
            system_call(libc::SYS_getrusage, arguments);
            usage
        };
        // Reading the CPU time may make the kernel switch threads, so the wall clock comes first.
        let off_cpu_ns = monotonic_ns().wrapping_sub(read_ns(ClockId::ThreadCPUTime));
        Self { off_cpu_ns, switches: usage.ru_nvcsw as u32, major_faults: usage.ru_majflt as u32 }
    }
}

/// One thread's. A signal handler that interrupts its use can only spoil one amount.
#[derive(Default)]
pub struct BlockedClock {
    last: Cell<Reading>,
    /// In ticks: when that reading grows too old, its greatest age, and the least length of a call.
    /// All are 0 for a thread that is not watched.
    stale_at: Cell<u64>,
    max_age: Cell<u32>,
    min_call: Cell<u32>,
    coarse: Cell<Option<CoarseClock>>,
    /// Blocked time that no hook has claimed.
    unclaimed_ns: Cell<u64>,
    /// Short stays in hooks that are yet to be recorded.
    carried_ns: Cell<u32>,
    is_in_hook: Cell<bool>,
    has_paged: Cell<bool>,
}

impl BlockedClock {
    pub fn start(&self, thread: &ThreadState, config: Option<&RecorderConfig>) {
        // Samples by the wall clock see blocked threads themselves.
        let is_wanted = |it: &RecorderConfig| {
            it.sources.contains(Source::Sampling) && it.trigger != Trigger::WallTimer
        };
        let is_watched = config.is_some_and(is_wanted);
        let ticks = |ns| if is_watched { thread.clock.ticks_in(ns).max(1) as u32 } else { 0 };
        self.max_age.set(ticks(MAX_READING_AGE_NS));
        self.min_call.set(ticks(MIN_CALL_NS));
        self.coarse.set(is_watched.then(CoarseClock::find).flatten());
        self.carried_ns.set((monotonic_ns().wrapping_mul(7919) % MIN_RECORDED_NS) as u32);
        self.is_in_hook.set(false);
        is_watched.then(|| self.read(thread));
        self.unclaimed_ns.take();
        self.has_paged.take();
    }

    fn is_watched(&self) -> bool {
        self.max_age.get() != 0
    }

    /// Takes a reading, and returns the blocked time since the last.
    fn read(&self, thread: &ThreadState) -> u64 {
        let now = Reading::take();
        let before = self.last.replace(now);
        self.stale_at.set(thread.clock.now() + u64::from(self.max_age.get()));
        self.has_paged.update(|it| it || now.major_faults != before.major_faults);
        let ns = (now.off_cpu_ns.wrapping_sub(before.off_cpu_ns) as i64).max(0) as u64;
        if now.switches == before.switches { 0 } else { ns }
    }

    /// The same, for time that no hook has seen.
    #[inline(never)]
    fn read_unclaimed(&self, thread: &ThreadState) {
        let ns = self.read(thread);
        if !thread.has_waited.take() {
            self.unclaimed_ns.update(|it| it.saturating_add(ns));
        }
    }

    /// For a sample: the record of what has blocked in no hook, once that is enough.
    pub fn take_unclaimed(&self, thread: &ThreadState, depth: u32) -> Option<Record> {
        (self.is_watched() && !self.is_in_hook.get()).then(|| self.read_unclaimed(thread))?;
        let blocker = if self.has_paged.take() { Blocker::Paging } else { Blocker::Unknown };
        let ns = (self.unclaimed_ns.get() >= MIN_RECORDED_NS).then(|| self.unclaimed_ns.take())?;
        Some(Record::Blocked { depth, function: 0, blocker, ns })
    }

    /// How much to record for a stay of `ns`.
    fn weigh(&self, ns: u64) -> u64 {
        if ns >= MIN_RECORDED_NS {
            return ns;
        }
        let sum = u64::from(self.carried_ns.get()) + ns;
        self.carried_ns.set((sum % MIN_RECORDED_NS) as u32);
        sum - sum % MIN_RECORDED_NS
    }
}

fn clock(thread: &ThreadState) -> &BlockedClock {
    &thread.slots.get::<Sampler>().blocked
}

#[inline(always)]
fn watched_thread() -> Option<&'static ThreadState> {
    thread::existing().filter(|it| process::records(Source::Sampling) && clock(it).is_watched())
}

/// Makes a `call` that enters the kernel, and records for how long it has blocked. Only then is
/// `describe` asked for the real function's address, and for what it has waited for.
#[inline(always)]
pub fn watch<R>(call: impl FnOnce() -> R, describe: impl Fn() -> (usize, Blocker)) -> R {
    let Some(thread) = watched_thread() else { return call() };
    let (blocked, start) = (clock(thread), thread.clock.now());
    blocked.is_in_hook.set(true);
    if start >= blocked.stale_at.get() {
        blocked.read_unclaimed(thread);
    }
    let result = call();
    // A handler may have forked, or a user-level scheduler may have moved the call.
    if thread::is_current(thread) {
        if thread.clock.now().wrapping_sub(start) >= blocked.min_call.get().into() {
            record(thread, blocked.read(thread), &describe);
        }
        blocked.is_in_hook.set(false);
    }
    result
}

/// The same, for a call that mostly works on a buffer, and may take less time than reading the
/// clock does. A scheduler tick that falls in it gives it all blocked time that has no hook.
#[inline(always)]
pub fn watch_buffered<R>(call: impl FnOnce() -> R, describe: impl Fn() -> (usize, Blocker)) -> R {
    let Some(coarse) = thread::existing().and_then(|it| clock(it).coarse.get()) else {
        return call();
    };
    let before = coarse.reading();
    let result = call();
    if coarse.reading() != before {
        claim(&describe);
    }
    result
}

#[cold]
#[inline(never)]
fn claim(describe: &dyn Fn() -> (usize, Blocker)) {
    if let Some(thread) = watched_thread() {
        clock(thread).read_unclaimed(thread);
        record(thread, clock(thread).unclaimed_ns.take(), describe);
    }
}

#[inline(never)]
fn record(thread: &ThreadState, ns: u64, describe: &dyn Fn() -> (usize, Blocker)) {
    let (ns, time) = (clock(thread).weigh(ns), thread.clock.now());
    // A handler's alternate stack may have no room for a walk, and a `vfork` child is no thread.
    if ns == 0
        || is_in_own_work()
        || alternate_stack().ss_flags & libc::SS_ONSTACK != 0
        || process::attached().is_none()
    {
        return;
    }
    let mut registers = Registers::here();
    // A sample would use the same buffers.
    without_signals(|| {
        own_work(|| {
            let write = |record| thread.write_in_signal(time, record);
            // SAFETY: the registers are those of this function's frame.
            let from = unsafe { thread.cursor(&mut registers) };
            let depth = thread.slots.get::<Sampler>().stack.send(from, Purpose::Blocked, &write);
            let (function, blocker) = describe();
            let (depth, function) = (depth.unwrap_or(0), function as u64);
            write(Record::Blocked { depth, function, blocker, ns });
        });
    });
}
