//! Finding a run's recording, and adding what holds for the whole job.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rexec_analysis::recording::find::{self, DATA_FOLDER, LATEST};
use rexec_analysis::recording::{INDEX_FILE, Index, WRAP_UP_FILE, pack_wrap_up};
use rexec_analysis::{Job, RankRecording};
use rexec_exporter::{perfetto, tau};

use crate::results::files;
use crate::rundir::{OutputFolder, Run, System};
use crate::terminal::shown;

/// An output names its run within so many bytes, unless it is a very large profile.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

/// The recording that a trace or a profile was made of.
fn behind_output(file: &Path, base: &Path) -> Option<PathBuf> {
    let (file, mut start) = (file.canonicalize().ok().filter(|it| it.is_file())?, Vec::new());
    File::open(&file).ok()?.take(MAX_OUTPUT_BYTES).read_to_end(&mut start).ok()?;
    let (folder, name) =
        (file.parent()?, perfetto::run_name(&start).or_else(|| tau::run_name(&start)));
    let owner = OutputFolder(folder.into()).owner(&System).map(|run| run.folder);
    let candidates = match &name {
        // It may be in its run's own folder, in a folder for one metric, or anywhere with an owner.
        Some(name) => {
            let bases = folder.ancestors().take(3).chain([base]).map(find::used_data_folder);
            let others =
                owner.iter().map(PathBuf::as_path).chain([folder]).filter_map(Path::parent);
            bases.chain(others.map(PathBuf::from)).map(|data| data.join(name)).collect()
        }
        // The last release's traces name none.
        None if file.extension()? == "pftrace" => {
            let latest = find::used_data_folder(folder).join(LATEST);
            Vec::from_iter([folder.into()].into_iter().chain(owner).chain([latest]))
        }
        None => return None,
    };
    candidates.iter().find(|run| find::is_a_recording(run))?.canonicalize().ok()
}

impl Run {
    /// Takes a run's folder or name, a `rexec.data`, the folder that holds one, or a run's trace or profile.
    pub fn find(given: Option<&Path>, base: &Path) -> Result<Self> {
        let usual = base.join(DATA_FOLDER).join(LATEST);
        let folder = find::recording(given, base).or_else(|| behind_output(given?, base));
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
