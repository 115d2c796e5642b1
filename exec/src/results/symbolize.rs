//! Giving a job's code its names, and keeping them with the recording.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use rexec_analysis::recording::SYMBOLS_FILE;
use rexec_analysis::recording::symbols::{self, Outcome, Search};
use rexec_analysis::{Job, Progress};

use crate::results::files;
use crate::settings::Settings;
use crate::terminal::{cannot_write, shown};

/// How long debuginfod's servers may take while a job waits for its end, and otherwise.
const DOWNLOAD_TIMES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(120)];

/// Only a collector has `open_files`.
fn search<'a>(settings: &'a Settings, open_files: &'a [File]) -> Search<'a> {
    let debug_folders = settings.debug_dirs.as_deref().unwrap_or_default();
    Search {
        debug_folders,
        open_files,
        download_time: DOWNLOAD_TIMES[usize::from(open_files.is_empty())],
    }
}

/// For a collector's own `job`. Without these names, the merge only warns of the deleted modules.
pub fn keep_names_of_deleted(
    job: &Job,
    settings: &Settings,
    open_files: &[File],
    progress: Progress,
) {
    let bytes = symbols::name_deleted(job, search(settings, open_files), progress);
    if let Some((recording, bytes)) = job.recordings.first().zip(bytes) {
        let _ = files::publish(&recording.folder.join(SYMBOLS_FILE), |file| file.write_all(&bytes));
    }
}

/// What the search for names has found.
pub struct Names(Outcome);

pub fn find_names(
    job: &mut Job,
    run: &Path,
    settings: &Settings,
    open_files: &[File],
    progress: Progress,
) -> Names {
    Names(symbols::name_all(job, run, search(settings, open_files), progress))
}

impl Names {
    /// Stores any new names in the run `store_in`, and returns warnings.
    pub fn finish(self, store_in: Option<&Path>) -> Vec<String> {
        let (Outcome { to_store, unreadable }, mut warnings) = (self.0, Vec::new());
        if let Some((path, bytes)) = store_in.map(|run| run.join(SYMBOLS_FILE)).zip(to_store)
            && let Err(error) = files::publish(&path, |file| file.write_all(&bytes))
        {
            warnings.push(format!("the symbols are not kept: {}: {error}", cannot_write(&path)));
        }
        if let Some(first) = unreadable.first().map(|path| shown(path)) {
            let more = unreadable.len() - 1;
            let all = if more > 0 { format!("{first} and {more} more") } else { first };
            warnings.push(format!("code in {all} has no names: the build that ran is not there"));
        }
        warnings
    }
}
