//! All recordings of a run, with their processes numbered together.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rexec_record::stored::RANK_PREFIX;
use rustc_hash::FxHashMap;

use super::{ClockInfo, ExitKind, Process, RankRecording, Timebase, find, rough_clocks};
use crate::humanize::uncertainty;
use crate::{Progress, parallel};

/// The bounds that leave nothing out.
pub const ALL_TIME: Range<u64> = 0..u64::MAX;

/// On a network file system, reading a status is mostly waiting.
const STATUS_READERS: usize = 8;

/// A set of ranks.
#[derive(Clone, Debug)]
pub struct Ranks(Vec<RangeInclusive<u32>>);

impl Ranks {
    /// The ranges may overlap, and come in any order.
    pub fn new(mut ranges: Vec<RangeInclusive<u32>>) -> Self {
        ranges.sort_by_key(|range| *range.start());
        // Each is stretched to the furthest end so far, so that a binary search decides.
        let mut end = 0;
        let stretch = |range: RangeInclusive<u32>| {
            end = end.max(*range.end());
            *range.start()..=end
        };
        Self(ranges.into_iter().map(stretch).collect())
    }

    /// Every rank.
    pub fn all() -> Self {
        Self(vec![0..=u32::MAX])
    }

    /// Whether `rank` is in the set.
    pub fn contains(&self, rank: u32) -> bool {
        let earlier = &self.0[..self.0.partition_point(|range| *range.start() <= rank)];
        earlier.last().is_some_and(|range| range.contains(&rank))
    }
}

/// How well the clocks of a job on several hosts agree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alignment {
    /// How many clocks there are.
    pub hosts: usize,
    /// How far any host's times could move against the first host's, at the drift that was found,
    /// before a message arrived early. `None` if some host lacks messages to or from the rest.
    pub uncertainty_ns: Option<u64>,
    /// How early the worst message still arrives, if no steady clocks explain the recording.
    pub conflict_ns: Option<u64>,
}

impl Alignment {
    /// Such as `clocks aligned to within 2.5 µs`.
    pub fn verdict(self) -> String {
        match self.uncertainty_ns.map(|ns| ns.max(self.conflict_ns.unwrap_or(0))) {
            Some(ns) => format!("clocks aligned to within {}", uncertainty(ns)),
            None => "too few messages to check all clocks".into(),
        }
    }
}

/// The ranks of a run, or some of them. Its times are nanoseconds since the epoch.
pub struct Job {
    /// The name of the run's folder.
    pub name: String,
    /// In rank order.
    pub recordings: Vec<RankRecording>,
    /// Why some ranks are left out.
    pub problems: Vec<String>,
    /// `None` if all ranks read one clock, or [`Self::align`] has not run.
    pub alignment: Option<Alignment>,
    /// From the first thread's start to the last one's end.
    pub span_ns: Range<u64>,
    /// The time that its totals cover: [`ALL_TIME`], unless it comes from [`Self::within`].
    pub bounds_ns: Range<u64>,
    /// If present, findings count only what these ranks lose.
    pub(crate) chosen_ranks: Option<Ranks>,
    /// The ranks that were started and have left nothing here.
    pub missing_ranks: Vec<Range<u32>>,
    /// It is made of TAU's profiles, and not of a recording.
    pub(crate) is_from_profiles: bool,
}

impl Job {
    /// Reads all ranks that are readable, but no timeline, so clocks are only roughly aligned.
    pub fn open_unaligned(run: &Path, progress: Progress) -> Result<Self> {
        let ranks = find::ranks_in(run).with_context(|| format!("cannot read {}", run.display()));
        let ranks = Vec::from_iter(BTreeSet::from_iter(ranks?));
        if ranks.is_empty() {
            bail!("{} is not a recording: it has no {RANK_PREFIX}N folders", run.display());
        }
        let job = Self::open_some(run, &ranks, progress);
        if let Some(reason) = job.problems.first().filter(|_| job.recordings.is_empty()) {
            bail!("cannot read {}: {reason}", run.display());
        }
        Ok(job)
    }

