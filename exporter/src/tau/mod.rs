//! TAU's `profile.N.C.T` files: one for each thread and metric, with times in microseconds.

mod derived;
mod events;
pub mod merged;
mod metadata;
mod mpi;
mod names;
pub mod placeholders;
mod samples;
mod streams;
mod timers;
mod usage;

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use rexec_analysis::recording::tau::{MERGED_FILE, METRIC_FOLDER_PREFIX, place_of};
use rexec_analysis::recording::{Category, Counter, Metric, Stream, Thread};
use rexec_analysis::{Job, Process, Progress, RankRecording, durable, parallel};

use self::events::Events;
use crate::format::{Format, Info, Options, Output, Request, Timeline, Written};
pub use crate::format::{Resolution, View};

const READERS: &str = "pprof, ParaProf or Hatchet";

pub(crate) struct Tau;

fn create(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mut file = BufWriter::new(File::create(path)?);
    write(&mut file)?;
    durable::commit(file.into_inner()?)
}

impl Format for Tau {
    fn info(&self) -> Info {
        Info { name: "tau", output: Output::Profiles, timeline: Timeline::Unused }
    }

    fn is_sharded(&self, options: &Options) -> bool {
        !options.is_merged
    }

    fn write(&self, request: &Request, folder: &Path, _: &mut dyn Write) -> io::Result<Written> {
        let &Request { job, options: Options { view, is_merged, .. }, progress, .. } = request;
        if is_merged {
            create(&folder.join(MERGED_FILE), |file| merged::write(job, view, file, progress))?;
        } else {
            let write =
                |_, it: Profile| create(&folder.join(it.path()), |file| it.write(view, file));
            each_profile(job, progress, write)?;
        }
        Ok(Written::default())
    }

    fn finish(&self, request: &Request, folder: &Path, _: &mut Written) -> io::Result<()> {
        let ranks = request.ranks.iter().copied().filter(|_| !request.options.is_merged);
        let mut files = placeholders::files(request.job, ranks).into_iter();
        files.try_for_each(|(name, text)| create(&folder.join(name), |it| write!(it, "{text}")))
    }

    fn summary(&self, request: &Request, path: &Path, _: &Written) -> String {
        summary(request.job, request.options.is_merged, path)
    }
}

/// The line that tells the user of a job's profiles in `folder`.
pub fn summary(job: &Job, is_merged: bool, folder: &Path) -> String {
    let (pattern, readers) = match job.recordings.iter().any(|it| !it.launch.metrics.is_empty()) {
        _ if is_merged => (MERGED_FILE.into(), "ParaProf"),
        true => (format!("{METRIC_FOLDER_PREFIX}*/profile.*"), READERS),
        false => ("profile.*".into(), READERS),
    };
    format!("profiles: {} (for {readers})", folder.join(pattern).display())
}

/// Gives `write` each profile, with the index of its recording, on all cores.
pub fn each_profile<E: Send>(
    job: &Job,
    progress: Progress,
    write: impl Fn(usize, Profile) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let write_all = |index: usize, progress: Progress| {
        let mut profiles = profiles_of(job, &job.recordings[index]);
        profiles.try_for_each(|profile| write(index, profile).map(|()| progress.beat()))
    };
    parallel::try_each("writing profiles", job.recordings.len(), progress, write_all, |it| it)
}

/// One thread's or stream's profile, in one metric.
#[derive(Clone, Copy)]
pub struct Profile<'a> {
    job: &'a Job,
    recording: &'a RankRecording,
    process: &'a Process,
    /// Streams are numbered after the threads.
    thread: usize,
    /// Its place among the counted metrics; `None` for the time.
    metric: Option<usize>,
}

/// Readers take no `inf`, and pprof no number of hundreds of digits.
struct Number(f64);

impl Display for Number {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.0.clamp(f64::MIN, f64::MAX) {
            0.0 => write!(out, "0"),
            plain if (1e-4..1e16).contains(&plain.abs()) => write!(out, "{plain}"),
            extreme => write!(out, "{extreme:e}"),
        }
    }
}

/// What a thread's values of one user event come to.
struct Summary {
    count: u64,
    /// The largest, the smallest, the mean and the sum of squares.
    numbers: [f64; 4],
}

impl Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let [max, min, mean, squares] = self.numbers.map(Number);
        write!(out, "{} {max} {min} {mean} {squares}", self.count)
    }
}

/// Every profile of a job.
pub fn profiles(job: &Job) -> impl Iterator<Item = Profile<'_>> {
    job.recordings.iter().flat_map(|recording| profiles_of(job, recording))
}

fn profiles_of<'a>(
    job: &'a Job,
    recording: &'a RankRecording,
) -> impl Iterator<Item = Profile<'a>> {
    recording.processes.iter().flat_map(move |process| {
        let metrics = [None].into_iter().chain((0..recording.launch.metrics.len()).map(Some));
        let threads = 0..process.profiled_threads + process.gpu.streams.len();
        let pairs = metrics.flat_map(move |metric| threads.clone().map(move |it| (metric, it)));
        pairs.map(move |(metric, thread)| Profile { job, recording, process, thread, metric })
    })
}

