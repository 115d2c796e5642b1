//! Pausing and resuming all of a rank's processes, by a timer or by a command.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::config::Schedule;
use crate::handle::Handle;
use crate::pauses;

pub struct Switch {
    handle: Handle,
    duration: Option<Duration>,
    /// When the state changes by itself.
    deadline: Option<Instant>,
    /// As [`rexec_record::stored::schema::Checkpoint::pauses`] has them.
    pub ticks: Vec<u64>,
}

fn after(time: Option<Duration>) -> Option<Instant> {
    Instant::now().checked_add(time?)
}

impl Switch {
    pub fn new(Schedule { delay, duration }: Schedule, handle: Handle, first_tick: u64) -> Self {
        let mut switch = Self { handle, duration, deadline: None, ticks: Vec::new() };
        switch.set(!delay.is_zero(), first_tick);
        if switch.is_paused() {
            switch.deadline = after(Some(delay));
        }
        switch
    }

    pub fn is_paused(&self) -> bool {
        !self.ticks.len().is_multiple_of(2)
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()))
    }

    /// Whether to be paused from now on, if a command or the timer has just said.
    pub fn take_request(&self) -> Option<bool> {
        let by_timer = || self.time_left().is_zero().then(|| !self.is_paused());
        self.handle.take_pause_request().or_else(by_timer)
    }

    pub fn set(&mut self, is_paused: bool, tick: u64) {
        self.handle.control().is_outside_window.store(is_paused.into(), Relaxed);
        self.deadline = after(self.duration.filter(|_| !is_paused));
        pauses::note(&mut self.ticks, is_paused, tick);
    }
}
