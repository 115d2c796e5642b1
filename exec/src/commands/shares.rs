//! One export by several tasks, with no message between them.
//!
//! Each puts its share in a hidden folder beside the destination, by a rename. Whoever then finds
//! all shares there puts them together. None waits for another, so one that failed can be run later.
//! The shares stay whole until the output is, so that last step can be repeated too.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rexec_analysis::{Excerpt, Job, Ranks, load_index};
use rexec_exporter::parquet::{self, Layout};
use rexec_exporter::perfetto::{self, Piece};
use rexec_record::stored::INDEX_FILE;
use rexec_record::stored::schema::Index;
use xxhash_rust::xxh3::xxh3_64;

use crate::commands::export::{Export, Format, make_way_for_profiles};
use crate::commands::{reading, tables};
use crate::launch::rank;
use crate::messages::summary::{self, cannot_write, shown};
use crate::results::outputs::TRACE_FILE;
use crate::results::profiles::{self, Existing};
use crate::results::{files, naming};
use crate::rundir::{Folders, Host, Life, Run, System, once};
use crate::settings::{SETTINGS, Settings};
use crate::terminal::{misuse, say, warn};

#[derive(Clone, Copy)]
pub struct Share {
    pub number: u32,
    pub count: u32,
}

impl Share {
    pub fn new(number: u32, count: u32) -> Option<Self> {
        (number < count).then_some(Self { number, count })
    }

    pub fn of_this_task() -> Option<Self> {
        let place = rank::place();
        Self::new(place.rank, place.size?)
    }

    /// Ranks that share a file of the tables stay together.
    fn of(self, parts: &[u32], layout: Layout) -> Vec<u32> {
        let files: Vec<_> = parts
            .chunk_by(|a, b| layout.first_rank_beside(*a) == layout.first_rank_beside(*b))
            .collect();
        let start_of = |number: u32| (files.len() * number as usize).div_ceil(self.count as usize);
        files[start_of(self.number)..start_of(self.number + 1)].concat()
    }
}

/// If the run has none, or only `outdated`, one task makes it for all.
fn index(settings: &Settings, run: &Run, outdated: Option<&Index>) -> Result<Index> {
    let stored = || {
        System.revalidate(&run.folder.join(INDEX_FILE));
        load_index(&run.folder).filter(|index| Some(index) != outdated)
    };
    let make = |progress: &dyn Fn()| {
        ensure!(
            run.watch_some().await_life(progress) != Life::Running,
            "{} is still being recorded, so tasks cannot share it",
            shown(&run.folder)
        );
        let mut job = Job::open(&run.folder, progress)?;
        naming::name_code(&mut job, &run.folder, settings, &[], progress);
        run.store_index(&job);
        Ok(job.index())
    };
    // Where the run cannot be written to, each task makes its own.
    let (task, mut own) = (run.folder.join(".indexing"), None);
    once(&System, &task, || stored().is_some(), &|| {}, |progress| own = Some(make(progress)));
    own.or_else(|| stored().map(Ok)).unwrap_or_else(|| make(&|| {}))
}

struct Task<'a> {
    settings: &'a Settings,
    export: &'a Export,
    share: Share,
    ranks: Ranks,
    destination: PathBuf,
    /// Where the shares meet.
    meeting: PathBuf,
    /// The launcher's job, if that gave out the shares. Then those of earlier tries do not count.
    launch: Option<String>,
}

