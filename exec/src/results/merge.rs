//! Writing a whole job's outputs once its ranks have ended, and saying what there is.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rexec_analysis::recording::ALL_TIME;
use rexec_analysis::report::representative_ranks;
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress, RankRecording, status};
use rexec_exporter::format::{Format, Options, Request, Shard};
use rexec_exporter::otf2::{self, Otf2};
use rexec_exporter::{perfetto, tau};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::messages::summary;
use crate::messages::{endings, resources};
use crate::results::outputs::Outputs;
use crate::results::profiles::{self, Existing};
use crate::results::trace_size::{MAX_RANKS, MAX_SLICES, SHOWN_RANKS, affordable_slices};
use crate::results::{files, symbolize};
use crate::rundir::{Event, Run};
use crate::settings::{ProfileFormat, Settings, TraceFormat, values};
use crate::terminal::{cannot_write, relative, say, shown, warn};

const MIN_SLICES: u64 = 1000;
/// A job of more is *huge*, unless its profiles are asked for. It gets none, and its merge reads
/// only a sample of its ranks, which bounds the memory and the time on a compute node.
const MAX_MERGED_RANKS: usize = 4096;
const SAMPLED_RANKS: usize = 1024;

pub fn is_huge(settings: &Settings, ranks: usize) -> bool {
    let wants_profiles =
        settings.profile_format.is_some() && settings.profile_format() != ProfileFormat::None;
    ranks > MAX_MERGED_RANKS.max(settings.trace_ranks.unwrap_or(0) as usize) && !wants_profiles
}

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    JobsEnd,
    /// `rexec finish`.
    Finish,
    /// Another command, which has its own things to say.
    Reading,
}

pub struct Merge<'a> {
    pub run: &'a Run,
    pub outputs: &'a Outputs,
    pub settings: &'a Settings,
    pub module_files: &'a [File],
    /// The merging rank's own. Its recording may have had no room to tell of it.
    pub disk_error: Option<String>,
    pub occasion: Occasion,
    pub progress: Progress<'a>,
}

/// The job's ranks on this host have ended, so their CPUs are idle. Others may be another job's.
fn take_over_cpus(job: &Job) {
    let Ok(mut cpus) = sched_getaffinity(None) else { return };
    let system = rustix::system::uname();
    let is_here = |recording: &&RankRecording| {
        recording.launch.host.as_bytes() == system.nodename().to_bytes()
    };
    let processes =
        job.recordings.iter().filter(is_here).filter_map(|recording| recording.processes.first());
    let lists = processes.filter_map(|process| process.metadata("CPUs Allowed List"));
    for theirs in lists.flat_map(|list| values::cpus(list.as_ref())) {
        (0..CpuSet::MAX_CPU).filter(|cpu| theirs.is_set(*cpu)).for_each(|cpu| cpus.set(cpu));
    }
    let _ = sched_setaffinity(None, &cpus);
}

/// The profiles that a merge has written.
struct Profiles {
    format: ProfileFormat,
    folder: PathBuf,
    /// Each rank has a folder of its own, somewhere below.
    are_apart: bool,
}

/// The trace that a merge has written.
struct Trace {
    /// The one that the run was given for it.
    folder: PathBuf,
    /// Tells the user of it.
    line: String,
    excerpt: Excerpt,
    /// The ranks whose timelines have gaps.
    gaps: Vec<u32>,
    /// The ranks that it shows, if not all.
    few: Option<Job>,
}

