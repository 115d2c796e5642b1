//! A way for other threads to reach the collector, and the programs that wait for it.

use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use rexec_record::live::{ControlBlock, Mapping, Phase};

use crate::procfs::Identity;

#[derive(Clone)]
pub struct Handle {
    control: Arc<Mapping>,
    checkpoint_wanted: Arc<AtomicBool>,
    pause_wanted: Arc<Mutex<Option<bool>>>,
    job_size: Arc<AtomicU32>,
    launched_status: Arc<OnceLock<(Identity, ExitStatus)>>,
}

impl Handle {
    pub(crate) fn new(control: Mapping) -> Self {
        Self {
            control: Arc::new(control),
            checkpoint_wanted: Arc::default(),
            pause_wanted: Arc::default(),
            job_size: Arc::default(),
            launched_status: Arc::default(),
        }
    }

    pub(crate) fn control(&self) -> &ControlBlock {
        ControlBlock::at(self.control.words())
    }

    pub(crate) fn set_launched_status(&self, process: Identity, status: ExitStatus) {
        let _ = self.launched_status.set((process, status));
    }

    pub(crate) fn status_of(&self, process: Identity) -> Option<ExitStatus> {
        self.launched_status.get().filter(|(it, _)| *it == process).map(|&(_, status)| status)
    }

    pub(crate) fn take_checkpoint_request(&self) -> bool {
        self.checkpoint_wanted.swap(false, Relaxed)
    }

    pub(crate) fn take_pause_request(&self) -> Option<bool> {
        self.pause_wanted.lock().ok()?.take()
    }

    pub(crate) fn set_job_size(&self, ranks: u32) {
        self.job_size.store(ranks, Relaxed);
    }

    /// The number of ranks, as far as it is known by now.
    pub fn job_size(&self) -> u32 {
        self.job_size.load(Relaxed)
    }

    pub fn checkpoint_now(&self) {
        self.checkpoint_wanted.store(true, Relaxed);
        self.control().ring_doorbell();
    }

    /// Pauses or resumes all processes, and returns once that is done or they have ended.
    pub fn set_paused(&self, is_paused: bool) {
        if let Ok(mut wanted) = self.pause_wanted.lock() {
            *wanted = Some(is_paused);
        }
        let (control, nap) = (self.control(), Duration::from_secs(1));
        let ticket = control.ring_doorbell();
        while control.phase() == Phase::Recording && !control.await_served(ticket, nap) {}
    }

    /// Keeps the exiting program waiting.
    pub fn note_progress(&self) {
        self.control().note_progress();
    }

    /// Lets the program exit.
    pub fn finish(&self) {
        self.control().enter(Phase::Finished);
    }
}
