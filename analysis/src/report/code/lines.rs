//! Each source line's time, beside its text.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::source_file::SourceFile;
use super::stacks::{Frame, Stacks};
use crate::humanize::{file_name, printable};
use crate::recording::names::Owner;
use crate::recording::stacks::Place;
use crate::report::Spread;
use crate::report::amounts::share;

/// Unless a file or a function is named, so many files are shown.
const MAX_FILES: usize = 8;
/// Of those, the lines that have this share of all time, and at most so many in each.
const MIN_SHARE: f64 = 0.005;
const MAX_HOT_LINES: usize = 40;
/// How many lines are shown around one that has time.
const CONTEXT: u32 = 2;
/// How far above its first line with time a function's name is looked for.
const MAX_PREAMBLE: u32 = 200;
/// How far a file server's clock is taken to be off, at most.
const CLOCK_ERROR: Duration = Duration::from_secs(24 * 3600);

/// Some lines of one source file.
#[derive(Serialize)]
pub struct Listing {
    /// Its path, as the program has it.
    pub file: String,
    /// The time of the stacks that pass through the file, or through the function that was named.
    pub seconds: f64,
    /// A sentence on why the text is missing, or may not fit the times.
    pub problem: Option<String>,
    /// In order.
    pub lines: Vec<SourceLine>,
}

/// One line.
#[derive(Serialize)]
pub struct SourceLine {
    /// From 1.
    pub number: u32,
    /// Without tabs or control characters. Where the file lacks the line, its function in brackets.
    pub text: String,
    /// Absent if no sample or call is there.
    pub time: Option<LineTime>,
}

/// A line's time, added up over threads.
#[derive(Clone, Default, Serialize)]
pub struct LineTime {
    /// With what it calls.
    pub seconds: f64,
    /// Of all sampled time and all calls.
    pub share: f64,
    /// Of the samples in the line itself, or in a runtime's code that it calls, such as `memcpy`.
    pub self_seconds: f64,
    /// The part of `seconds` in MPI, at locks and waiting for other threads.
    pub wait_seconds: f64,
    /// Of `seconds`, over all ranks.
    pub spread: Spread,
}

#[derive(Default)]
struct TimedFile<'a> {
    seconds: f64,
    /// Each with one of its frames.
    lines: BTreeMap<u32, (LineTime, &'a Place<'a>)>,
}

/// Whether `given` is the end of `path`, by whole components.
fn names_file(given: &Path, path: &Path) -> bool {
    let plain = given.components().filter(|it| matches!(it, Component::Normal(_)));
    let plain = PathBuf::from_iter(plain);
    plain.file_name().is_some() && path.ends_with(plain)
}

fn shared_components(a: &Path, b: &Path) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}