    /// Reads the recordings of `ranks`, as if there were no others.
    pub fn open_some(run: &Path, ranks: &[u32], progress: Progress) -> Self {
        Self::read(run, ranks, parallel::cores(), |recording| recording, progress)
    }

    /// Like [`Self::open_some`], but keeps only what [`crate::status`] needs.
    pub fn open_live_state(run: &Path, ranks: &[u32]) -> Self {
        Self::read(run, ranks, STATUS_READERS, RankRecording::keep_live_state, Progress::NONE)
    }

    fn read(
        run: &Path,
        ranks: &[u32],
        threads: usize,
        keep: fn(RankRecording) -> RankRecording,
        progress: Progress,
    ) -> Self {
        let (mut recordings, mut problems) = (Vec::new(), Vec::new());
        let open = |index: usize, _: Progress| {
            let opened = RankRecording::open(&find::rank_folder(run, ranks[index]));
            (ranks[index], opened.map(|it| it.map(keep)))
        };
        let take = |(rank, opened)| {
            match opened {
                Ok(recording) => recordings.extend(recording),
                Err(error) => problems.push(format!("rank {rank} is left out: {error:#}")),
            }
            Ok::<_, Infallible>(())
        };
        let stage = ("reading ranks", ranks.len());
        let Ok(()) = parallel::try_each_on(threads, stage, progress, open, take);
        Self { problems, ..Self::of(run, recordings) }
    }

    /// The job of `recordings`, which are in rank order.
    pub fn of(run: &Path, mut recordings: Vec<RankRecording>) -> Self {
        number_processes(&mut recordings);
        share_timebases(&mut recordings);
        rough_clocks::align(&mut recordings);
        let job = Self {
            name: run.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            recordings,
            problems: Vec::new(),
            alignment: None,
            span_ns: 0..0,
            bounds_ns: ALL_TIME,
            chosen_ranks: None,
            missing_ranks: Vec::new(),
            is_from_profiles: false,
        };
        Self { span_ns: job.find_span(), missing_ranks: job.find_missing_ranks(&[]), ..job }
    }

    /// Its length.
    pub fn seconds(&self) -> f64 {
        self.seconds_at(self.span_ns.end)
    }

    /// The part of its span that its totals cover.
    pub fn window_ns(&self) -> Range<u64> {
        let inside = |ns: u64| ns.max(self.span_ns.start).min(self.span_ns.end);
        inside(self.bounds_ns.start)..inside(self.bounds_ns.end)
    }

    /// The seconds from its start to a time.
    #[inline]
    pub fn seconds_at(&self, ns: u64) -> f64 {
        ns.saturating_sub(self.span_ns.start) as f64 / 1e9
    }

