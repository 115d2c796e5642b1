//! `rexec status`: what each rank is doing, or was when it died.

mod ages;
mod text;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rexec_analysis::status::{self, JobState, Status};
use rexec_analysis::{Job, Progress};
use rexec_record::clock::monotonic_ns;

use self::ages::Ages;
use crate::results::symbolize;
use crate::rundir::Run;
use crate::settings::Settings;
use crate::terminal::{print, print_json, shown, warn};

/// As often as checkpoints come.
const REFRESH: Duration = Duration::from_secs(1);
/// `--watch` ends when nothing has been heard for so long.
const STALE: Duration = Duration::from_secs(60);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const MAX_PROBLEMS: usize = 4;

pub fn status(
    settings: &Settings,
    given: Option<&Path>,
    is_json: bool,
    is_watching: bool,
) -> Result<()> {
    let run = Run::find(given, &settings.base())?;
    if is_watching {
        return watch(&run, settings, is_json);
    }
    let (status, problems) = look(&run, settings, &Ages::observe(&run))?;
    problems.into_iter().for_each(warn);
    if is_json { print_json(&status) } else { print(&text::render(&status, &shown(&run.folder))) }
}

/// Also returns warnings.
fn look(run: &Run, settings: &Settings, ages: &Ages) -> Result<(Status, Vec<String>)> {
    let read_ns = monotonic_ns();
    let mut job = Job::open_live_state(&run.folder, &run.ranks());
    match job.problems.first() {
        _ if !job.recordings.is_empty() => {}
        Some(reason) => bail!("cannot read {}: {reason}", shown(&run.folder)),
        None if !run.is_a_recording() => bail!("{} is gone", shown(&run.folder)),
        None => {}
    }
    symbolize::find_names(&mut job, &run.folder, settings, &[], Progress::NONE);
    let status = status::status(&job, &ages.of(&job, read_ns));
    job.problems.truncate(MAX_PROBLEMS);
    Ok((status, job.problems))
}

/// JSON comes as one line for each refresh.
fn watch(run: &Run, settings: &Settings, is_json: bool) -> Result<()> {
    let (start, mut warned, mut ages) = (Instant::now(), Vec::new(), Ages::observe(run));
    let (before, after) = if io::stdout().is_terminal() { (CLEAR_SCREEN, "") } else { ("", "\n") };
    loop {
        let began = Instant::now();
        ages.update();
        let (status, problems) = look(run, settings, &ages)?;
        let frame = match is_json {
            true => serde_json::to_string(&status)? + "\n",
            false => format!("{before}{}{after}", text::render(&status, &shown(&run.folder))),
        };
        match io::stdout().write_all(frame.as_bytes()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            result => result?,
        }
        problems.iter().filter(|problem| !warned.contains(*problem)).for_each(warn);
        warned = problems;
        let is_over = match status.state {
            JobState::Starting => start.elapsed() > STALE,
            JobState::Running => false,
            JobState::Stale => status.age_seconds > STALE.as_secs_f64(),
            JobState::Ended => true,
        };
        if is_over {
            return Ok(());
        }
        // A huge job's file system gets at least as long a rest as it took to read.
        std::thread::sleep(REFRESH.saturating_sub(began.elapsed()).max(began.elapsed()));
    }
}
