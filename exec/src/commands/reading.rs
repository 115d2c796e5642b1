//! Opening the recording that a subcommand is given, and saying which one that was.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rexec_analysis::Job;
use rexec_analysis::recording::{Ranks, tau};

use crate::commands::progress;
use crate::messages::resources;
use crate::messages::summary;
use crate::results::merge::Occasion;
use crate::results::{completion, symbolize};
use crate::rundir::{Life, Run};
use crate::settings::Settings;
use crate::terminal::{say, shown, warn};

/// It also completes a run that was killed, if it can.
pub fn find(settings: &Settings, given: Option<&Path>) -> Result<Run> {
    let run = Run::find(given, &settings.base())?;
    if !run.is_complete() && !run.ranks().is_empty() {
        let mut watch = run.watch_some();
        if let Life::Over | Life::Silent = watch.await_life(&|| {})
            && completion::complete(&run, &watch, Occasion::Reading, true, progress::of(settings))
                .is_ok()
            && !settings.is_quiet()
        {
            say(format_args!("{} was cut short, and now has its outputs", shown(&run.folder)));
        }
    }
    Ok(run)
}

/// The job, with its code named. With `stores`, a run that has ended keeps its index and
/// its symbols, so that the next command is quicker.
pub fn open(settings: &Settings, run: &Run, ranks: Option<&Ranks>, stores: bool) -> Result<Job> {
    let (folder, stores) = (&run.folder, stores && run.is_complete());
    let store_index = |whole: &Job| _ = stores.then(|| run.store_index(whole));
    let progress = progress::of(settings);
    let mut job = match ranks {
        Some(ranks) => Job::open_ranks(folder, ranks, progress, store_index)?,
        None => Job::open(folder, progress).inspect(store_index)?,
    };
    ensure!(job.processes().next().is_some(), "{} recorded no process", shown(folder));
    let names = symbolize::find_names(&mut job, folder, settings, &[], progress);
    names.finish(stores.then_some(folder)).into_iter().for_each(warn);
    Ok(job)
}

/// A recording or, failing that, TAU's profiles. It says which.
pub fn open_either(settings: &Settings, given: Option<&Path>) -> Result<Job> {
    let (job, folder) = match find(settings, given) {
        Ok(run) => (open(settings, &run, None, false)?, run.folder),
        Err(error) => {
            let path = given.map_or_else(|| Path::new(".").join(settings.base()), PathBuf::from);
            let job = tau::open(&path, progress::of(settings))?;
            (job.ok_or_else(|| anyhow::anyhow!("{error}, and no profiles of TAU's either"))?, path)
        }
    };
    announce(settings, &job, &folder, &[]);
    Ok(job)
}

/// What it lacks. `gaps` are the ranks whose timelines have any.
pub fn warn_about(job: &Job, gaps: &[u32]) {
    summary::warnings(job, gaps, None).into_iter().chain(resources::warnings(job)).for_each(warn);
}

pub fn announce(settings: &Settings, job: &Job, folder: &Path, gaps: &[u32]) {
    warn_about(job, gaps);
    if !settings.is_quiet() {
        say(format_args!("read {} from {}", summary::headline(job), shown(folder)));
    }
}
