//! Finding a run's recording, and adding what holds for the whole job.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rexec_analysis::recording::find::{self, DATA_FOLDER, LATEST};
use rexec_analysis::recording::{INDEX_FILE, Index, WRAP_UP_FILE, pack_wrap_up};
use rexec_analysis::{Job, RankRecording};

use crate::results::files;
use crate::rundir::Run;
use crate::terminal::shown;

impl Run {
    /// Takes a run's folder or name, a `rexec.data`, or the folder that holds one.
    pub fn find(given: Option<&Path>, base: &Path) -> Result<Self> {
        let usual = base.join(DATA_FOLDER).join(LATEST);
        let folder = find::recording(given, base);
        folder
            .map(Self::at)
            .with_context(|| format!("there is no recording at {}", shown(given.unwrap_or(&usual))))
    }

    pub fn is_a_recording(&self) -> bool {
        find::is_a_recording(&self.folder)
    }

    /// Those that have a folder, in order.
    pub fn ranks(&self) -> Vec<u32> {
        let mut ranks = Vec::from_iter(find::ranks_in(&self.folder).into_iter().flatten());
        ranks.sort_unstable();
        ranks
    }

    /// `None` if the rank has written nothing that can be read.
    pub fn recording(&self, rank: u32) -> Option<RankRecording> {
        RankRecording::open(&self.rank_folder(rank)).ok()?
    }

    /// For a whole job that has ended. Nothing is lost without it.
    pub fn store_index(&self, job: &Job) {
        let index = Index::of(job);
        if Index::load(&self.folder).as_ref() != Some(&index) {
            let _ =
                files::publish(&self.folder.join(INDEX_FILE), |it| it.write_all(&index.pack()?));
        }
    }

    pub fn store_wrap_up(&self, time: Duration) {
        let path = self.folder.join(WRAP_UP_FILE);
        let _ = files::publish(&path, |file| file.write_all(&pack_wrap_up(time)?));
    }
}