    /// The times that lie `from` and `to` after its start. It is an error to start past its end.
    pub fn bounds(&self, from: Option<Duration>, to: Option<Duration>) -> Result<Range<u64>> {
        let wall_ns = |time: Duration| {
            self.span_ns.start.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let bounds = from.map_or(0, wall_ns)..to.map_or(u64::MAX, wall_ns);
        ensure!(
            bounds.start <= self.span_ns.end,
            "{} took only {:.2} s",
            self.name,
            self.seconds()
        );
        Ok(bounds)
    }

    /// The seconds of the job that a rank's totals cover, if a pause at its start or its end, or
    /// [`Self::within`], has limited them.
    pub fn recorded_interval(&self, recording: &RankRecording) -> Option<Range<f64>> {
        let given = recording.recorded_ns();
        let limits =
            given.into_iter().chain(Some(self.bounds_ns.clone()).filter(|it| *it != ALL_TIME));
        let both = limits.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end))?;
        Some(self.seconds_at(both.start)..self.seconds_at(both.end))
    }

    /// Drops all other ranks' processes. What is said about the job as a whole stays.
    pub fn keep_ranks(&mut self, ranks: &Ranks) {
        for recording in &mut self.recordings {
            recording.processes.retain(|process| ranks.contains(process.rank));
        }
        self.recordings.retain(|recording| !recording.processes.is_empty());
    }

    /// Whether findings count what this rank loses.
    pub(crate) fn is_chosen(&self, rank: u32) -> bool {
        self.chosen_ranks.as_ref().is_none_or(|ranks| ranks.contains(rank))
    }

    /// The ranks that have a process here.
    pub fn ranks(&self) -> BTreeSet<u32> {
        self.processes().map(|(_, process)| process.rank).collect()
    }

    /// Every process, with the recording that has it.
    pub fn processes(&self) -> impl Iterator<Item = (&RankRecording, &Process)> {
        self.recordings.iter().flat_map(|it| it.processes.iter().map(move |process| (it, process)))
    }

    /// Whether any rank has a timeline.
    pub fn is_traced(&self) -> bool {
        self.recordings.iter().any(|recording| recording.launch.traced)
    }

    /// Whether every process has its collector's rank. Each recording then numbers its processes
    /// alone just as the job does.
    pub fn has_one_rank_per_recording(&self) -> bool {
        self.processes().all(|(recording, process)| process.rank == recording.rank())
    }

    /// How many ranks were started, according to the launcher or to MPI.
    pub fn size(&self) -> u32 {
        let launched = self.recordings.iter().filter_map(|it| it.launch.size);
        let worlds = self.processes().filter_map(|(_, process)| process.world);
        launched.chain(worlds.map(|world| world.size)).max().unwrap_or(0)
    }

    /// The ranks below its size that are neither in it nor among `unread`.
    pub fn find_missing_ranks(&self, unread: &[u32]) -> Vec<Range<u32>> {
        let (size, mut next, mut ranks) = (self.size(), 0, self.ranks());
        ranks.extend(self.recordings.iter().map(RankRecording::rank).chain(unread.iter().copied()));
        let gap_before =
            |rank: u32| std::mem::replace(&mut next, rank.saturating_add(1))..rank.min(size);
        ranks.into_iter().chain([size]).map(gap_before).filter(|gap| !gap.is_empty()).collect()
    }

    pub(crate) fn find_span(&self) -> Range<u64> {
        let spans = self.recordings.iter().flat_map(|recording| {
            let ns = |tick| recording.timebase.wall_ns(tick);
            recording.threads().map(move |thread| ns(thread.started)..ns(thread.until))
        });
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }
}

/// Process 0 of a rank is the one that called `MPI_Init`, else the first that is not the launcher.
fn number_processes(recordings: &mut [RankRecording]) {
    let mut processes = Vec::new();
    for (index, recording) in recordings.iter_mut().enumerate() {
        for it in &mut recording.processes {
            // What a wrapper script finally execs counts as first, though its helpers ran earlier.
            let is_launched = it.pid == recording.launch.pid && it.exit_kind != ExitKind::Replaced;
            let kind = (it.profiled_threads == 0, it.world.is_none(), !it.has_own_rank);
            processes.push(((kind, index, !is_launched, it.id), it));
        }
    }
    processes.sort_by_key(|(order, _)| *order);
    let mut counts = FxHashMap::<u32, u32>::default();
    for (_, process) in processes {
        let count = counts.entry(process.rank).or_default();
        process.number = std::mem::replace(count, *count + 1);
    }
}

/// Ranks that read one clock get one conversion, so that their events keep their exact order.
fn share_timebases(recordings: &mut [RankRecording]) {
    let length = |clock: &ClockInfo| clock.last.tick.saturating_sub(clock.first.tick);
    let mut longest = FxHashMap::<String, ClockInfo>::default();
    for clock in recordings.iter().map(|recording| &recording.clock) {
        let best = longest.entry(clock.domain.clone()).or_insert_with(|| clock.clone());
        if length(clock) > length(best) {
            best.clone_from(clock);
        }
    }
    for recording in recordings {
        recording.timebase = Timebase::new(&longest[&recording.clock.domain]);
    }
}
