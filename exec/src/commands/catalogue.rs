//! The recordings in a folder, and `rexec ls`.

use std::fs::DirEntry;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rexec_analysis::humanize::counted;
use rexec_analysis::recording::find::{self, DATA_FOLDER, LATEST};
use rexec_analysis::{Job, Progress};

use crate::rundir::{Certainty, DRAFT_PREFIX, Event, Run};
use crate::terminal::shown;

const MAX_READ_RANKS: usize = 16;

pub struct Entry {
    pub run: Run,
    /// What it takes of a quota.
    pub bytes: u64,
    pub written: SystemTime,
    pub is_latest: bool,
}

impl Entry {
    pub fn of(run: Run) -> Self {
        let files = walkdir::WalkDir::new(&run.folder).into_iter().flatten();
        let (mut bytes, mut written) = (0, SystemTime::UNIX_EPOCH);
        for file in files.filter_map(|entry| entry.metadata().ok()) {
            bytes += file.blocks() * 512;
            written =
                written.max(file.modified().ok().filter(|_| file.is_file()).unwrap_or(written));
        }
        let latest = run.folder.with_file_name(LATEST).canonicalize();
        Self { is_latest: latest.is_ok_and(|latest| latest == run.folder), run, bytes, written }
    }
}

pub fn is_named_as_data(folder: &Path) -> bool {
    folder.ends_with(DATA_FOLDER) || folder.ends_with(find::own_data_folder(Path::new("")))
}

/// `base` holds a `rexec.data`, or is one.
pub fn data_folder(base: &Path) -> PathBuf {
    if is_named_as_data(base) { base.into() } else { find::used_data_folder(base) }
}

/// Oldest first.
pub fn entries(data: &Path) -> Result<Vec<Entry>> {
    if !data.exists() {
        return Ok(Vec::new());
    }
    let listing = data.canonicalize().and_then(|data| data.read_dir());
    let listing = listing.with_context(|| format!("cannot read {}", shown(data)))?.flatten();
    let folders = listing.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let is_draft = |entry: &DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes())
    };
    let runs = folders
        .filter(|it| !is_draft(it))
        .map(|entry| Run::at(entry.path()))
        .filter(Run::is_a_recording);
    let mut entries: Vec<_> = runs.map(Entry::of).collect();
    entries.sort_by(|a, b| (a.written, &a.run.folder).cmp(&(b.written, &b.run.folder)));
    Ok(entries)
}

/// Such as "3 recordings, 1.2 MiB".
pub fn total<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
    let (count, bytes) = entries.into_iter().fold((0, 0), |(n, sum), it| (n + 1, sum + it.bytes));
    format!("{}, {}", counted(count, "recording"), ByteSize(bytes))
}

/// Each rank has a folder, unless rexec stood before a launcher, as with `torchrun`. Only then are
/// they all read.
fn count_ranks(run: &Run) -> usize {
    let folders = run.ranks();
    let ranks_in = |folders| Job::open_some(&run.folder, folders, Progress::NONE).ranks().len();
    match folders.first_chunk::<1>() {
        Some(first) if ranks_in(first) > 1 => ranks_in(&folders),
        _ => folders.len(),
    }
}

/// An older recording, or a copy, may lack the note.
fn has_failed(run: &Run) -> bool {
    let first_ranks = || Vec::from_iter(run.ranks().into_iter().take(MAX_READ_RANKS));
    run.first_with(Event::Failure).is_some()
        || Job::open_some(&run.folder, &first_ranks(), Progress::NONE).failure().is_some()
}

pub fn listing(base: &Path) -> Result<String> {
    let data = data_folder(base);
    let is_given = !base.as_os_str().is_empty();
    ensure!(!is_given || data.exists(), "there is no {}", shown(&data));
    let entries = entries(&data)?;
    let line = |size: &str, ranks: &str, written: &str, state: &str, name: &str| {
        format!("{size:>10}  {ranks:>6}  {written:16}  {state:10}  {name}\n")
    };
    let states = Run::examine_all(&Vec::from_iter(entries.iter().map(|entry| entry.run.clone())));
    let row = |(entry, state): (&Entry, Certainty)| {
        let Entry { run, bytes, written, is_latest } = entry;
        let state = match state {
            Certainty::Alive => "running",
            _ if run.is_complete() && has_failed(run) => "failed",
            _ if run.is_complete() => "complete",
            _ => "unfinished",
        };
        let written = chrono::DateTime::<chrono::Local>::from(*written).format("%F %R").to_string();
        let name = run.folder.file_name().unwrap_or_default().to_string_lossy();
        let name = name.replace(char::is_control, "?") + if *is_latest { " (latest)" } else { "" };
        line(&ByteSize(*bytes).to_string(), &count_ranks(run).to_string(), &written, state, &name)
    };
    let heading = (!entries.is_empty()).then(|| line("SIZE", "RANKS", "WRITTEN", "STATE", "RUN"));
    let end = format!("{} in {}\n", total(&entries), shown(&data));
    Ok(heading.into_iter().chain(entries.iter().zip(states).map(row)).chain([end]).collect())
}
