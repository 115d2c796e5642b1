//! Writing a whole job's outputs once its ranks have ended, and saying what there is.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rexec_analysis::report::telling_ranks;
use rexec_analysis::{Excerpt, Job, RankRecording, status};
use rexec_exporter::tau;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::messages::summary::{self, shown};
use crate::messages::{endings, resources};
use crate::results::naming;
use crate::results::outputs::{self, Outputs};
use crate::results::profiles::{self, Existing};
use crate::results::trace_size::{MAX_SLICES, affordable_slices};
use crate::rundir::{Event, Run};
use crate::settings::{ProfileFormat, Settings, values};
use crate::terminal::{say, warn};

const MIN_SLICES: u64 = 1000;
/// A job of more ranks is large, and only so many of its timelines are read.
const MAX_RANKS: u32 = 256;
const TELLING_RANKS: u32 = 16;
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
    pub progress: &'a dyn Fn(),
}

/// The job's ranks on this host have ended, so their CPUs are idle. Others may be another job's.
fn take_over_cpus(job: &Job) {
    let Ok(mut cpus) = sched_getaffinity(None) else { return };
    let system = rustix::system::uname();
    let is_here = |part: &&RankRecording| {
        part.checkpoint.launch.host.as_bytes() == system.nodename().to_bytes()
    };
    let processes = job.parts.iter().filter(is_here).filter_map(|part| part.processes.first());
    let lists = processes.filter_map(|process| process.fact("CPUs Allowed List"));
    for theirs in lists.flat_map(|list| values::cpus(list.as_ref())) {
        (0..CpuSet::MAX_CPU).filter(|cpu| theirs.is_set(*cpu)).for_each(|cpu| cpus.set(cpu));
    }
    let _ = sched_setaffinity(None, &cpus);
}

