//! One export by several tasks, with no message between them.
//!
//! Each task renames its shard into a hidden staging folder beside the destination. Whichever then
//! finds all shards there joins them. None waits for another, so one that failed can be run later.
//! The shards stay until the output is whole, so the join can be repeated too.
//!
//! To users, as in `--share`, a shard is a "share".

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rexec_analysis::recording::{INDEX_FILE, Index, Ranks};
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress};
use rexec_exporter::format::{Output, Request, Shard, Written};
use xxhash_rust::xxh3::xxh3_64;

use super::{Export, destination};
use crate::commands::{progress, reading};
use crate::launch::rank;
use crate::results::{files, symbolize};
use crate::rundir::{Folders, Host, Life, Run, System, once};
use crate::settings::{SETTINGS, Settings};
use crate::terminal::{cannot_write, misuse, relative, say, shown, warn};

/// The name of a shard of an [`Output::File`].
const SHARD_FILE: &str = "shard";

/// Under a launcher.
pub fn of_this_task() -> Option<Shard> {
    let place = rank::place();
    Shard::new(place.rank, place.size?)
}

/// If the run has none, or only `outdated`, one task makes it for all.
fn index(settings: &Settings, run: &Run, outdated: Option<&Index>) -> Result<Index> {
    let stored = || {
        System.revalidate(&run.folder.join(INDEX_FILE));
        Index::load(&run.folder).filter(|index| Some(index) != outdated)
    };
    let make = |heartbeat: &dyn Fn()| {
        let (folder, progress) = (&run.folder, Progress { heartbeat, ..progress::of(settings) });
        let is_running = run.watch_some().await_life(heartbeat) == Life::Running;
        ensure!(!is_running, "{} is still being recorded, so tasks cannot share it", shown(folder));
        let mut job = Job::open(folder, progress)?;
        symbolize::find_names(&mut job, folder, settings, &[], progress).finish(Some(folder));
        run.store_index(&job);
        Ok(Index::of(&job))
    };
    // Where the run cannot be written to, each task makes its own.
    let (task, mut own) = (run.folder.join(".indexing"), None);
    once(&System, &task, || stored().is_some(), &|| {}, |heartbeat| own = Some(make(heartbeat)));
    own.or_else(|| stored().map(Ok)).unwrap_or_else(|| make(&|| {}))
}

struct Task<'a> {
    settings: &'a Settings,
    export: &'a Export,
    shard: Shard,
    ranks: Ranks,
    destination: PathBuf,
    /// The output is one file.
    is_file: bool,
    /// The hidden folder that collects the shards.
    staging: PathBuf,
    /// The launcher's job, if that gave out the shards. Then those of earlier tries do not count.
    launch: Option<String>,
}

pub fn export(settings: &Settings, export: &Export, run: &Run, shard: Shard) -> Result<()> {
    if settings.trace_slices.is_some_and(|max| max != u64::MAX) {
        return Err(misuse("tasks cannot share --trace-slices; use --from and --to"));
    }
    let (ranks, progress) =
        (export.ranks.clone().unwrap_or_else(Ranks::all), progress::of(settings));
    let open = |index: &Index| index.open(&run.folder, &shard.recordings(index, &ranks), progress);
    let mut index = index(settings, run, None)?;
    let mut job = open(&index);
    let has_found_a_change = job.is_none();
    if has_found_a_change {
        index = self::index(settings, run, Some(&index))?;
        job = open(&index);
    }
    let mut job = job.with_context(|| format!("{} is changing", shown(&run.folder)))?;
    ensure!(!index.recordings(&ranks).is_empty(), "{} has none of those ranks", job.name);
    job.keep_ranks(&ranks);
    let names = symbolize::find_names(&mut job, &run.folder, settings, &[], progress);
    names.finish(Some(&run.folder)).into_iter().for_each(warn);

    let task = Task::new(settings, export, run, shard, ranks)?;
    let excerpt = Excerpt::between(export.bounds(&job)?);
    let written = task.write_own(&task.request(&job, &excerpt, &index));
    let written = written.with_context(|| cannot_write(&task.destination))?;
    let line = task.join(run, index, &excerpt)?;
    // Many tasks would say the same of the ranks that none has.
    if line.is_none() && !has_found_a_change {
        job.missing_ranks.clear();
        job.problems.clear();
    }
    reading::warn_about(&job, &written.gaps);
    if !settings.is_quiet() {
        line.or_else(|| task.waiting_line()).into_iter().for_each(say);
    }
    Ok(())
}

impl<'a> Task<'a> {
    fn new(
        settings: &'a Settings,
        export: &'a Export,
        run: &Run,
        shard: Shard,
        ranks: Ranks,
    ) -> Result<Self> {
        let (destination, info) = (destination::prepare(export, settings)?, export.format.info());
        let is_file = matches!(info.output, Output::File { .. });
        // Only tasks that would write the same output share a staging folder.
        let matters = |flag: &str| {
            !["quiet", "config"].contains(&flag)
                && SETTINGS.iter().any(|it| it.flag == flag && it.for_export)
        };
        let options: Vec<_> = settings.facts().into_iter().filter(|it| matters(&it.key)).collect();
        let what = (info.name, &ranks, export.from, export.to, shard.count, options);
        let identity = format!("{:?}", (&run.folder, run.job(), destination.file_name(), what));
        let folder = destination.parent().filter(|_| is_file).unwrap_or(&destination);
        let staging = folder.join(format!(".rexec-shares-{:016x}", xxh3_64(identity.as_bytes())));
        let launch = rank::place().job_id.filter(|_| export.shard.is_none());
        Ok(Self { settings, export, shard, ranks, destination, is_file, staging, launch })
    }

