//! Giving a job's code its names, and keeping them with the recording.

use std::fs::File;
use std::path::Path;

use rexec_analysis::recording::SYMBOLS_FILE;
use rexec_analysis::recording::symbols::{self, Outcome, Search};
use rexec_analysis::{Job, Progress};

use crate::results::files;
use crate::settings::Settings;
use crate::terminal::{cannot_write, shown};

/// What the search for names has found.
pub struct Names(Outcome);

pub fn find_names(
    job: &mut Job,
    run: &Path,
    settings: &Settings,
    open_files: &[File],
    progress: Progress,
) -> Names {
    let debug_folders = settings.debug_dirs.as_deref().unwrap_or_default();
    Names(symbols::name_all(job, run, Search { debug_folders, open_files }, progress))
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
