//! All parts of a run, numbered together and put on one clock.

use std::collections::BTreeSet;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rexec_record::stored::RANK_PREFIX;
use rexec_record::stored::schema::{ClockInfo, ExitKind};
use rustc_hash::FxHashMap;

use crate::{Alignment, Process, RankRecording, Timebase, clocks, find, load_index, parallel};

/// A choice of ranks.
#[derive(Clone, Debug)]
pub struct Ranks(Vec<RangeInclusive<u32>>);

impl Ranks {
    pub fn new(mut ranges: Vec<RangeInclusive<u32>>) -> Self {
        ranges.sort_by_key(|range| *range.start());
        // Each is stretched to the furthest end so far, so that one look decides.
        let mut end = 0;
        let stretch = |range: RangeInclusive<u32>| {
            end = end.max(*range.end());
            *range.start()..=end
        };
        Self(ranges.into_iter().map(stretch).collect())
    }

    pub fn all() -> Self {
        Self(vec![0..=u32::MAX])
    }

    pub fn contains(&self, rank: u32) -> bool {
        self.0[..self.0.partition_point(|range| *range.start() <= rank)]
            .last()
            .is_some_and(|it| it.contains(&rank))
    }
}

pub struct Job {
    /// The name of the run's folder.
    pub name: String,
    /// In rank order.
    pub parts: Vec<RankRecording>,
    /// Why some ranks are left out.
    pub problems: Vec<String>,
    /// `None` if all ranks read one clock.
    pub alignment: Option<Alignment>,
    /// From the first thread's start to the last one's end, in nanoseconds since the epoch.
    pub span_ns: Range<u64>,
    /// The ranks that were started and have left nothing here.
    pub missing_ranks: Vec<Range<u32>>,
    /// It is made of TAU's profiles, and not of a recording.
    pub is_from_profiles: bool,
}

impl Job {
    /// Reads all that is readable. `progress` is called for each rank.
    pub fn open(run: &Path, progress: &dyn Fn()) -> Result<Self> {
        let mut job = Self::open_unaligned(run, progress)?;
        job.align(run, progress);
        Ok(job)
    }

    /// The hosts' clocks are only roughly aligned, so no timeline is read.
    pub fn open_unaligned(run: &Path, progress: &dyn Fn()) -> Result<Self> {
        let ranks =
            find::ranks_in(run).with_context(|| format!("cannot read {}", run.display()))?;
        let ranks = Vec::from_iter(ranks.collect::<BTreeSet<_>>());
        if ranks.is_empty() {
            bail!("{} is not a recording: it has no {RANK_PREFIX}N folders", run.display());
        }
        let job = Self::open_parts(run, &ranks, progress);
        if let Some(reason) = job.problems.first().filter(|_| job.parts.is_empty()) {
            bail!("cannot read {}: {reason}", run.display());
        }
        Ok(job)
    }

    /// Those of the collectors of these ranks, as if there were no others.
    pub fn open_parts(run: &Path, ranks: &[u32], progress: &dyn Fn()) -> Self {
        let (mut parts, mut problems) = (Vec::new(), Vec::new());
        let open = |place: usize, _: &dyn Fn()| {
            let part = RankRecording::open(&run.join(format!("{RANK_PREFIX}{}", ranks[place])));
            part.map_err(|error| format!("rank {} is left out: {error:#}", ranks[place]))
        };
        parallel::each("reading ranks", ranks.len(), progress, open, |part| match part {
            Ok(part) => parts.extend(part),
            Err(problem) => problems.push(problem),
        });
        Self { problems, ..Self::of(run, parts) }
    }

    /// Puts all hosts on one clock: as the run's index has it, if that is of these very parts.
    pub fn align(&mut self, run: &Path, progress: &dyn Fn()) {
        let index = load_index(run).filter(|index| index.parts.len() == self.parts.len());
        if index.is_none_or(|index| self.follow(&index).is_none()) {
            self.alignment = clocks::align(&mut self.parts, progress);
            self.span_ns = self.find_span();
        }
    }

