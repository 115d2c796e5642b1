//! `rexec clean`: removing recordings, and nothing else.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use rexec_analysis::recording::find::LATEST;

use crate::commands::catalogue::{self, Entry, total};
use crate::messages::summary::quoted;
use crate::rundir::{self, Certainty, Folders, Run, System};
use crate::terminal::{cannot_write, say, shown};

/// No job is suspended for longer.
const MAX_SUSPENSION: Duration = Duration::from_secs(7 * 24 * 3600);

pub enum Which {
    Named(Vec<PathBuf>),
    /// The latest stays in any case.
    OlderThan(Duration),
    All,
}

/// Ages go by the clock that has stamped the files, which only a new file tells.
fn file_time(data: &Path) -> Result<SystemTime> {
    System.file_time(data).with_context(|| cannot_write(data))
}

struct Choice {
    /// Each with the number of its marks.
    doomed: Vec<(Entry, usize)>,
    kept: Vec<Entry>,
}

fn choose(data: &Path, which: &Which) -> Result<Choice> {
    let (entries, now) = match which {
        Which::Named(names) => (named(names, data)?, None),
        _ => (catalogue::entries(data)?, data.exists().then(|| file_time(data)).transpose()?),
    };
    let runs = Vec::from_iter(entries.iter().map(|entry| entry.run.clone()));
    let marks = Vec::from_iter(runs.iter().map(Run::mark_count));
    let (mut doomed, mut kept) = (Vec::new(), Vec::new());
    for ((entry, certainty), marks) in entries.into_iter().zip(Run::examine_all(&runs)).zip(marks) {
        let is_older =
            |age| now.is_some_and(|now| now.duration_since(entry.written).is_ok_and(|it| it > age));
        let is_wanted = match which {
            Which::OlderThan(age) => !entry.is_latest && is_older(*age),
            _ => true,
        };
        let folder = &entry.run.folder;
        let is_dead = match (which, certainty) {
            (Which::Named(_), Certainty::Alive) => {
                bail!("{} is still being recorded", shown(folder))
            }
            (Which::Named(_), _) | (_, Certainty::Dead) => true,
            (_, Certainty::Silent) => is_older(MAX_SUSPENSION),
            (_, Certainty::Alive) => false,
        };
        if is_wanted && !is_dead && certainty == Certainty::Silent {
            say(format_args!(
                "{} may only be suspended; if it has ended, run: rexec clean {}",
                shown(folder),
                quoted(folder)
            ));
        }
        if is_wanted && is_dead { doomed.push((entry, marks)) } else { kept.push(entry) }
    }
    Ok(Choice { doomed, kept })
}

pub fn clean(base: &Path, which: &Which, is_dry_run: bool) -> Result<()> {
    let data = catalogue::data_folder(base);
    let (Choice { doomed: chosen, mut kept }, mut doomed) = (choose(&data, which)?, Vec::new());
    let verb = if is_dry_run { "would remove" } else { "removed" };
    for (entry, marks) in chosen {
        let folder = shown(&entry.run.folder);
        if is_dry_run
            || entry.run.remove(marks).with_context(|| format!("cannot remove {folder}"))?
        {
            say(format_args!("{verb} {folder}"));
            doomed.push(entry);
        } else {
            kept.push(entry);
        }
    }
    if !is_dry_run {
        let parents: BTreeSet<_> = doomed.iter().filter_map(|it| it.run.folder.parent()).collect();
        let names =
            Vec::from_iter(doomed.iter().filter_map(|it| Some(it.run.folder.file_name()?.into())));
        parents.into_iter().filter(|it| is_data(it, &data)).try_for_each(|it| tidy(it, &names))?;
    }
    let rest = match which {
        _ if kept.is_empty() => String::new(),
        Which::All => format!("; not surely ended: {}", total(&kept)),
        _ => format!("; kept {} (see --older-than and --all)", total(&kept)),
    };
    say(format_args!("{verb} {} in all{rest}", total(&doomed)));
    Ok(())
}

/// One bad name, and nothing is removed.
fn named(names: &[PathBuf], data: &Path) -> Result<Vec<Entry>> {
    let mut folders = BTreeSet::new();
    for name in names {
        // Unlike the commands that only read, this takes no folder for the latest run inside it.
        let candidates = [data.join(name), name.clone()].into_iter().flat_map(fs::canonicalize);
        let run = candidates.map(Run::at).find(|run| is_surely_a_recording(run, data));
        let run = run.with_context(|| format!("there is no recording at {}", shown(name)))?;
        folders.insert(run.folder);
    }
    Ok(folders.into_iter().map(|folder| Entry::of(Run::at(folder))).collect())
}

/// `data` may be a link, as to a scratch disk.
fn is_data(folder: &Path, data: &Path) -> bool {
    catalogue::is_named_as_data(folder) || data.canonicalize().is_ok_and(|data| data == folder)
}

/// Outside a `rexec.data`, folders called `rank.N` may well be the program's own.
fn is_surely_a_recording(run: &Run, data: &Path) -> bool {
    let has_checkpoint = |rank| run.recording(rank).is_some();
    let is_in_data = run.folder.parent().is_some_and(|parent| is_data(parent, data));
    if is_in_data { run.is_a_recording() } else { run.ranks().into_iter().any(has_checkpoint) }
}

fn tidy(data: &Path, removed: &[OsString]) -> Result<()> {
    let (rest, latest) = (catalogue::entries(data)?, data.join(LATEST));
    rundir::forget_jobs(&System, data, removed, file_time(data)?);
    if !latest.exists() {
        let _ = rest.last().map_or_else(|| fs::remove_file(latest), |it| it.run.mark_latest());
    }
    Ok(())
}