pub fn export(settings: &Settings, export: &Export, run: &Run, share: Share) -> Result<()> {
    if settings.trace_slices.is_some_and(|most| most != u64::MAX) {
        return Err(misuse("tasks cannot share --trace-slices; use --from and --to"));
    }
    let ranks = export.ranks.clone().unwrap_or_else(Ranks::all);
    let open = |index: &Index| {
        let own = share.of(&ranks.expected_in(index), Layout::of(index));
        Job::open_indexed(&run.folder, index, &own)
    };
    let mut index = index(settings, run, None)?;
    let mut job = open(&index);
    let has_found_a_change = job.is_none();
    if has_found_a_change {
        index = self::index(settings, run, Some(&index))?;
        job = open(&index);
    }
    let mut job = job.with_context(|| format!("{} is changing", shown(&run.folder)))?;
    ensure!(!ranks.parts_in(&index).is_empty(), "{} has none of those ranks", job.name);
    job.keep_ranks(&ranks);
    naming::name_code(&mut job, &run.folder, settings, &[], &|| {}).into_iter().for_each(warn);

    let destination = export.destination(settings)?;
    let folder = if export.format == Format::Perfetto { destination.parent() } else { None };
    let Export { format, from, to, .. } = export;
    let matters = |flag: &str| {
        !["quiet", "config"].contains(&flag)
            && SETTINGS.iter().any(|it| it.flag == flag && it.for_export)
    };
    let options: Vec<_> = settings.facts().into_iter().filter(|it| matters(&it.key)).collect();
    let source = (&run.folder, run.job());
    let identity = format!(
        "{:?}",
        (source, destination.file_name(), format, &ranks, from, to, share.count, options)
    );
    let meeting = folder
        .unwrap_or(&destination)
        .join(format!(".rexec-shares-{:016x}", xxh3_64(identity.as_bytes())));
    let launch = rank::place().job_id.filter(|_| export.share.is_none());
    let task = Task { settings, export, share, ranks, destination, meeting, launch };

    let gaps = task.write_own(&job, Layout::of(&index))?;
    let line = task.put_together(run, index)?;
    // Many tasks would say the same of the ranks that none has.
    if line.is_none() && !has_found_a_change {
        job.missing_ranks.clear();
        job.problems.clear();
    }
    reading::warn_about(&job, &gaps);
    if !settings.is_quiet() {
        line.or_else(|| task.waiting_line()).into_iter().for_each(say);
    }
    Ok(())
}

