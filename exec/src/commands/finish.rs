//! `rexec finish`: the outputs that a job's collectors would have written, had they lived.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::commands::progress;
use crate::launch::rank;
use crate::results::completion;
use crate::results::merge::Occasion;
use crate::rundir::{Life, Run};
use crate::settings::Settings;
use crate::terminal::shown;

/// In a batch script, the latest run may be another job's.
fn of_this_job(data: &Path) -> Option<Run> {
    let job = std::env::var("SLURM_JOB_ID").ok()?;
    let started = |run: &Run| {
        let recording = run.ranks().into_iter().find_map(|rank| run.recording(rank))?;
        let is_own = recording.processes.iter().any(|it| it.metadata("SLURM_JOB_ID") == Some(&job));
        is_own.then_some(recording.clock.first.wall_ns)
    };
    let folders =
        data.read_dir().ok()?.flatten().filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
    let runs = folders.map(|entry| Run::at(entry.path()));
    Some(runs.filter_map(|run| Some((started(&run)?, run))).max_by_key(|(time, _)| *time)?.1)
}

pub(super) fn find_run(settings: &Settings, given: Option<&Path>) -> Result<Run> {
    let found = Run::find(given, &settings.base())?;
    Ok(given.is_none().then(|| of_this_job(found.data())).flatten().unwrap_or(found))
}

pub fn finish(settings: &Settings, given: Option<&Path>) -> Result<()> {
    let run = &find_run(settings, given)?;
    // A task on each host fetches that host's spool, and the last of them merges.
    let is_one_of_many = rank::place().job_id.is_some();
    let watch = loop {
        let mut watch = run.watch_some();
        match watch.await_life(&|| {}) {
            Life::Running => bail!(
                "{} is still being recorded; 'rexec export' reads it as it is",
                shown(&run.folder)
            ),
            Life::Ending if !is_one_of_many => std::thread::sleep(Duration::from_millis(20)),
            _ => break watch,
        }
    };
    completion::complete(run, &watch, Occasion::Finish, settings.is_quiet(), progress::of(settings))
}