impl Stacks<'_> {
    /// By path, with the lines of the frames that `is_wanted` takes.
    fn timed_files(&self, is_wanted: impl Fn(&Frame) -> bool) -> BTreeMap<&str, TimedFile<'_>> {
        let wanted = self.frames.iter().map(|frame| {
            frame.place().filter(|it| !it.file.is_empty() && it.line > 0 && is_wanted(frame))
        });
        let wanted = Vec::from_iter(wanted);
        let (mut files, total) = (BTreeMap::<&str, TimedFile>::new(), self.total());
        let (mut seen, mut of_ranks) = (FxHashSet::default(), FxHashMap::<_, Vec<_>>::default());
        for (&rank, amounts) in &self.seconds {
            for (&node, &seconds) in amounts {
                let is_wait = matches!(self.innermost(node), Frame::Call { is_wait: true, .. });
                // What a runtime does for a line, such as Python's interpreter, is the line's own.
                let own_depth = match self.innermost(node) {
                    Frame::Code(_, owner) => Some(usize::from(*owner == Owner::Runtime)),
                    Frame::Call { .. } => None,
                };
                seen.clear();
                for (depth, id) in self.stack(node).enumerate() {
                    let Some(place @ &Place { file: path, line, .. }) = wanted[id] else {
                        continue;
                    };
                    let file = files.entry(path).or_default();
                    // A recursion counts once. Line 0 stands for the whole file.
                    if seen.insert((path, 0)) {
                        file.seconds += seconds;
                    }
                    if seen.insert((path, line)) {
                        let (time, _) =
                            file.lines.entry(line).or_insert((LineTime::default(), place));
                        time.seconds += seconds;
                        time.self_seconds += if Some(depth) <= own_depth { seconds } else { 0.0 };
                        time.wait_seconds += if is_wait { seconds } else { 0.0 };
                        let ranks = of_ranks.entry((path, line)).or_default();
                        match ranks.last_mut() {
                            Some((last, sum)) if *last == rank => *sum += seconds,
                            _ => ranks.push((rank, seconds)),
                        }
                    }
                }
            }
        }
        for (path, file) in &mut files {
            for (line, (time, _)) in &mut file.lines {
                time.share = share(time.seconds, total);
                time.spread = self.spread(&of_ranks[&(*path, *line)]);
            }
        }
        files
    }

    /// `amounts` are in rank order, and lack the ranks that have none.
    fn spread(&self, amounts: &[(u32, f64)]) -> Spread {
        let known = amounts.iter().map(|(rank, _)| Some(rank)).chain([None]);
        let idle = self.seconds.keys().zip(known).find(|(rank, known)| Some(*rank) != *known);
        let all = || amounts.iter().copied().chain(idle.map(|(rank, _)| (*rank, 0.0)));
        let (min_rank, min) = all().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let (max_rank, max) = all().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let mean = all().map(|(_, seconds)| seconds).sum::<f64>() / self.seconds.len() as f64;
        Spread { rank_count: amounts.len() as u32, min, min_rank, mean, max, max_rank }
    }

    /// The hot lines of the hottest files: the user's own, if there are any.
    pub fn hot_source(&self) -> Vec<Listing> {
        let own = Some(self.timed_files(|frame| frame.owner() == Owner::User))
            .filter(|it| !it.is_empty());
        let mut files = Vec::from_iter(own.unwrap_or_else(|| self.timed_files(|_| true)));
        files.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
        let listing = |(path, file): &(&str, TimedFile)| {
            let mut hot =
                Vec::from_iter(file.lines.iter().filter(|(_, it)| it.0.share >= MIN_SHARE));
            hot.sort_by(|a, b| b.1.0.seconds.total_cmp(&a.1.0.seconds));
            let around =
                hot.iter().take(MAX_HOT_LINES).map(|(line, _)| with_context(**line, **line));
            (!hot.is_empty()).then(|| self.listing(path, file, None, |_| around.collect()))
        };
        let mut listings = Vec::from_iter(files.iter().filter_map(listing).take(4 * MAX_FILES));
        // Libraries that were built elsewhere would crowd out the files that can be read.
        listings.sort_by_key(|it| !self.locate(&it.file).is_file());
        listings.truncate(MAX_FILES);
        listings
    }

    /// A whole file or a whole function. `None` if `target` names neither.
    pub fn source_of(&self, target: &str) -> Result<Option<Vec<Listing>>> {
        let (given, all) = (Path::new(target), self.timed_files(|_| true));
        let whole = |lines: &[String]| vec![1..=lines.len() as u32];
        // A file at hand stands in for the one that it is most like, as after a move.
        let likeness = |path: &str| match given.canonicalize() {
            Ok(given) if self.locate(path).canonicalize().is_ok_and(|it| it == given) => usize::MAX,
            Ok(given) if given.is_file() && !self.locate(path).exists() => {
                shared_components(&given, Path::new(path))
            }
            _ => 0,
        };
        let nearest =
            all.iter().map(|it| (likeness(it.0), it)).max_by_key(|(likeness, _)| *likeness);
        if let Some((1.., (path, file))) = nearest {
            return Ok(Some(vec![self.listing(path, file, Some(given), whole)]));
        }
        let named = all.iter().filter(|(path, _)| names_file(given, Path::new(path)));
        let named = Vec::from_iter(named.map(|(path, file)| self.listing(path, file, None, whole)));
        if !named.is_empty() {
            return Ok(Some(named));
        }

        let functions = self.functions_named(target);
        let Some(first) = functions.first() else { return Ok(None) };
        let files = self.timed_files(|frame| functions.contains(frame.function()));
        if files.is_empty() {
            bail!("{first} has no source lines; build it with -g, or give --debug-dirs");
        }
        let listing = |(path, file): (&&str, &TimedFile)| {
            self.listing(path, file, None, |lines| function_spans(file, lines))
        };
        let mut listings = Vec::from_iter(files.iter().map(listing));
        listings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        Ok(Some(listings))
    }

    /// The names of the source files that have any time.
    pub fn file_names(&self) -> BTreeSet<&str> {
        self.frames
            .iter()
            .filter_map(Frame::place)
            .map(|it| file_name(it.file))
            .filter(|it| !it.is_empty())
            .collect()
    }

    /// A relative path is from where the program ran or, failing that, from here.
    fn locate(&self, path: &str) -> PathBuf {
        let folder = self.job.processes().find_map(|(_, process)| process.metadata("CWD"));
        let there = folder.map(|folder| Path::new(folder).join(path));
        there.filter(|it| it.exists()).unwrap_or_else(|| path.into())
    }

    /// The latest time at which the code can have been made from its source, and its name. A file's
    /// time is compared with other files', as a file server has a clock of its own.
    fn built(&self, place: &Place) -> (SystemTime, &'static str) {
        let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
        let run = self.job.recordings.first().and_then(|it| it.folder.parent());
        let files = run.and_then(|run| run.read_dir().ok()).into_iter().flatten().flatten();
        let recorded = files.take(1000).filter_map(|entry| modified(&entry.path()));
        // A copy of the recording has later times than the run.
        let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(self.job.span_ns.start);
        let ran = recorded.fold(started + CLOCK_ERROR, SystemTime::min);
        match &place.module[..] {
            "" => (ran, "run"),
            module => (modified(Path::new(module)).map_or(ran, |linked| linked.min(ran)), "build"),
        }
    }

    /// `choose` is given the file's lines, and says which to show.
    fn listing(
        &self,
        path: &str,
        file: &TimedFile,
        stand_in: Option<&Path>,
        choose: impl FnOnce(&[String]) -> Vec<RangeInclusive<u32>>,
    ) -> Listing {
        let (name, location) =
            (file_name(path), stand_in.map_or_else(|| self.locate(path), Into::into));
        let (text, problem) = match SourceFile::read(&location) {
            Ok(SourceFile { lines, modified }) => {
                let modules =
                    BTreeMap::from_iter(file.lines.values().map(|(_, it)| (&it.module, *it)));
                let built = modules.into_values().map(|place| self.built(place)).min();
                let is_short = file.lines.keys().any(|line| *line as usize > lines.len());
                let problem = match built.filter(|(time, _)| modified > *time) {
                    Some((_, what)) => Some(format!(
                        "{name} is newer than the {what}, so its lines may have moved."
                    )),
                    None => {
                        is_short.then(|| format!("{name} is shorter than the file that was built."))
                    }
                };
                (lines, problem)
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => (
                Vec::new(),
                Some(format!("{name} is missing; if it has moved, give rexec annotate its path.")),
            ),
            Err(error) => (Vec::new(), Some(format!("{name} cannot be read: {error}."))),
        };
        let (spans, length) = (choose(&text), text.len() as u32);
        let is_whole = spans == [1..=length];
        let timed = file.lines.keys().copied();
        let timed = timed.filter(|line| is_whole || spans.iter().any(|span| span.contains(line)));
        let with_text = spans.iter().flat_map(|span| *span.start()..=length.min(*span.end()));
        let line = |number: u32| {
            let timed = file.lines.get(&number);
            let function = || timed.map(|(_, place)| printable(&format!("[{}]", place.short)));
            let text = text.get(number as usize - 1).cloned().or_else(function).unwrap_or_default();
            SourceLine { number, text, time: timed.map(|(time, _)| time.clone()) }
        };
        let lines = BTreeSet::from_iter(with_text.chain(timed)).into_iter().map(line).collect();
        Listing { file: path.into(), seconds: file.seconds, problem, lines }
    }
}

