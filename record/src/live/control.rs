//! The page through which processes wake their collector and wait for it.
//!
//! Whoever needs the rings drained (a thread whose ring is full, a process about to exit) takes
//! a ticket from `doorbell`. The collector reads `doorbell` before each pass over the rings and copies
//! it to `served` afterwards, so a served ticket means that all earlier records have been read.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

/// How far the collector has got. It only moves forward.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The program is running.
    Recording,
    /// The launched process is exiting.
    Exiting,
    /// The rings are read no more, and the outputs are being written.
    Closed,
    /// The outputs are safe.
    Finished,
}

/// The page that a collector shares with all of its processes.
#[repr(C)]
pub struct ControlBlock {
    doorbell: AtomicU32,
    served: AtomicU32,
    phase: AtomicU32,
    /// Changes while the collector gets work done, so that waiters can tell slow from stuck.
    progress: AtomicU32,
    /// Calls by threads that could get no rings.
    unrecorded: AtomicU64,
    /// Not 0 while the collector has paused all its processes.
    pub is_outside_window: AtomicU32,
}

impl ControlBlock {
    /// Wakes the collector, and returns a ticket.
    pub fn ring_doorbell(&self) -> u32 {
        let ticket = self.doorbell.fetch_add(1, AcqRel).wrapping_add(1);
        wake(&self.doorbell);
        ticket
    }

    /// Sleeps while `ticket` is the latest one, and returns the latest.
    pub fn await_doorbell(&self, ticket: u32, timeout: Duration) -> u32 {
        wait(&self.doorbell, ticket, timeout);
        self.doorbell.load(Acquire)
    }

    /// Tells waiters that the rings have been drained since `ticket` was given.
    pub fn serve(&self, ticket: u32) {
        self.served.store(ticket, Release);
        wake(&self.served);
    }

    /// Sleeps a while unless `ticket` is served, and tells whether it is.
    pub fn await_served(&self, ticket: u32, timeout: Duration) -> bool {
        let covers = |served: u32| served.wrapping_sub(ticket) as i32 >= 0;
        let served = self.served.load(Acquire);
        covers(served) || {
            wait(&self.served, served, timeout);
            covers(self.served.load(Acquire))
        }
    }

    /// The present phase.
    pub fn phase(&self) -> Phase {
        match self.phase.load(Acquire) {
            1 => Phase::Exiting,
            2 => Phase::Closed,
            3 => Phase::Finished,
            _ => Phase::Recording,
        }
    }

    /// Moves on to `phase`, never back.
    pub fn enter(&self, phase: Phase) {
        self.phase.fetch_max(phase as u32, AcqRel);
        wake(&self.phase);
        wake(&self.served);
    }

    /// Sleeps a while unless the collector has finished, and tells whether it has.
    pub fn await_finished(&self, timeout: Duration) -> bool {
        let phase = self.phase.load(Acquire);
        if phase != Phase::Finished as u32 {
            wait(&self.phase, phase, timeout);
        }
        self.phase() == Phase::Finished
    }

    /// A number that changes while the collector gets work done.
    pub fn progress(&self) -> u32 {
        self.progress.load(Relaxed)
    }

    /// Changes [`Self::progress`].
    pub fn note_progress(&self) {
        self.progress.fetch_add(1, Relaxed);
    }

    /// How many calls were made by threads that could get no rings.
    pub fn unrecorded(&self) -> u64 {
        self.unrecorded.load(Relaxed)
    }

    /// Counts such a call.
    pub fn count_unrecorded(&self) {
        self.unrecorded.fetch_add(1, Relaxed);
    }
}

/// Callers check again whatever ended the wait: a change, a signal or the timeout.
fn wait(word: &AtomicU32, unchanged: u32, timeout: Duration) {
    let timeout = Timespec::try_from(timeout).ok();
    let _ = futex::wait(word, Flags::empty(), unchanged, timeout.as_ref());
}

fn wake(word: &AtomicU32) {
    let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}
