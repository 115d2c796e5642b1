//! Opening the recording that a subcommand is given, and saying which one that was.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rexec_analysis::Job;

use crate::run::Run;
use crate::settings::Settings;
use crate::summary::{self, shown};
use crate::{naming, resource_lines, say, warn};

/// The job, with its code named, and its folder.
pub fn open(settings: &Settings, run: Option<&Path>) -> Result<(Job, PathBuf)> {
    let folder = Run::find(run, settings.output.as_deref().unwrap_or(Path::new("")))?.folder;
    let mut job = Job::open(&folder, &|| {})?;
    ensure!(job.processes().next().is_some(), "{} recorded no process", shown(&folder));
    naming::name_code(&mut job, &folder, settings, &[], &|| {}).into_iter().for_each(warn);
    Ok((job, folder))
}

/// With what it lacks. `gaps` are the ranks whose timelines have any.
pub fn announce(settings: &Settings, job: &Job, folder: &Path, gaps: &[u32]) {
    summary::warnings(job, gaps, None)
        .into_iter()
        .chain(resource_lines::warnings(job))
        .for_each(warn);
    if !settings.is_quiet() {
        say(format_args!("read {} from {}", summary::headline(job), shown(folder)));
    }
}
