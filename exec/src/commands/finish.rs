//! `rexec finish`: the outputs that a job's collectors would have written, had they lived.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::launch::rank;
use crate::lines::summary::shown;
use crate::results::completion;
use crate::results::merge::Occasion;
use crate::rundir::{Life, Run};
use crate::settings::Settings;

pub fn finish(settings: &Settings, given: Option<&Path>) -> Result<()> {
    let run = &Run::find(given, &settings.base())?;
    // A task on each host fetches that host's spool, and the last of them merges.
    let is_one_of_many = rank::place().job_id.is_some();
    loop {
        let mut watch = run.watch_some();
        match watch.await_life(&|| {}) {
            Life::Running => bail!(
                "{} is still being recorded; 'rexec export' reads it as it is",
                shown(&run.folder)
            ),
            Life::Ending if !is_one_of_many => std::thread::sleep(Duration::from_millis(20)),
            _ => return completion::complete(run, &watch, Occasion::Finish, settings.is_quiet()),
        }
    }
}
