//! `rexec clean`: removing recordings, and nothing else.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rexec_analysis::Part;

use crate::commands::catalogue::{self, Entry, total};
use crate::lines::summary::shown;
use crate::results::run::{self, DATA_FOLDER, LATEST, Run};
use crate::say;

pub enum Which {
    Named(Vec<PathBuf>),
    /// The latest stays in any case.
    OlderThan(Duration),
    All,
}

pub fn clean(base: &Path, which: &Which, is_dry_run: bool) -> Result<()> {
    let data = catalogue::data_folder(base);
    let (doomed, kept): (Vec<_>, Vec<_>) = match which {
        Which::Named(names) => (named(names, &data)?, Vec::new()),
        _ => catalogue::entries(&data)?.into_iter().partition(|entry| {
            let is_old = |age| !entry.is_latest && entry.written.elapsed().is_ok_and(|it| it > age);
            !entry.run.is_live()
                && if let Which::OlderThan(age) = which { is_old(*age) } else { true }
        }),
    };
    let verb = if is_dry_run { "would remove" } else { "removed" };
    for Entry { run, .. } in &doomed {
        if !is_dry_run {
            fs::remove_dir_all(&run.folder)
                .with_context(|| format!("cannot remove {}", shown(&run.folder)))?;
        }
        say(format_args!("{verb} {}", shown(&run.folder)));
    }
    if !is_dry_run {
        let parents: BTreeSet<_> = doomed.iter().filter_map(|it| it.run.folder.parent()).collect();
        parents.into_iter().filter(|it| is_data(it, &data)).try_for_each(tidy)?;
    }
    let rest = match which {
        _ if kept.is_empty() => String::new(),
        Which::All => format!("; still running: {}", total(&kept)),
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
        let run =
            candidates.map(|folder| Run { folder }).find(|run| is_surely_a_recording(run, data));
        let run = run.with_context(|| format!("there is no recording at {}", shown(name)))?;
        ensure!(!run.is_live(), "{} is still being recorded", shown(&run.folder));
        folders.insert(run.folder);
    }
    Ok(folders.into_iter().map(|folder| Entry::of(Run { folder })).collect())
}

/// `data` may be a link, as to a scratch disk.
fn is_data(folder: &Path, data: &Path) -> bool {
    folder.ends_with(DATA_FOLDER) || data.canonicalize().is_ok_and(|data| data == folder)
}

/// Outside a `rexec.data`, folders called `rank.N` may well be the program's own.
fn is_surely_a_recording(run: &Run, data: &Path) -> bool {
    let has_checkpoint = |rank| Part::open(&run.rank_folder(rank)).is_ok_and(|part| part.is_some());
    let is_in_data = run.folder.parent().is_some_and(|parent| is_data(parent, data));
    if is_in_data { run.is_a_recording() } else { run.ranks().any(has_checkpoint) }
}

fn tidy(data: &Path) -> Result<()> {
    let (rest, latest) = (catalogue::entries(data)?, data.join(LATEST));
    if !rest.iter().any(|entry| entry.run.is_live()) {
        run::forget_jobs(data);
    }
    if !latest.exists() {
        let _ = rest.last().map_or_else(|| fs::remove_file(latest), |it| it.run.mark_latest());
    }
    Ok(())
}
