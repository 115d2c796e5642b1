//! Sampling: each thread has a timer or a perf event, and takes its own stack at each signal.
#![allow(unsafe_code)]

mod alarm;
pub mod blocked;
mod calibration;
mod clock;
mod sleeps;

use std::cell::Cell;

use rexec_record::clock::monotonic_ns;
use rexec_record::live::Record;
use rexec_record::sources::Source;
use rexec_record::stored::schema::Degradation;

use self::blocked::BlockedClock;
use self::clock::{Expiry, SampleClock, Weight};
use crate::recorder::{Lifecycle, ThreadState, process, reserved_signal, thread};
use crate::sources::stacks::{Purpose, StackSender, Write};
use crate::sys::{Registers, keeping_errno};
use crate::unwind::Cursor;

/// After a stack this deep, the next walk waits for `REST_FACTOR` times as long as that one took.
/// Otherwise the handler could take all of the thread's time.
const DEEP: u32 = 256;
const REST_FACTOR: u64 = 50;
/// Every so many samples, the core's speed is measured.
const CALIBRATION_STRIDE: u32 = 3;

struct Sampler {
    stack: StackSender,
    /// The periods and nanoseconds of samples for which the ring had no room.
    unsent: Cell<(u64, u64)>,
    /// Until this time, samples repeat the last stack, of this depth.
    resting: Cell<(u64, u32)>,
    samples: Cell<u32>,
    blocked: BlockedClock,
}

source_state!(Sampler, Sampling);
// A forked child starts its clock before it has a state.
thread_local_block!(fn sample_clock() -> SampleClock, "rexec_sample_clock");

pub struct Sampling;

impl Lifecycle for Sampling {
    fn thread_reset(&self, thread: &ThreadState) {
        let sampler = thread.slots.get::<Sampler>();
        sampler.stack.reset();
        sampler.resting.take();
    }

    fn thread_start(&self, thread: &ThreadState) {
        thread.slots.get::<Sampler>().blocked.start(thread, process::config());
        if let Some(degradation) = start() {
            thread.degrade(degradation);
        }
    }

    fn thread_end(&self) {
        keeping_errno(|| sample_clock().stop());
    }

    /// The child attaches at its first sample, if no call comes sooner.
    fn forked(&self) {
        start();
    }

    unsafe fn alarm(&self, cause: &libc::siginfo_t, interrupted: &libc::ucontext_t) {
        let expiry = match cause.si_code {
            // SAFETY: a timer's `si_overrun` is where a sender's `si_uid` would be.
            libc::SI_TIMER => Expiry::Timer { periods: 1 + u64::from(unsafe { cause.si_uid() }) },
            reserved_signal::POLL_HUP => Expiry::LastOverflow,
            _ => Expiry::Overflow,
        };
        // SAFETY: as the caller promises.
        unsafe { take_sample(Registers::interrupted(interrupted), expiry) };
    }

    fn detach(&self) {
        self.thread_end();
    }
}

/// Whether the calling thread is sampled by a perf event.
pub fn has_perf_event() -> bool {
    sample_clock().has_event()
}

/// Sends a stack that is no sample, with the sampler's buffers. Returns its depth.
pub fn send_stack(thread: &ThreadState, from: Cursor, write: Write) -> u32 {
    Sampling.thread_reset(thread);
    thread.slots.get::<Sampler>().stack.send(from, Purpose::Crash, write).unwrap_or(0)
}

/// Sets the calling thread's alarms, unless it has them.
fn start() -> Option<Degradation> {
    let config = process::config().filter(|config| config.sources.contains(Source::Sampling))?;
    sample_clock().start(config);
    sample_clock().degradation(config)
}

/// # Safety
/// `registers` are those that the running signal handler has interrupted.
unsafe fn take_sample(mut registers: Registers, expiry: Expiry) {
    let (Some(config), Some(thread)) = (process::config(), thread::current()) else { return };
    let (clock, instruction) = (sample_clock(), registers.instruction());
    let (known, [Weight { periods, ns, is_system }, unplaced]) =
        (clock.degradation(config), clock.weigh(config, expiry, instruction));
    if let Some(degradation) = clock.degradation(config).filter(|it| known != Some(*it)) {
        thread.write_in_signal(thread.clock.now(), Record::Degraded { degradation });
    }
    if !process::records(Source::Sampling) {
        return;
    }
    let sampler = thread.slots.get::<Sampler>();
    sampler.unsent.update(|(periods, ns)| (periods + unplaced.periods, ns + unplaced.ns));
    if periods == 0 {
        return;
    }
    let time = thread.clock.now();
    let write = |record| thread.write_in_signal(time, record);
    // Time is never dropped: it is sent later, without its stack.
    if let (periods @ 1.., ns) = sampler.unsent.get()
        && write(Record::Sample { depth: 0, periods, ns })
    {
        sampler.unsent.take();
    }
    let (start, (resting_until, last_depth)) = (monotonic_ns(), sampler.resting.get());
    let mut depth = Some(last_depth);
    if start >= resting_until {
        // SAFETY: as the caller promises.
        depth =
            sampler.stack.send(unsafe { thread.cursor(&mut registers) }, Purpose::Sample, &write);
        if let Some(depth) = depth.filter(|depth| *depth > DEEP) {
            sampler.resting.set((start + REST_FACTOR * (monotonic_ns() - start), depth));
        }
    }
    let within = || thread.untimed_call().is_none_or(|call| write(Record::Within { call }));
    if let Some(record) = sampler.blocked.take_unclaimed(thread, depth.unwrap_or(0)) {
        write(record);
    }
    let in_kernel = || !is_system || write(Record::InKernel {});
    if !depth.is_some_and(|depth| {
        within() && in_kernel() && write(Record::Sample { depth, periods, ns })
    }) {
        sampler.unsent.update(|(earlier, earlier_ns)| (earlier + periods, earlier_ns + ns));
    }
    if sampler.samples.replace((sampler.samples.get() + 1) % CALIBRATION_STRIDE) == 0 {
        write(Record::Calibrated { ticks: calibration::ticks(thread.clock) });
    }
    // A thread that makes no calls would otherwise never have its metrics read.
    thread.metrics.read(|record| _ = write(record));
}