fn with_context(first: u32, last: u32) -> RangeInclusive<u32> {
    first.saturating_sub(CONTEXT).max(1)..=last.saturating_add(CONTEXT)
}

/// For each function, from the line that has its name to its last line with time. A recording does
/// not say where a function starts.
fn function_spans(file: &TimedFile, text: &[String]) -> Vec<RangeInclusive<u32>> {
    let mut spans = BTreeMap::<&str, (u32, u32)>::new();
    for (&line, (_, place)) in &file.lines {
        spans.entry(&place.short).or_insert((line, line)).1 = line;
    }
    let is_boundary = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let span = |(function, (first, last)): (&str, (u32, u32))| {
        let name = super::stacks::unqualified(function).trim_end_matches('_');
        let has_name = |line: &u32| {
            let line = text.get(*line as usize - 1).map_or("", String::as_str).trim();
            let comment =
                ["//", "/*", "#", "!"].into_iter().filter_map(|mark| line.find(mark)).min();
            let code = line[..comment.unwrap_or(line.len())].trim_end();
            let is_statement = code.ends_with(';') || code.starts_with("* ");
            let mut words = code.split(is_boundary).filter(|word| !word.is_empty());
            !is_statement && words.any(|word| word.eq_ignore_ascii_case(name))
        };
        let usual = with_context(first, last);
        let start = (first.saturating_sub(MAX_PREAMBLE).max(1)..=first).rev().find(has_name);
        start.unwrap_or(*usual.start())..=*usual.end()
    };
    spans.into_iter().map(span).collect()
}