impl Task<'_> {
    fn place_of(&self, number: u32) -> PathBuf {
        self.meeting.join(number.to_string())
    }

    /// It is written once the share is in its place, and holds a random number and the launch.
    fn mark_of(&self, number: u32) -> PathBuf {
        self.place_of(number).with_extension("done")
    }

    /// The random number, if the share is done.
    fn token_of(&self, number: u32) -> Option<u64> {
        let mark = System.text(&self.mark_of(number))?;
        let (token, launch) = mark.split_first_chunk()?;
        self.launch
            .as_ref()
            .is_none_or(|own| own.as_bytes() == launch)
            .then_some(u64::from_le_bytes(*token))
    }

    /// This task's successors come first, as they are the likeliest to be missing.
    fn all(&self) -> impl Iterator<Item = u32> {
        (self.share.number..self.share.count).chain(0..self.share.number)
    }

    fn waiting_line(&self) -> Option<String> {
        let Share { number, count } = self.share;
        let rest = match self.export.share {
            Some(_) => format!(
                ", and {}/{count} is not yet",
                (0..count).find(|it| self.token_of(*it).is_none())?
            ),
            // Many tasks would say the same.
            None if number > 0 => return None,
            None => String::new(),
        };
        Some(format!(
            "share {number}/{count} is done{rest}; the last to end writes the output, and one that fails can be run again with --share"
        ))
    }

    /// Returns the ranks whose timelines have gaps.
    fn write_own(&self, job: &Job, layout: Layout) -> Result<Vec<u32>> {
        let (bounds, Share { number, count }) = (self.export.bounds(job)?, self.share);
        let failure = || cannot_write(&self.destination);
        let draft = fs::create_dir_all(&self.meeting)
            .and_then(|()| files::draft_folder(&self.meeting))
            .with_context(failure)?;
        let folder = draft.path();
        let gaps = match self.export.format {
            Format::Parquet => parquet::write(job, bounds, layout, folder),
            Format::Perfetto => files::publish(&folder.join(TRACE_FILE), |file| {
                perfetto::write(
                    job,
                    &Excerpt { bounds, left_out: None },
                    Piece { number, count, folder },
                    file,
                    &|| {},
                )
            }),
            _ => Ok(profiles::write(job, self.settings.view(), folder, Existing::Replace, &|| {})
                .map(|()| Vec::new())?),
        };
        let gaps = gaps.with_context(failure)?;
        self.hand_in(folder).map(|()| gaps).with_context(failure)
    }

    /// In place of an earlier try's.
    fn hand_in(&self, draft: &Path) -> io::Result<()> {
        let (place, mark) = (self.place_of(self.share.number), self.mark_of(self.share.number));
        if place.exists() {
            let _ = fs::remove_file(&mark);
            fs::remove_dir_all(&place)?;
        }
        fs::rename(draft, place)?;
        let launch = self.launch.as_deref().unwrap_or_default();
        System.replace(&mark, &[&System.random().to_le_bytes(), launch.as_bytes()].concat())
    }

    /// What there is to say, unless shares are missing or another task has done it.
    fn put_together(&self, run: &Run, index: Index) -> Result<Option<String>> {
        let count = self.share.count;
        // Those who see the same shares compete for the same name. A share that is run again makes
        // a new one, so a task that was killed here is in nobody's way.
        let sum = self.all().try_fold(0, |sum: u64, it| Some(sum.wrapping_add(self.token_of(it)?)));
        let is_first =
            sum.map(|sum| System.make_folder(&self.meeting.join(format!("joined-{sum:016x}"))));
        match is_first {
            Some(Ok(true)) => {}
            Some(Err(error)) if System.has(&self.meeting) => {
                return Err(error).with_context(|| cannot_write(&self.destination));
            }
            _ => return Ok(None),
        }
        let (shares, destination) =
            (Vec::from_iter((0..count).map(|it| self.place_of(it))), &self.destination);
        let gather_in =
            |folder: &Path| shares.iter().try_for_each(|share| files::link_files(share, folder));
        let line = match self.export.format {
            Format::Parquet => files::draft_folder(&self.meeting).and_then(|whole| {
                gather_in(whole.path())?;
                tables::publish(whole.path(), destination).map(|()| tables::line(destination))
            }),
            Format::Perfetto => files::publish(destination, |file| {
                let append = |share: &PathBuf| {
                    io::copy(&mut File::open(share.join(TRACE_FILE))?, file).map(drop)
                };
                shares.iter().try_for_each(append).map(|()| summary::trace_line(destination))
            }),
            _ => {
                // Another task may have found a rank to be gone.
                let index = load_index(&run.folder).unwrap_or(index);
                Ok(self.put_profiles_together(run, &index, gather_in)?)
            }
        };
        let line = line.with_context(|| cannot_write(destination))?;
        // By a rename, so that no other task sees some of the shares.
        let gone = files::draft_folder(self.meeting.parent().unwrap_or(&self.meeting))?;
        fs::rename(&self.meeting, gone.path())?;
        Ok(Some(format!("{line}, from {count} shares of {}", shown(&run.folder))))
    }

    fn put_profiles_together(
        &self,
        run: &Run,
        index: &Index,
        gather_in: impl Fn(&Path) -> io::Result<()>,
    ) -> Result<String> {
        let (folder, parts) = (&self.destination, self.ranks.parts_in(index));
        let first = Job::open_parts(&run.folder, &parts[..parts.len().min(1)], &|| {});
        make_way_for_profiles(folder)?;
        gather_in(folder).with_context(|| cannot_write(folder))?;
        let ranks = index.parts.iter().flat_map(|part| &part.ranks).copied();
        profiles::write_stand_ins(
            &first,
            ranks.filter(|rank| self.ranks.contains(*rank)),
            folder,
            &|| {},
        )?;
        Ok(summary::profiles_line(&profiles::pattern(
            &first,
            self.settings.profile_format(),
            folder,
        )))
    }
}
