//! Sampling: each thread has an alarm, and takes its own stack when that rings.

mod alarm;
mod clock;
pub mod signal;

use std::cell::Cell;

use rexec_record::clock::monotonic_ns;
use rexec_record::live::Record;
use rexec_record::sources::Source;
use rexec_record::stored::schema::Degradation;

pub use self::clock::SampleClock;
use self::clock::{Ring, Weight};
pub use self::signal::{set_blocked, without_signals};
use crate::arch::{Registers, local};
use crate::hook::keeping_errno;
use crate::stacks::{Purpose, StackSender};
use crate::{process, thread};

/// After a stack this deep, the next waits for so many times as long as that took. Otherwise the
/// handler could take all of the thread's time.
const DEEP: u32 = 256;
const REST_FACTOR: u64 = 50;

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

/// Sets the calling thread's alarms, unless it has them.
pub fn start() -> Option<Degradation> {
    let plan = process::plan().filter(|plan| plan.sources.contains(Source::Sampling))?;
    keeping_errno(|| local().sample_clock.start(plan));
    local().sample_clock.degradation(plan)
}

pub fn stop() {
    keeping_errno(|| local().sample_clock.stop());
}

/// Runs in the signal handler.
fn take_sample(mut registers: Registers, ring: Ring) {
    let (Some(plan), Some(lane)) = (process::plan(), thread::lane()) else { return };
    let (clock, instruction) = (&local().sample_clock, registers.0[Registers::INSTRUCTION]);
    let (known, [Weight { periods, ns }, unplaced]) =
        (clock.degradation(plan), clock.weigh(plan, ring, instruction));
    if let Some(degradation) = clock.degradation(plan).filter(|it| known != Some(*it)) {
        lane.try_write_in_signal(&Record::Degraded { degradation }.encode(lane.clock.now()));
    }
    if !process::records(Source::Sampling) {
        return;
    }
    lane.sampler.unsent.update(|(periods, ns)| (periods + unplaced.periods, ns + unplaced.ns));
    if periods == 0 {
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