    fn request(&self, job: &'a Job, excerpt: &'a Excerpt, index: &Index) -> Request<'a> {
        let ranks = index.ranks().filter(|rank| self.ranks.contains(*rank)).collect();
        Request {
            shard: self.shard,
            ranks,
            ..self.export.request(self.settings, job, excerpt, index)
        }
    }

    fn folder_of(&self, number: u32) -> PathBuf {
        self.staging.join(number.to_string())
    }

    /// It is written once the shard is in its place, and holds a random number and the launch.
    fn mark_of(&self, number: u32) -> PathBuf {
        self.folder_of(number).with_extension("done")
    }

    /// The random number, if the shard is done.
    fn token_of(&self, number: u32) -> Option<u64> {
        let mark = System.text(&self.mark_of(number))?;
        let (token, launch) = mark.split_first_chunk()?;
        let is_current = self.launch.as_ref().is_none_or(|own| own.as_bytes() == launch);
        is_current.then_some(u64::from_le_bytes(*token))
    }

    fn waiting_line(&self) -> Option<String> {
        let Shard { number, count } = self.shard;
        let missing = || (0..count).find(|it| self.token_of(*it).is_none());
        let rest = match self.export.shard {
            Some(_) => format!(", and {}/{count} is not yet", missing()?),
            // Many tasks would say the same.
            None if number > 0 => return None,
            None => String::new(),
        };
        Some(format!(
            "share {number}/{count} is done{rest}; the last to end writes the output, and one that fails can be run again with --share"
        ))
    }

    /// In place of an earlier try's.
    fn write_own(&self, request: &Request) -> io::Result<Written> {
        fs::create_dir_all(&self.staging)?;
        let draft = files::draft_folder(&self.staging)?;
        let write = |file: &mut dyn Write| self.export.format.write(request, draft.path(), file);
        let written = match self.is_file {
            true => files::publish(&draft.path().join(SHARD_FILE), write)?,
            false => write(&mut io::sink())?,
        };
        let (folder, mark) = (self.folder_of(self.shard.number), self.mark_of(self.shard.number));
        if folder.exists() {
            let _ = fs::remove_file(&mark);
            fs::remove_dir_all(&folder)?;
        }
        fs::rename(draft.path(), folder)?;
        let launch = self.launch.as_deref().unwrap_or_default();
        System.replace(&mark, &[&System.random().to_le_bytes(), launch.as_bytes()].concat())?;
        Ok(written)
    }

    /// Whether all shards are done, and this task is the one to join them.
    fn claim_join(&self) -> io::Result<bool> {
        // This task's successors come first, as they are the likeliest to be missing.
        let mut all = (self.shard.number..self.shard.count).chain(0..self.shard.number);
        // Tasks that see the same shards compete for the same name. A shard that is run again makes
        // a new one, so a task that was killed while joining is in nobody's way.
        let sum = all.try_fold(0, |sum: u64, it| Some(sum.wrapping_add(self.token_of(it)?)));
        match sum.map(|sum| System.make_folder(&self.staging.join(format!("joined-{sum:016x}")))) {
            Some(claim) if claim.is_ok() || System.has(&self.staging) => claim,
            _ => Ok(false),
        }
    }

    /// Returns what there is to say, unless shards are missing or another task has joined them.
    fn join(&self, run: &Run, index: Index, excerpt: &Excerpt) -> Result<Option<String>> {
        let (format, count) = (self.export.format, self.shard.count);
        if !self.claim_join().with_context(|| cannot_write(&self.destination))? {
            return Ok(None);
        }
        // Another task may have found a rank to be gone.
        let index = Index::load(&run.folder).unwrap_or(index);
        let first = Vec::from_iter(index.recordings(&self.ranks).into_iter().take(1));
        let job = Job::open_some(&run.folder, &first, Progress::NONE);
        let gather = |folder: &Path, file: &mut dyn Write| {
            for shard in (0..count).map(|number| self.folder_of(number)) {
                match self.is_file {
                    true => _ = io::copy(&mut File::open(shard.join(SHARD_FILE))?, file)?,
                    false => files::link_files(&shard, folder)?,
                }
            }
            Ok(Written::default())
        };
        let request = self.request(&job, excerpt, &index);
        let written = destination::publish(format, &request, &self.destination, gather)?;
        // By a rename, so that no other task sees only some of the shards.
        let gone = files::draft_folder(self.staging.parent().unwrap_or(&self.staging))?;
        fs::rename(&self.staging, gone.path())?;
        let line = format.summary(&request, relative(&self.destination), &written);
        Ok(Some(format!("{line}, from {count} shares of {}", shown(&run.folder))))
    }
}
