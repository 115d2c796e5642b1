//! Waking the collector and waiting for it, never without a deadline.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rexec_record::clock::monotonic_ns;
use rexec_record::live::handshake::{CHECKPOINT_DELAY, PATIENCE, may_be_listening};
use rexec_record::live::{Hub, Phase};

const NAP: Duration = Duration::from_millis(200);

pub enum Failure {
    Stuck,
    Gone,
}

pub struct Link {
    pub hub: &'static Hub,
    pub address: &'static [u8],
    /// The collector's progress when it was last given up on. Nobody waits again until it moves.
    stuck_at: AtomicU64,
}

impl Link {
    pub fn new(hub: &'static Hub, address: &'static [u8]) -> Self {
        Self { hub, address, stuck_at: AtomicU64::new(u64::MAX) }
    }

    pub fn is_responsive(&self) -> bool {
        self.stuck_at.load(Relaxed) != self.hub.progress().into()
    }

    /// Waits until the collector has read all that has been published, and tells whether it has.
    pub fn drain(&self) -> bool {
        let is_open = || self.hub.phase() < Phase::Closed;
        if !is_open() || !self.is_responsive() {
            return false;
        }
        let ticket = self.hub.ring_bell();
        self.wait(|| self.hub.await_served(ticket, NAP) || !is_open()) && is_open()
    }

    /// Waits until a checkpoint of each rank has all that has happened so far.
    pub fn await_checkpoint(&self) {
        if self.drain() {
            std::thread::sleep(CHECKPOINT_DELAY);
        }
    }

    /// Ends the recording, and waits for the outputs.
    pub fn finish(&self) -> Result<(), Failure> {
        self.hub.enter(Phase::Exiting);
        self.hub.ring_bell();
        if self.is_responsive() {
            self.wait(|| self.hub.await_finished(NAP));
        }
        match self.may_be_alive() {
            _ if self.hub.phase() == Phase::Finished => Ok(()),
            true => Err(Failure::Stuck),
            false => Err(Failure::Gone),
        }
    }

    fn may_be_alive(&self) -> bool {
        crate::thread::own_work(|| may_be_listening(self.address))
    }

    /// Repeats `nap` until it returns true, or the collector is gone or stuck.
    fn wait(&self, nap: impl Fn() -> bool) -> bool {
        let (mut progress, mut idle) = (self.hub.progress(), Duration::ZERO);
        loop {
            let before = monotonic_ns();
            if nap() {
                return true;
            }
            if std::mem::replace(&mut progress, self.hub.progress()) != progress {
                idle = Duration::ZERO;
                continue;
            }
            // A nap far longer than asked for means that the whole job was suspended.
            idle += Duration::from_nanos(monotonic_ns() - before).min(NAP);
            if idle >= PATIENCE || (idle >= NAP && !self.may_be_alive()) {
                self.stuck_at.store(progress.into(), Relaxed);
                return false;
            }
        }
    }
}
