//! TAU's `profile.N.C.T` files: one for each thread and metric, with times in microseconds.

mod derived;
pub mod gaps;
pub mod merged;
mod metadata;
mod mpi;
mod names;
mod samples;
mod streams;
mod timers;
mod usage;

use std::fmt::{self, Display};
use std::io::{self, Read, Write};
use std::path::PathBuf;

use rexec_analysis::tau::{MERGED_FILE, METRIC_FOLDER_PREFIX, place_of};
use rexec_analysis::{Job, Process, RankRecording};
use rexec_record::stored::schema::{Category, Counter, Metric, Stream, Thread};

/// How finely `[SAMPLE]` rows tell places apart.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Resolution {
    File,
    Function,
    #[default]
    Line,
}

/// Which rows to write, as TAU's variables choose them.
#[derive(Clone, Copy, Default)]
pub struct View {
    pub call_paths: bool,
    /// How many timers a path keeps; all of them if `None`.
    pub path_depth: Option<usize>,
    pub track_messages: bool,
    pub message_matrix: bool,
    pub call_sites: bool,
    pub samples: bool,
    pub resolution: Resolution,
    /// How many callers a sample shows.
    pub unwind_depth: usize,
    /// Code without a symbol gets a row for each function, and not for each module.
    pub addresses: bool,
    pub heap: bool,
    pub footprint: bool,
    /// The classes whose tracked objects get rows, as in `TAU_MEM_CLASSES`.
    pub memory_classes: &'static str,
    pub memory_context: bool,
}

#[derive(Clone, Copy)]
pub struct Profile<'a> {
    job: &'a Job,
    part: &'a RankRecording,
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

pub fn profiles(job: &Job) -> impl Iterator<Item = Profile<'_>> {
    job.parts.iter().flat_map(|part| profiles_of(job, part))
}

pub fn profiles_of<'a>(job: &'a Job, part: &'a RankRecording) -> impl Iterator<Item = Profile<'a>> {
    part.processes.iter().flat_map(move |process| {
        let metrics = [None].into_iter().chain((0..part.checkpoint.launch.metrics.len()).map(Some));
        metrics.flat_map(move |metric| {
            (0..process.profiled_threads + process.streams().len()).map(move |thread| Profile {
                job,
                part,
                process,
                thread,
                metric,
            })
        })
    })
}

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
        if self.part.checkpoint.launch.metrics.is_empty() {
            return name.into();
        }
        PathBuf::from(format!("{METRIC_FOLDER_PREFIX}{}", self.metric_name())).join(name)
    }

    /// For a stream, the main one.
    fn thread(&self) -> &Thread {
        self.process.threads[..self.process.profiled_threads]
            .get(self.thread)
            .unwrap_or(&self.process.threads[0])
    }

    fn stream(&self) -> Option<&Stream> {
        self.process.streams().get(self.thread.checked_sub(self.process.profiled_threads)?)
    }

    fn counter(&self) -> Option<&Metric> {
        self.part.checkpoint.launch.metrics.get(self.metric?)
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
            None => self.part.own_timebase().duration_ns(raw) / 1000,
            Some(metric) if metric.is_time => raw / 1000,
            Some(_) => raw,
        }
    }

    /// It says more than symbol tables alone could tell.
    pub fn uses_debug_information(&self, view: View) -> bool {
        let mut sites =
            self.thread().paths.iter().map(|path| &self.part.checkpoint.sites[path.site as usize]);
        view.samples
            || view.call_sites
            || self.process.stored.crash.is_some()
            || sites.any(|site| {
                let is_located = matches!(site.category(), Category::Routine | Category::Function);
                site.category().is_openmp()
                    || (is_located && !self.part.places(site.code)[0].file.is_empty())
            })
    }

    fn timers(&self, view: View) -> timers::Rows {
        self.stream()
            .map_or_else(|| timers::rows(self, view), |stream| streams::rows(self, stream, view))
    }

    fn events(&self, view: View) -> Vec<(String, Summary)> {
        let usage::Events(events) = self.stream().map(streams::events).unwrap_or_else(|| {
            let mut events =
                usage::Events(mpi::events(self.part, self.process, self.thread(), view));
            events.add_usage(self, view);
            events
        });
        let sizes = events.into_iter().map(|(name, (sizes, unit))| {
            let (count, mean) = (sizes.count, sizes.sum as f64 / sizes.count as f64 * unit);
            let [max, min] = [sizes.max, sizes.min].map(|size| size as f64 * unit);
            (name, Summary { count, numbers: [max, min, mean, sizes.sum_of_squares * unit * unit] })
        });
        let counters = self.thread().counters.iter().filter(|_| self.stream().is_none());
        let counters = counters.map(|&Counter { name, count, min, max, sum, sum_of_squares }| {
            let numbers = [max, min, sum / count.max(1) as f64, sum_of_squares];
            (names::plain(self.part.name(name)), Summary { count, numbers })
        });
        sizes.chain(counters).collect()
    }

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
            writeln!(
                out,
                "{} userevents\n# eventname numevents max min mean sumsqr",
                events.len()
            )?;
        }
        events.into_iter().try_for_each(|(name, numbers)| writeln!(out, "\"{name}\" {numbers}"))
    }
}
