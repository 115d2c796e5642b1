//! Finding a run's recording, and adding what holds for the whole job.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use rexec_analysis::Job;
use rexec_analysis::find::{self, DATA_FOLDER, LATEST};
use rexec_record::stored::block::{Header, Kind, Packer};
use rexec_record::stored::schema::WrapUp;
use rexec_record::stored::{INDEX_FILE, WRAP_UP_FILE};

use crate::messages::summary::shown;
use crate::results::files;
use crate::rundir::Run;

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

    /// For a whole job that has ended. Nothing is lost without it.
    pub fn store_index(&self, job: &Job) {
        if let Ok(Some(bytes)) = job.index_to_store(&self.folder) {
            let _ = files::publish(&self.folder.join(INDEX_FILE), |file| file.write_all(&bytes));
        }
    }

    pub fn store_wrap_up(&self, time: Duration) {
        let (header, wrap_up) =
            (Header::untimed(Kind::WrapUp, 0), WrapUp { ns: time.as_nanos() as u64 });
        if let Ok(bytes) = Packer::new().and_then(|mut it| it.pack_message(header, &wrap_up)) {
            let _ = files::publish(&self.folder.join(WRAP_UP_FILE), |file| file.write_all(&bytes));
        }
    }
}
