//! Where profiles and traces go, so that two runs are never mixed and nobody's data is lost.
//!
//! A run that does not own an [`OutputFolder`] keeps its outputs with its recording. Earlier
//! outputs are cleared only when the new ones are about to be written.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rexec_analysis::recording::Launch;
use rexec_analysis::{Progress, RankRecording};
use rexec_exporter::perfetto::TRACE_FILE;
use rustix::fs::{Access, access};

use crate::results::{files, profiles};
use crate::rundir::{Folders, OutputFolder, Run, System, once};
use crate::terminal::{cannot_write, shown, warn};

#[derive(Clone)]
pub struct Outputs {
    pub profiles: OutputFolder,
    /// Where each rank has one, the launched rank's.
    pub own_profiles: Option<OutputFolder>,
    pub trace: OutputFolder,
    /// `None` for a command.
    pub rank: Option<u32>,
}

/// Makes `folder`, and returns a path to it that holds wherever the program goes.
pub fn writable(folder: &Path) -> Result<PathBuf> {
    let prepare = |_: &System, folder: &Path| {
        std::fs::create_dir_all(folder).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                io::Error::new(ErrorKind::NotADirectory, "it is not a folder")
            }
            _ => error,
        })?;
        access(folder, Access::WRITE_OK | Access::EXEC_OK)?;
        folder.canonicalize()
    };
    System.surely(&Path::new(".").join(folder), prepare).with_context(|| cannot_write(folder))
}

/// Where a folder of `launch`'s is now, if it has been moved or copied together with `run`. It is
/// written to only if it says that it is still that run's.
fn follow(path: &[u8], launch: &Launch, run: &Run) -> OutputFolder {
    let [path, old_run] = [path, &launch.run_folder].map(|it| Path::new(OsStr::from_bytes(it)));
    let moved = || {
        let (old_base, base) = (old_run.parent()?.parent()?, run.data().parent()?);
        let moved = OutputFolder(base.join(path.strip_prefix(old_base).ok()?).canonicalize().ok()?);
        let owner = moved.owner(&System)?.folder;
        ((owner == old_run || owner == run.folder) && moved.give_to(run).is_ok()).then_some(moved)
    };
    (old_run != run.folder).then(moved).flatten().unwrap_or(OutputFolder(path.into()))
}

impl Outputs {
    /// For a command that completes `run`.
    pub fn of_launch(launch: &Launch, run: &Run) -> Self {
        let [profiles, trace] =
            [&launch.profile_folder, &launch.trace_folder].map(|it| follow(it, launch, run));
        Self { profiles, own_profiles: None, trace, rank: None }
    }

    /// As the run starts, so that a later one finds the folders taken.
    pub fn take(&self, run: &Run, is_first: bool, progress: Progress) {
        for (own, rank) in self.own_profiles.iter().zip(self.rank) {
            own.settle(run, &run.rank_folder(rank), self.rank, progress.heartbeat);
        }
        for shared in [&self.profiles, &self.trace].into_iter().filter(|_| is_first) {
            shared.settle(run, &run.folder, self.rank, progress.heartbeat);
        }
    }

    pub fn profile_folder(&self, run: &Run, progress: Progress) -> PathBuf {
        self.cleared(&self.profiles, run, &run.folder, progress)
    }

    /// Where each rank has one.
    pub fn own_profile_folder(
        &self,
        run: &Run,
        recording: &RankRecording,
        progress: Progress,
    ) -> Option<PathBuf> {
        let launch = &recording.launch;
        (!launch.own_profile_folder.is_empty()).then(|| {
            let folder = follow(&launch.own_profile_folder, launch, run);
            self.cleared(&folder, run, &run.rank_folder(launch.rank), progress)
        })
    }

    /// Where `run`'s profiles go. The first to ask clears the way, and says so in `notes`.
    fn cleared(
        &self,
        folder: &OutputFolder,
        run: &Run,
        notes: &Path,
        progress: Progress,
    ) -> PathBuf {
        if !folder.settle(run, notes, self.rank, progress.heartbeat) {
            return run.folder.clone();
        }
        let [cleared, blocked] = [".cleared", ".blocked"].map(|name| notes.join(name));
        let is_done = || System.has(&cleared) || System.has(&blocked);
        once(&System, &notes.join(".clearing"), is_done, progress.heartbeat, |heartbeat| {
            let progress = Progress { heartbeat, ..progress };
            let result =
                profiles::clear(&folder.0, progress).and_then(|()| System.put(&cleared, &[]));
            if let Err(error) = result
                && System.make_folder(&blocked).is_ok_and(|is_first| is_first)
            {
                warn(format_args!(
                    "cannot clear the earlier profiles from {}: {error}",
                    shown(&folder.0)
                ));
            }
        });
        if System.has(&cleared) { folder.0.clone() } else { run.folder.clone() }
    }

    pub fn trace_file(&self, run: &Run, progress: Progress) -> PathBuf {
        let is_own = self.trace.settle(run, &run.folder, self.rank, progress.heartbeat);
        if is_own { &self.trace.0 } else { &run.folder }.join(TRACE_FILE)
    }

    /// Clears away what `run`'s collectors left when they were killed.
    pub fn remove_drafts(&self, run: &Run) {
        files::remove_drafts(&run.folder);
        for folder in [&self.profiles, &self.trace] {
            if folder.owner(&System).is_some_and(|owner| owner.folder == run.folder) {
                files::remove_drafts(&folder.0);
            }
        }
    }
}