/// Whether a file of this name holds profiles.
pub fn is_profile_name(name: &str) -> bool {
    name == MERGED_FILE || place_of(name).is_some()
}

/// Whether rexec wrote this profile, and so can write it again from a recording.
pub fn is_from_rexec(profile: impl Read) -> io::Result<bool> {
    let mut start = Vec::new();
    profile.take(512).read_to_end(&mut start)?;
    let marks = [&format!("<name>{}</name>", metadata::RUN_KEY), merged::MARK];
    Ok(marks.into_iter().any(|mark| String::from_utf8_lossy(&start).contains(mark)))
}

impl Profile<'_> {
    /// Relative to the profiles' folder.
    pub fn path(&self) -> PathBuf {
        let name = format!("profile.{}.{}.{}", self.process.rank, self.process.number, self.thread);
        if self.recording.launch.metrics.is_empty() {
            return name.into();
        }
        PathBuf::from(format!("{METRIC_FOLDER_PREFIX}{}", self.metric_name())).join(name)
    }

    /// For a stream, the main one.
    fn thread(&self) -> &Thread {
        &self.process.threads
            [if self.thread < self.process.profiled_threads { self.thread } else { 0 }]
    }

    fn stream(&self) -> Option<&Stream> {
        self.process.gpu.streams.get(self.thread.checked_sub(self.process.profiled_threads)?)
    }

    fn counter(&self) -> Option<&Metric> {
        self.recording.launch.metrics.get(self.metric?)
    }

    fn metric_name(&self) -> String {
        let name = self.counter().map_or("TIME", |metric| &metric.name);
        name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
    }

    fn measures_time(&self) -> bool {
        self.counter().is_none_or(|metric| metric.is_time)
    }

    /// Ticks and nanoseconds become microseconds.
    fn in_units(&self, raw: u64) -> u64 {
        match self.counter() {
            None => self.recording.own_timebase().duration_ns(raw) / 1000,
            Some(metric) if metric.is_time => raw / 1000,
            Some(_) => raw,
        }
    }

    /// Whether it says more than symbol tables alone could tell.
    pub fn uses_debug_information(&self, view: View) -> bool {
        let mut sites = self.thread().paths.iter().map(|path| self.recording.site(path.site));
        view.samples
            || view.call_sites
            || self.process.crash.is_some()
            || sites.any(|site| {
                let is_located = matches!(site.category, Category::Routine | Category::Function);
                site.category.is_openmp()
                    || (is_located && !self.recording.places(site.code)[0].file.is_empty())
            })
    }

    fn timers(&self, view: View) -> timers::Rows {
        if let Some(stream) = self.stream() {
            return streams::rows(self, stream, view);
        }
        let (mut rows, tree) = timers::rows(self, view);
        if view.samples {
            samples::add_rows(&mut rows, self, view, &tree);
        }
        rows
    }

    fn events(&self, view: View) -> Vec<(String, Summary)> {
        let mut events = Events::default();
        match self.stream() {
            Some(stream) => streams::add_events(&mut events, stream),
            None => {
                events.add_mpi(self, view);
                events.add_usage(self, view);
            }
        }
        let sizes = events.0.into_iter().map(|(name, (sizes, unit))| {
            let (count, mean) = (sizes.count, sizes.sum as f64 / sizes.count as f64 * unit);
            let [max, min] = [sizes.max, sizes.min].map(|size| size as f64 * unit);
            (name, Summary { count, numbers: [max, min, mean, sizes.sum_of_squares * unit * unit] })
        });
        let counters = self.thread().counters.iter().filter(|_| self.stream().is_none());
        let counters = counters.map(|&Counter { name, count, min, max, sum, sum_of_squares }| {
            let numbers = [max, min, sum / count.max(1) as f64, sum_of_squares];
            (names::plain(self.recording.name(name)), Summary { count, numbers })
        });
        sizes.chain(counters).collect()
    }

    /// Writes the file.
    pub fn write(&self, view: View, out: &mut dyn Write) -> io::Result<()> {
        let (timers, events) = (self.timers(view), self.events(view));
        writeln!(out, "{} templated_functions_MULTI_{}", timers.len(), self.metric_name())?;
        writeln!(out, "# Name Calls Subrs Excl Incl ProfileCalls # {}", metadata::xml(self, view))?;
        for (name, timers::Row { calls, subroutines, exclusive, inclusive, group }) in timers {
            writeln!(
                out,
                "\"{name}\" {calls} {subroutines} {exclusive} {inclusive} 0 GROUP=\"{group}\" "
            )?;
        }
        writeln!(out, "0 aggregates")?;
        if !events.is_empty() {
            writeln!(out, "{} userevents", events.len())?;
            writeln!(out, "# eventname numevents max min mean sumsqr")?;
        }
        events.into_iter().try_for_each(|(name, numbers)| writeln!(out, "\"{name}\" {numbers}"))
    }
}

/// The run that a profile was made of, if rexec wrote it. `start` is the start of the file.
pub fn run_name(start: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(start);
    let (_, rest) = text.split_once(&format!("<name>{}</name><value>", metadata::RUN_KEY))?;
    Some(rest.split_once('<')?.0.into())
}