impl Merge<'_> {
    pub fn run(&self) -> Result<()> {
        let &Self { run, settings, module_files, progress, .. } = self;
        let ranks = run.ranks();
        let mut job = self.open(&ranks)?;
        let names = symbolize::find_names(&mut job, &run.folder, settings, module_files, progress);
        let (unnamed, speaks) = (names.finish(Some(&run.folder)), self.speaks(&job));
        if job.processes().next().is_none() {
            speaks.then(|| warn(format_args!("nothing was recorded: {}", self.why_empty(&job))));
            return Ok(());
        }
        // Each is written even if the other fails.
        let (profiles, trace) =
            (self.write_profiles(&job, ranks.len()), self.write_trace(&job, ranks.len()));
        let incomplete = || {
            format!(
                "the outputs are incomplete, but 'rexec export' can read {}",
                shown(&run.folder)
            )
        };
        let (profiles, trace) =
            (profiles.with_context(incomplete)?, trace.with_context(incomplete)?);
        if speaks {
            let gaps = trace.as_ref().map_or(&[][..], |trace| &trace.gaps);
            summary::warnings(&job, gaps, self.disk_error.as_deref()).into_iter().for_each(warn);
            unnamed.into_iter().chain(resources::warnings(&job)).for_each(warn);
            self.warn_if_displaced(&profiles, trace.as_ref());
        }
        if speaks && !settings.is_quiet() {
            self.describe_job(&job, ranks.len());
            self.describe_outputs(&job, ranks.len(), profiles, trace);
        }
        Ok(())
    }

    fn max_traced_ranks(&self) -> u32 {
        self.settings.trace_ranks.unwrap_or(MAX_RANKS)
    }

    /// Of a huge job it reads a sample from across `ranks`, with the one that failed first.
    fn open(&self, ranks: &[u32]) -> Result<Job> {
        let &Self { run, settings, progress, .. } = self;
        let is_sampled = is_huge(settings, ranks.len());
        let mut job = if is_sampled {
            let spread = (0..SAMPLED_RANKS).map(|step| ranks[step * ranks.len() / SAMPLED_RANKS]);
            let sample = BTreeSet::from_iter(spread.chain(run.first_with(Event::Failure)));
            let mut job = Job::open_some(&run.folder, &Vec::from_iter(sample), progress);
            job.missing_ranks = job.find_missing_ranks(ranks);
            job
        } else {
            Job::open_unaligned(&run.folder, progress)?
        };
        if self.occasion == Occasion::JobsEnd && settings.collector_cpus.is_none() {
            take_over_cpus(&job);
        }
        // To align several clocks means reading every timeline.
        let has_one_clock =
            job.recordings.windows(2).all(|it| it[0].clock.domain == it[1].clock.domain);
        if !is_sampled && (has_one_clock || ranks.len() <= self.max_traced_ranks() as usize) {
            job.align(&run.folder, progress);
            run.store_index(&job);
        }
        Ok(job)
    }

    /// Ranks that start far apart each merge, and only the first and the last need say so.
    fn speaks(&self, job: &Job) -> bool {
        match self.occasion {
            Occasion::JobsEnd if job.missing_ranks.is_empty() => true,
            Occasion::JobsEnd => self.run.report(Event::EarlyMerge, self.outputs.rank.unwrap_or(0)),
            Occasion::Finish => true,
            Occasion::Reading => false,
        }
    }

    fn warn_if_displaced(&self, profiles: &Profiles, trace: Option<&Trace>) {
        let (Outputs { profiles: wanted, trace: wanted_trace, .. }, run) =
            (self.outputs, &self.run.folder);
        let path = if profiles.folder == wanted.0 {
            trace.map(|it| &it.folder)
        } else {
            Some(&profiles.folder)
        };
        if path.is_some_and(|path| path.starts_with(run)) {
            let has_vanished = !wanted.0.exists() || !wanted_trace.0.exists();
            let why = if has_vanished {
                "the output folder is gone"
            } else {
                "another run has the output folder"
            };
            warn(format_args!("{why}, so this run's outputs are in {}", shown(run)));
        }
    }

    fn describe_job(&self, job: &Job, rank_count: usize) {
        let (headline, place) = (summary::headline(job), shown(&self.run.folder));
        say(match is_huge(self.settings, rank_count) {
            true => {
                format!("recorded {rank_count} ranks in {place}; these lines tell of {headline}")
            }
            false => format!("recorded {headline} in {place}"),
        });
        let told =
            self.run.first_with(Event::CrashLine).filter(|_| self.occasion == Occasion::JobsEnd);
        endings::lines(job, told).into_iter().for_each(say);
        status::deadlock_lines(job).into_iter().for_each(say);
        resources::heap_lines(job).into_iter().for_each(say);
    }

    fn describe_outputs(
        &self,
        job: &Job,
        rank_count: usize,
        profiles: Profiles,
        trace: Option<Trace>,
    ) {
        let (Profiles { format, folder, are_apart }, run) = (profiles, &self.run.folder);
        if format != ProfileFormat::None {
            let folder = if are_apart { folder.join("**") } else { folder };
            say(tau::summary(job, format == ProfileFormat::Merged, relative(&folder)));
        } else if self.settings.profile_format() != format {
            say(summary::no_profiles_line(run));
        }
        if let Some(Trace { line, excerpt, few, .. }) = &trace {
            say(line);
            few.iter()
                .flat_map(|few| summary::other_ranks_line(few, rank_count, run))
                .for_each(say);
            summary::left_out_line(job, excerpt, run).into_iter().for_each(say);
        }
        // Reading no more than the trace has bounds how long a job's end can take.
        let excerpt =
            trace.filter(|it| it.few.is_none()).map_or(Excerpt::between(0..0), |it| it.excerpt);
        summary::finding_line(job, &excerpt, self.progress).into_iter().for_each(say);
        say(summary::next_line(job, run));
    }

    /// The few ranks that stand for a large job in its trace.
    fn representatives(&self, job: &Job) -> Job {
        let &Self { run: Run { folder, .. }, settings, module_files, progress, .. } = self;
        let ranks = representative_ranks(job, self.max_traced_ranks().min(SHOWN_RANKS) as usize);
        let has_any = |it: &&RankRecording| it.processes.iter().any(|it| ranks.contains(&it.rank));
        let chosen = Vec::from_iter(job.recordings.iter().filter(has_any).map(RankRecording::rank));
        let mut few = Job::open_some(folder, &chosen, progress);
        few.align(folder, progress);
        symbolize::find_names(&mut few, folder, settings, module_files, progress);
        few.span_ns =
            few.span_ns.start.min(job.span_ns.start)..few.span_ns.end.max(job.span_ns.end);
        few
    }

    fn why_empty(&self, job: &Job) -> &str {
        match &self.disk_error {
            Some(error) => error,
            None if !job.recordings.iter().any(|recording| recording.is_finished) => {
                "the job was killed as it started"
            }
            None => {
                "is the program static or setuid, LD_PRELOAD cleared, or librexec.so from another build?"
            }
        }
    }

    fn write_profiles(&self, job: &Job, rank_count: usize) -> Result<Profiles> {
        let &Self { run, outputs, settings, progress, .. } = self;
        let is_sampled = is_huge(settings, rank_count);
        let format = if is_sampled { ProfileFormat::None } else { settings.profile_format() };
        let own_folders =
            job.recordings.iter().map(|it| outputs.own_profile_folder(run, it, progress));
        let apart: Option<Vec<_>> =
            (format == ProfileFormat::Files).then(|| own_folders.collect()).flatten();
        let (folder, view) = (outputs.profile_folder(run, progress), settings.view());
        if let Some(folders) = &apart {
            profiles::write_apart(job, view, folders, Existing::Keep, progress)?;
        } else if format != ProfileFormat::None {
            if !job.has_one_rank_per_recording() {
                // What a rank wrote alone may have other numbers in the whole job.
                tau::profiles(job).for_each(|it| _ = fs::remove_file(folder.join(it.path())));
            }
            match is_huge(settings, job.size() as usize) {
                // Few of its ranks were recorded, and the others would take too many placeholders.
                true => profiles::write(job, view, &folder, Existing::Keep, progress)?,
                false => profiles::write_all(job, settings, &folder, progress)?,
            }
        }
        Ok(Profiles { format, folder, are_apart: apart.is_some() })
    }

    /// `None` if there is no timeline.
    fn write_trace(&self, job: &Job, rank_count: usize) -> Result<Option<Trace>> {
        let file = self.outputs.trace_file(self.run, self.progress);
        let folder = file.parent().unwrap_or(Path::new(".")).to_owned();
        let is_large = rank_count > self.max_traced_ranks() as usize;
        if self.settings.trace_format == Some(TraceFormat::Otf2) && job.is_traced() {
            if !is_large {
                let _ = fs::remove_file(&file);
                return self.write_archive(job, folder).map(Some);
            }
            if otf2::ENTRIES.in_the_way(&folder).is_none() {
                let _ = fs::remove_file(folder.join(otf2::ANCHOR_FILE));
            }
            warn(summary::no_archive_line(&self.run.folder));
        }
        let few = (job.is_traced() && is_large).then(|| self.representatives(job));
        let written = job.is_traced().then(|| self.fit_trace(few.as_ref().unwrap_or(job), &file));
        if !matches!(written, Some(Ok(_))) {
            // An earlier run's would pass for this one's.
            let _ = fs::remove_file(&file);
        }
        let written = written.transpose().with_context(|| cannot_write(&file))?;
        let line = perfetto::summary(relative(&file));
        Ok(written.map(|(excerpt, gaps)| Trace { folder, line, excerpt, gaps, few }))
    }

    /// It is whole unless the user limits it, since Scalasca analyses it.
    fn write_archive(&self, job: &Job, given: PathBuf) -> Result<Trace> {
        let (&Self { run, settings, progress, .. }, mut folder) = (self, &given);
        if let Some(path) = otf2::ENTRIES.in_the_way(folder) {
            let (path, instead) = (shown(&path), shown(&run.folder));
            warn(format_args!("{path} is not rexec's, so this run's trace is in {instead}"));
            folder = &run.folder;
        }
        // If this one fails, an earlier run's would pass for it.
        let file = folder.join(otf2::ANCHOR_FILE);
        let _ = fs::remove_file(&file);
        let excerpt = Excerpt::of(job, ALL_TIME, settings.trace_slices, progress);
        let request = Request {
            job,
            ranks: Vec::from_iter(job.ranks()),
            group_size: 1,
            excerpt: &excerpt,
            shard: Shard::WHOLE,
            options: Options {
                extras: settings.otf2_with.unwrap_or_default(),
                ..Options::default()
            },
            progress,
        };
        let written = files::publish_entries(folder, otf2::ENTRIES.names, |draft| {
            let mut written = Otf2.write(&request, draft, &mut io::sink())?;
            Otf2.finish(&request, draft, &mut written).map(|()| written)
        });
        let written = written.with_context(|| cannot_write(&file))?;
        let line = Otf2.summary(&request, relative(folder), &written);
        Ok(Trace { folder: given, line, excerpt, gaps: written.gaps, few: None })
    }

    /// Returns what is shown, and the ranks that have gaps. Short of room, it shows less.
    fn fit_trace(&self, job: &Job, file: &Path) -> io::Result<(Excerpt, Vec<u32>)> {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let (folder, progress) = (file.parent().unwrap_or(Path::new(".")), self.progress);
        let options = Options { view: self.settings.view(), ..Options::default() };
        let mut max = self.settings.trace_slices.unwrap_or_else(|| affordable_slices(job));
        loop {
            let excerpt = Excerpt::of(job, ALL_TIME, Some(max), progress);
            let written = files::publish(file, |it| {
                perfetto::write(job, &excerpt, Shard::WHOLE, options, folder, it, progress)
            });
            match written.as_ref().map_err(io::Error::kind) {
                Err(StorageFull | QuotaExceeded | FileTooLarge) if max > MIN_SLICES => {
                    max = max.min(8 * MAX_SLICES) / 8
                }
                _ => return Ok((excerpt, written?.gaps)),
            }
        }
    }
}
