//! The connection to the collector: waking it and waiting for it, never without a deadline.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rexec_record::clock::monotonic_ns;
use rexec_record::live::handshake::{CHECKPOINT_DELAY, TIMEOUT, may_be_listening};
use rexec_record::live::{ControlBlock, Phase};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) enum Failure {
    Stuck,
    Gone,
}

pub struct Connection {
    pub control: &'static ControlBlock,
    pub address: &'static [u8],
    /// The collector's progress when it was last given up on. Nobody waits again until it moves.
    stuck_at: AtomicU64,
}

impl Connection {
    pub fn new(control: &'static ControlBlock, address: &'static [u8]) -> Self {
        Self { control, address, stuck_at: AtomicU64::new(u64::MAX) }
    }

    pub fn is_responsive(&self) -> bool {
        self.stuck_at.load(Relaxed) != self.control.progress().into()
    }

    /// Waits until the collector has read all that has been published, and returns whether it has.
    pub fn drain(&self) -> bool {
        let is_open = || self.control.phase() < Phase::Closed;
        if !is_open() || !self.is_responsive() {
            return false;
        }
        let ticket = self.control.ring_doorbell();
        self.wait(|| self.control.await_served(ticket, POLL_INTERVAL) || !is_open()) && is_open()
    }

    /// Waits until a checkpoint of each rank has all that has happened so far.
    pub fn await_checkpoint(&self) {
        if self.drain() {
            std::thread::sleep(CHECKPOINT_DELAY);
        }
    }

    /// Ends the recording, and waits for the outputs.
    pub(super) fn finish(&self) -> Result<(), Failure> {
        self.control.enter(Phase::Exiting);
        self.control.ring_doorbell();
        if self.is_responsive() {
            self.wait(|| self.control.await_finished(POLL_INTERVAL));
        }
        match self.may_be_alive() {
            _ if self.control.phase() == Phase::Finished => Ok(()),
            true => Err(Failure::Stuck),
            false => Err(Failure::Gone),
        }
    }

    fn may_be_alive(&self) -> bool {
        super::own_work::own_work(|| may_be_listening(self.address))
    }

    /// Repeats `wait_once` until it returns true, or the collector is gone or stuck.
    fn wait(&self, wait_once: impl Fn() -> bool) -> bool {
        let (mut progress, mut idle) = (self.control.progress(), Duration::ZERO);
        loop {
            let before = monotonic_ns();
            if wait_once() {
                return true;
            }
            if std::mem::replace(&mut progress, self.control.progress()) != progress {
                idle = Duration::ZERO;
                continue;
            }
            // A wait far longer than was asked for means that the whole job was suspended.
            idle += Duration::from_nanos(monotonic_ns() - before).min(POLL_INTERVAL);
            if idle >= TIMEOUT || (idle >= POLL_INTERVAL && !self.may_be_alive()) {
                self.stuck_at.store(progress.into(), Relaxed);
                return false;
            }
        }
    }
}