impl Merge<'_> {
    /// From across the range of `ranks`, with the one that failed first.
    fn open_sample(&self, ranks: &[u32]) -> Job {
        let spread = (0..SAMPLED_RANKS).map(|step| ranks[step * ranks.len() / SAMPLED_RANKS]);
        let sample =
            Vec::from_iter(BTreeSet::from_iter(spread.chain(self.run.first_with(Event::Failure))));
        let job = Job::open_parts(&self.run.folder, &sample, self.progress);
        Job { missing_ranks: job.find_missing_ranks(ranks), ..job }
    }

    pub fn run(&self) -> Result<()> {
        let &Self { run, settings, occasion, progress, .. } = self;
        let ranks = run.ranks();
        let is_sampled = is_huge(settings, ranks.len());
        let mut job = match is_sampled {
            true => self.open_sample(&ranks),
            false => Job::open_unaligned(&run.folder, progress)?,
        };
        if occasion == Occasion::JobsEnd && settings.collector_cpus.is_none() {
            take_over_cpus(&job);
        }
        let most_ranks = settings.trace_ranks.unwrap_or(MAX_RANKS);
        let is_large = ranks.len() > most_ranks as usize;
        let has_one_clock = || {
            job.parts
                .windows(2)
                .all(|two| two[0].checkpoint.clock.domain == two[1].checkpoint.clock.domain)
        };
        if !is_sampled && (!is_large || has_one_clock()) {
            job.align(&run.folder, progress);
            run.store_index(&job);
        }
        let unnamed =
            naming::name_code(&mut job, &run.folder, settings, self.module_files, progress);
        // Ranks that start far apart each merge, and only the first and the last need say so.
        let speaks = match occasion {
            Occasion::JobsEnd => {
                job.missing_ranks.is_empty()
                    || run.report(Event::EarlyMerge, self.outputs.rank.unwrap_or(0))
            }
            _ => occasion == Occasion::Finish,
        };
        if job.processes().next().is_none() {
            speaks.then(|| warn(format_args!("nothing was recorded: {}", self.why_empty(&job))));
            return Ok(());
        }

        let format = if is_sampled { ProfileFormat::None } else { settings.profile_format() };
        let apart: Option<Vec<_>> = match format {
            ProfileFormat::Files => job
                .parts
                .iter()
                .map(|it| self.outputs.own_profile_folder(run, it, progress))
                .collect(),
            _ => None,
        };
        let folder = self.outputs.profile_folder(run, progress);
        let written = match format {
            ProfileFormat::None => Ok(()),
            _ => self.write_profiles(&job, &folder, apart.as_deref()),
        };
        let file = self.outputs.trace_file(run, progress);
        let is_traced = job.parts.iter().any(|part| part.checkpoint.launch.traced);
        let few = (is_traced && is_large)
            .then(|| self.telling_part_of(&job, most_ranks.min(TELLING_RANKS)));
        let trace =
            is_traced.then(|| self.write_trace(few.as_ref().unwrap_or(&job), &file)).transpose();
        if !matches!(trace, Ok(Some(_))) {
            // An earlier run's would pass for this one's.
            let _ = fs::remove_file(&file);
        }
        let trace = written.and(trace).with_context(|| {
            format!(
                "the outputs are incomplete, but 'rexec export' can read {}",
                shown(&run.folder)
            )
        })?;
        if !speaks {
            return Ok(());
        }

        let gaps = trace.as_ref().map_or(&[][..], |(gaps, _)| gaps);
        summary::warnings(&job, gaps, self.disk_error.as_deref()).into_iter().for_each(warn);
        unnamed.into_iter().chain(resources::warnings(&job)).for_each(warn);
        let where_to = if folder == self.outputs.profiles.0 { &file } else { &folder };
        if where_to.starts_with(&run.folder) && (is_traced || where_to == &folder) {
            let has_vanished = !self.outputs.profiles.0.exists() || !self.outputs.trace.0.exists();
            let why = if has_vanished {
                "the output folder is gone"
            } else {
                "another run has the output folder"
            };
            warn(format_args!("{why}, so this run's outputs are in {}", shown(&run.folder)));
        }
        if !settings.is_quiet() {
            let (headline, place) = (summary::headline(&job), shown(&run.folder));
            say(match is_sampled {
                true => format!(
                    "recorded {} ranks in {place}; these lines tell of {headline}",
                    ranks.len()
                ),
                false => format!("recorded {headline} in {place}"),
            });
            let told = run.first_with(Event::CrashLine).filter(|_| occasion == Occasion::JobsEnd);
            endings::lines(&job, told).into_iter().for_each(say);
            status::deadlock_lines(&job).into_iter().for_each(say);
            resources::heap_lines(&job).into_iter().for_each(say);
            if format != ProfileFormat::None {
                let folder = if apart.is_some() { folder.join("**") } else { folder };
                let pattern = profiles::pattern(&job, format, &folder);
                say(summary::profiles_line(&pattern));
            } else if settings.profile_format() != format {
                say(summary::no_profiles_line(&run.folder));
            }
            if let Some((_, excerpt)) = &trace {
                say(summary::trace_line(&file));
                few.iter()
                    .flat_map(|few| summary::other_ranks_line(few, ranks.len(), &run.folder))
                    .for_each(say);
                summary::left_out_line(&job, excerpt, &run.folder).into_iter().for_each(say);
            }
            // Reading no more than the trace has bounds how long a job's end can take.
            let excerpt =
                trace.filter(|_| !is_large).map_or(Excerpt::NOTHING, |(_, excerpt)| excerpt);
            summary::finding_line(&job, &excerpt, progress).into_iter().for_each(say);
            say(summary::next_line(&job, &run.folder));
        }
        Ok(())
    }

    fn telling_part_of(&self, job: &Job, count: u32) -> Job {
        let (folder, ranks) = (&self.run.folder, telling_ranks(job, count as usize));
        let parts = job
            .parts
            .iter()
            .filter(|part| part.processes.iter().any(|it| ranks.contains(&it.rank)));
        let mut few =
            Job::open_parts(folder, &Vec::from_iter(parts.map(RankRecording::rank)), self.progress);
        few.align(folder, self.progress);
        naming::find_names(&mut few, folder, self.settings, self.module_files, self.progress);
        Job {
            span_ns: few.span_ns.start.min(job.span_ns.start)..few.span_ns.end.max(job.span_ns.end),
            ..few
        }
    }

    fn why_empty(&self, job: &Job) -> &str {
        match &self.disk_error {
            Some(error) => error,
            None if !job.parts.iter().any(|part| part.checkpoint.last) => {
                "the job was killed as it started"
            }
            None => {
                "is the program static or setuid, LD_PRELOAD cleared, or librexec.so from another build?"
            }
        }
    }

    /// `apart` has a folder for each part, if the ranks have their own.
    fn write_profiles(&self, job: &Job, folder: &Path, apart: Option<&[PathBuf]>) -> Result<()> {
        if let Some(folders) = apart {
            let view = self.settings.view();
            return profiles::write_apart(job, view, folders, Existing::Keep, self.progress);
        }
        if !job.parts_keep_to_their_ranks() {
            // What a rank wrote alone may have other numbers in the whole job.
            tau::profiles(job).for_each(|profile| _ = fs::remove_file(folder.join(profile.path())));
        }
        if is_huge(self.settings, job.size() as usize) {
            // Few of its ranks were recorded, and the gaps would take too many stand-ins.
            return profiles::write(
                job,
                self.settings.view(),
                folder,
                Existing::Keep,
                self.progress,
            );
        }
        profiles::write_all(job, self.settings, folder, Existing::Keep, self.progress)
    }

    /// Returns the ranks that have gaps, and what is shown. Short of room, it shows less.
    fn write_trace(&self, job: &Job, file: &Path) -> Result<(Vec<u32>, Excerpt)> {
        let lacks_room = |error: &anyhow::Error| {
            use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
            let kind = error.downcast_ref().map(io::Error::kind);
            matches!(kind, Some(StorageFull | QuotaExceeded | FileTooLarge))
        };
        let mut most = self.settings.trace_slices.unwrap_or_else(|| affordable_slices(job));
        loop {
            let excerpt = Excerpt::of(job, Excerpt::ALL_TIME, Some(most), self.progress);
            match outputs::write_trace(job, &excerpt, file, self.progress) {
                Err(error) if lacks_room(&error) && most > MIN_SLICES => {
                    most = most.min(8 * MAX_SLICES) / 8
                }
                result => return Ok((result?, excerpt)),
            }
        }
    }
}
