//! `rexec pause` and `rexec resume`: switching the recording of a job that runs.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::commands::finish::find_run;
use crate::rundir::{Life, Sign};
use crate::settings::Settings;
use crate::terminal::{cannot_write, say, shown, warn};

/// Longer than the ranks of the largest job take to look for an order.
const PATIENCE: Duration = Duration::from_secs(120);

/// Returns once the ranks have obeyed, so that a script can time its window.
pub fn set_paused(settings: &Settings, given: Option<&Path>, is_paused: bool) -> Result<()> {
    let run = find_run(settings, given)?;
    let (folder, verb) = (shown(&run.folder), if is_paused { "pause" } else { "resume" });
    let ended = format!("the job of {folder} has ended, so there is nothing to {verb}");
    let mut watch = run.watch_some();
    match watch.await_life(&|| {}) {
        Life::Running => {}
        Life::Silent => bail!("no rank of {folder} answers: its job has ended, or is suspended"),
        Life::Ending | Life::Over => bail!(ended),
    }
    let order = run.give_order(is_paused).with_context(|| cannot_write(&run.folder))?;
    let start = Instant::now();
    while let (_, 1..) = watch.obedience(order) {
        ensure!(start.elapsed() < PATIENCE, "the ranks of {folder} run, but do not {verb}");
        ensure!(
            run.order().is_none_or(|latest| latest == order),
            "another command has paused or resumed {folder} meanwhile"
        );
        watch.nap();
        watch.poll();
    }
    ensure!(watch.obedience(order).0 > 0, ended);
    if watch.has(Sign::Silent) {
        warn(format_args!("some ranks do not answer, and will {verb} if they go on"));
    }
    if !settings.is_quiet() {
        say(format_args!("{folder} is {}", if is_paused { "paused" } else { "being recorded" }));
    }
    Ok(())
}
