//! Giving a job's code its names, and keeping them with the recording.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use rexec_analysis::Job;
use rexec_analysis::symbols::{self, Outcome, Search};
use rexec_record::stored::SYMBOLS_FILE;

use crate::messages::summary::{cannot_write, shown};
use crate::results::files;
use crate::settings::Settings;

/// Stores nothing, so it suits a job that has only some of the run's ranks.
pub fn find_names(
    job: &mut Job,
    run: &Path,
    settings: &Settings,
    open_files: &[File],
    progress: &dyn Fn(),
) -> Outcome {
    let debug_folders = settings.debug_dirs.as_deref().unwrap_or_default();
    symbols::name_all(job, run, &Search { debug_folders, open_files, progress })
}

/// Returns warnings.
pub fn name_code(
    job: &mut Job,
    run: &Path,
    settings: &Settings,
    open_files: &[File],
    progress: &dyn Fn(),
) -> Vec<String> {
    let outcome = find_names(job, run, settings, open_files, progress);
    let (path, mut warnings) = (run.join(SYMBOLS_FILE), Vec::new());
    if let Some(Err(error)) =
        outcome.to_store.map(|bytes| files::publish(&path, |file| file.write_all(&bytes)))
    {
        warnings.push(format!("the symbols are not kept: {}: {error}", cannot_write(&path)));
    }
    warnings.extend(unnamed_line(&outcome.unreadable));
    warnings
}

pub fn unnamed_line(unreadable: &BTreeSet<PathBuf>) -> Option<String> {
    let first = unreadable.first()?;
    let others = match unreadable.len() {
        1 => String::new(),
        count => format!(" and {} more", count - 1),
    };
    Some(format!("code in {}{others} has no names: the build that ran is not there", shown(first)))
}