    /// In nanoseconds since the epoch, for times that count from the job's start.
    pub fn bounds(&self, from: Option<Duration>, to: Option<Duration>) -> Result<Range<u64>> {
        let wall_ns = |time: Duration| {
            self.span_ns.start.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX))
        };
        let bounds = from.map_or(0, wall_ns)..to.map_or(u64::MAX, wall_ns);
        let seconds = self.span_ns.end.saturating_sub(self.span_ns.start) as f64 / 1e9;
        ensure!(bounds.start <= self.span_ns.end, "{} took only {seconds:.2} s", self.name);
        Ok(bounds)
    }

    pub fn of(run: &Path, mut parts: Vec<RankRecording>) -> Self {
        number_processes(&mut parts);
        share_timebases(&mut parts);
        clocks::align_roughly(&mut parts);
        let name = run.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (problems, span_ns, missing_ranks) = Default::default();
        let job = Self {
            name,
            parts,
            problems,
            alignment: None,
            span_ns,
            missing_ranks,
            is_from_profiles: false,
        };
        Self { span_ns: job.find_span(), missing_ranks: job.find_missing_ranks(&[]), ..job }
    }

    /// Forgets all other ranks' processes. What is said about the job as a whole stays.
    pub fn keep_ranks(&mut self, ranks: &Ranks) {
        self.parts.iter_mut().for_each(|part| part.processes.retain(|it| ranks.contains(it.rank)));
        self.parts.retain(|part| !part.processes.is_empty());
    }

    /// Those that have a process here.
    pub fn ranks(&self) -> BTreeSet<u32> {
        self.processes().map(|(_, process)| process.rank).collect()
    }

    pub fn processes(&self) -> impl Iterator<Item = (&RankRecording, &Process)> {
        self.parts.iter().flat_map(|part| part.processes.iter().map(move |process| (part, process)))
    }

    /// Each part then has the same process numbers alone as it has in the job.
    pub fn parts_keep_to_their_ranks(&self) -> bool {
        self.processes().all(|(part, process)| process.rank == part.rank())
    }

    /// How many ranks were started, by the launcher's word or by MPI's.
    pub fn size(&self) -> u32 {
        let launched = self.parts.iter().filter_map(|part| part.checkpoint.launch.size);
        let worlds = self.processes().filter_map(|(_, process)| process.stored.world);
        launched.chain(worlds.map(|world| world.size)).max().unwrap_or(0)
    }

    /// `unread` are ranks that are there, though not among the parts.
    pub fn find_missing_ranks(&self, unread: &[u32]) -> Vec<Range<u32>> {
        let (size, mut next) = (self.size(), 0);
        let gap_before =
            |rank: u32| std::mem::replace(&mut next, rank.saturating_add(1))..rank.min(size);
        let ranks = self.processes().map(|(_, process)| process.rank);
        let ranks =
            ranks.chain(self.parts.iter().map(RankRecording::rank)).chain(unread.iter().copied());
        let ranks = BTreeSet::from_iter(ranks);
        ranks.into_iter().chain([size]).map(gap_before).filter(|gap| !gap.is_empty()).collect()
    }

    fn find_span(&self) -> Range<u64> {
        let spans = self.parts.iter().flat_map(|part| {
            part.threads().map(|thread| {
                part.timebase.wall_ns(thread.started)..part.timebase.wall_ns(thread.until)
            })
        });
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default()
    }
}

/// Process 0 of a rank is the one that called `MPI_Init`, else the first that is not the launcher.
fn number_processes(parts: &mut [RankRecording]) {
    let mut processes = Vec::new();
    for (index, part) in parts.iter_mut().enumerate() {
        for process in &mut part.processes {
            // What a wrapper script finally execs counts as first, though its helpers ran earlier.
            let stored = &process.stored;
            let is_launched =
                stored.pid == part.checkpoint.launch.pid && stored.ending() != ExitKind::Replaced;
            let kind =
                (process.profiled_threads == 0, stored.world.is_none(), !stored.has_own_rank);
            processes.push(((kind, index, !is_launched, stored.id), process));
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
fn share_timebases(parts: &mut [RankRecording]) {
    let length = |clock: &ClockInfo| clock.last.tick.saturating_sub(clock.first.tick);
    let mut longest = FxHashMap::<String, ClockInfo>::default();
    for clock in parts.iter().map(|part| &part.checkpoint.clock) {
        let best = longest.entry(clock.domain.clone()).or_insert_with(|| clock.clone());
        if length(clock) > length(best) {
            best.clone_from(clock);
        }
    }
    for part in parts {
        part.timebase = Timebase::new(&longest[&part.checkpoint.clock.domain]);
    }
}
