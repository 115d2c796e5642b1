//! Opening the recording that a subcommand is given, and saying which one that was.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rexec_analysis::{Job, Ranks, tau};

use crate::lines::resource_lines;
use crate::lines::summary::{self, shown};
use crate::results::naming;
use crate::results::run::Run;
use crate::settings::Settings;
use crate::{say, warn};

pub fn find(settings: &Settings, given: Option<&Path>) -> Result<Run> {
    Run::find(given, &settings.base())
}

/// The job, with its code named.
pub fn open(settings: &Settings, run: &Run, ranks: Option<&Ranks>) -> Result<Job> {
    let folder = &run.folder;
    let store_index = |whole: &Job| _ = (!run.awaits_a_merge()).then(|| run.store_index(whole));
    let mut job = match ranks {
        Some(ranks) => Job::open_ranks(folder, ranks, store_index)?,
        None => Job::open(folder, &|| {}).inspect(store_index)?,
    };
    ensure!(job.processes().next().is_some(), "{} recorded no process", shown(folder));
    naming::name_code(&mut job, folder, settings, &[], &|| {}).into_iter().for_each(warn);
    Ok(job)
}

/// A recording or, failing that, TAU's profiles. It says which.
pub fn open_either(settings: &Settings, given: Option<&Path>) -> Result<Job> {
    let (job, folder) = match find(settings, given) {
        Ok(run) => (open(settings, &run, None)?, run.folder),
        Err(error) => {
            let path = given.map_or_else(|| Path::new(".").join(settings.base()), PathBuf::from);
            let job = tau::open(&path)?;
            (job.ok_or_else(|| anyhow::anyhow!("{error}, and no profiles of TAU's either"))?, path)
        }
    };
    announce(settings, &job, &folder, &[]);
    Ok(job)
}

/// What it lacks. `gaps` are the ranks whose timelines have any.
pub fn warn_about(job: &Job, gaps: &[u32]) {
    summary::warnings(job, gaps, None)
        .into_iter()
        .chain(resource_lines::warnings(job))
        .for_each(warn);
}

pub fn announce(settings: &Settings, job: &Job, folder: &Path, gaps: &[u32]) {
    warn_about(job, gaps);
    if !settings.is_quiet() {
        say(format_args!("read {} from {}", summary::headline(job), shown(folder)));
    }
}
