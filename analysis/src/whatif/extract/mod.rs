//! One rank's trace as [steps](super::steps) and [pools](super::pools).

mod devices;
mod mpi;
mod pooling;
mod threads;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

pub use self::mpi::WorkQueue;
use self::mpi::{Phase, Replies, Request};
use self::pooling::Pooler;
use self::threads::{Deferred, Team};
pub use self::threads::{cohort_scales, followed};
use super::names::{Node, ROOT, Tree};
use super::pools::{Activity, Boundary, Class, Pool};
use super::spill::Spill;
use super::steps::{Act, Chunk, TrackId, Writer};
use crate::dependencies::Key;
use crate::locations::{Location, LocationId, Locations, Role, SiteId};
use crate::recording::{Action, Blocker, Category, Mode, Outcome};
use crate::trace::{Event, EventKind, Excerpt, Window};
use crate::{Progress, RankRecording};

/// What one rank comes to.
pub struct Extract {
    pub chunks: Vec<Chunk>,
    pub pools: Vec<Pool>,
    pub tree: Tree,
    /// In nanoseconds since the job's start.
    pub gaps: Vec<Range<u64>>,
    /// By a process's first thread: its work before the first collective of all ranks.
    pub first_loads: Vec<(LocationId, u64)>,
    pub work_queues: Vec<WorkQueue>,
}

/// What all ranks' extraction has in common.
pub struct Source<'a> {
    pub locations: &'a Locations<'a>,
    pub excerpt: &'a Excerpt,
    /// By location.
    pub is_followed: &'a [bool],
    /// By a process's first thread.
    pub first_streams: &'a FxHashMap<LocationId, TrackId>,
    pub spill: &'a Spill,
}

/// Keeps the keys of different things apart. A message's key is its id.
enum Space {
    Collective,
    Startup,
    Barrier,
    Fork,
    Launch,
    LatestWork,
    AllWork,
}

fn key(space: Space, a: u64, b: u64) -> Key {
    xxh3_64([space as u64, a, b].map(u64::to_le_bytes).as_flattened())
}

/// An open region or instrumented function.
#[derive(Clone, Copy, Default)]
struct Scope {
    context: Node,
    /// The innermost parallel region, and whether the thread is its master.
    parallel: Option<(SiteId, bool)>,
    is_in_task: bool,
}

/// An outermost call, in nanoseconds since the job's start.
#[derive(Clone, Copy)]
struct Call {
    /// An index into the rank's threads.
    thread: usize,
    site: SiteId,
    mode: Mode,
    start: u64,
    end: u64,
}

/// A row of polls that have found nothing.
struct Polls {
    site: SiteId,
    since: u64,
    inside_ns: u64,
}

#[derive(Default)]
struct ThreadState {
    /// When its current stretch began, and after what.
    since: u64,
    after: Option<Boundary>,
    scopes: Vec<Scope>,
    /// How many calls are open.
    depth: usize,
    /// Of the outermost.
    details: Vec<EventKind>,
    /// Their times and frames, and their periods or else what blocked them and for how long.
    samples: VecDeque<(u64, u32, Option<Blocker>, u64)>,
    /// When it has let other threads go on, since its last stretch.
    handovers: BTreeSet<u64>,
    polls: Option<Polls>,
    deferred: Option<Deferred>,
    /// When its open wait for another thread began, and when its last one ended.
    blocked_since: Option<u64>,
    woke: u64,
    phase: Phase,
    replies: Replies,
}

impl ThreadState {
    fn scope(&self) -> Scope {
        self.scopes.last().copied().unwrap_or_default()
    }
}

struct Extractor<'a> {
    source: &'a Source<'a>,
    recording: &'a RankRecording,
    sites: &'a [SiteId],
    first: LocationId,
    threads: Vec<ThreadState>,
    /// By a process's first thread.
    teams: FxHashMap<LocationId, Team>,
    requests: FxHashMap<u64, Request>,
    /// Those of the call that is being read.
    needs: Vec<(Act, Key, u64)>,
    pooler: Pooler<'a>,
    steps: Writer<'a>,
    gaps: Vec<Range<u64>>,
    first_loads: Vec<(LocationId, u64)>,
}

impl Source<'_> {
    /// For the job's `index`-th recording. A timeline that cannot be read is one gap.
    pub fn extract(&self, index: usize, progress: Progress) -> io::Result<Extract> {
        let (locations, job) = (self.locations, self.locations.job);
        let (recording, ids) = (&job.recordings[index], locations.by_recording[index].clone());
        let clock_error_ns = job.alignment.and_then(|it| it.conflict_ns).unwrap_or(0);
        let clock_error_ns = clock_error_ns.try_into().unwrap_or(u32::MAX);
        let mut extractor = Extractor {
            source: self,
            recording,
            sites: locations.sites.of_recording(index),
            first: ids.start,
            threads: ids.map(|_| ThreadState::default()).collect(),
            teams: FxHashMap::default(),
            requests: FxHashMap::default(),
            needs: Vec::new(),
            pooler: Pooler::new(locations, recording),
            steps: Writer::new(self.spill, job.recordings.len(), clock_error_ns),
            gaps: Vec::new(),
            first_loads: Vec::new(),
        };
        extractor.begin_threads();
        match recording.launch.traced.then(|| Window::new(recording, self.excerpt, progress)) {
            Some(Ok(events)) => {
                for event in events {
                    extractor.read(event);
                    extractor.steps.flush_if_full()?;
                }
            }
            _ => extractor.gaps.push(0..u64::MAX),
        }
        extractor.finish()
    }
}

impl<'a> Extractor<'a> {
    fn track(&self, thread: usize) -> TrackId {
        self.first + thread as TrackId
    }

    fn location(&self, thread: usize) -> &'a Location<'a> {
        &self.source.locations[self.track(thread)]
    }

    fn is_followed(&self, thread: usize) -> bool {
        self.source.is_followed[self.track(thread) as usize]
    }

    #[inline]
    fn since_start(&self, wall_ns: u64) -> u64 {
        let span = &self.source.locations.job.span_ns;
        wall_ns.min(span.end).saturating_sub(span.start)
    }

    fn time_of(&self, tick: u64) -> u64 {
        self.since_start(self.recording.timebase.wall_ns(tick))
    }

    #[inline]
    fn read(&mut self, Event { time, thread, kind }: Event) {
        let time = self.since_start(time);
        match kind {
            EventKind::Work { stream, work, detail, ns, launch } => {
                self.work(thread, stream, (work, detail), time..time.saturating_add(ns), launch)
            }
            _ if !self.is_followed(thread) => {}
            EventKind::Enter { site } => self.enter(thread, self.sites[site as usize], time),
            EventKind::Leave { site, entered, outcome } => {
                let (id, mode) = (self.sites[site as usize], self.recording.site(site).mode);
                let start = self.since_start(entered);
                self.leave(Call { thread, site: id, mode, start, end: time }, outcome);
            }
            EventKind::Sample { frame, periods } => {
                self.threads[thread].samples.push_back((time, frame, None, periods))
            }
            EventKind::Blocked { frame, blocker, ns } => {
                self.threads[thread].samples.push_back((time, frame, Some(blocker), ns))
            }
            EventKind::Gap { until, .. } => self.gap(thread, time..self.since_start(until)),
            _ if self.threads[thread].depth > 0 && kind.is_detail() => {
                self.threads[thread].details.push(kind)
            }
            _ => {}
        }
    }

    fn gap(&mut self, thread: usize, gap: Range<u64>) {
        self.end_deferred(thread, None);
        let end = self.time_of(self.location(thread).thread.until);
        self.run_until(thread, gap.start.min(end), Boundary::None, None);
        let state = &mut self.threads[thread];
        state.phase.gap_ns += gap.end.saturating_sub(gap.start);
        state.since = state.since.max(gap.end);
        if self.gaps.last() != Some(&gap) {
            self.requests.clear();
            self.gaps.push(gap);
        }
    }

    #[inline]
    fn enter(&mut self, thread: usize, id: SiteId, time: u64) {
        let site = &self.source.locations.sites[id];
        self.end_deferred(thread, Some((id, time)));
        let state = &mut self.threads[thread];
        if state.depth > 0 || site.role != Role::Routine {
            if state.depth == 0 && threads::blocks(site.role) {
                state.blocked_since = Some(time);
            }
            state.depth += 1;
            return;
        }
        let mut scope = state.scope();
        if !matches!(site.category, Category::Main | Category::Routine) {
            self.run_until(thread, time, Boundary::Site(id), None);
            if site.action == Action::Parallel {
                self.begin_parallel(thread, id, time, &mut scope);
            } else {
                scope.is_in_task |= site.category == Category::OpenMpWork;
                scope.context = self.pooler.enter(scope.context, id);
            }
        }
        self.threads[thread].scopes.push(scope);
    }

    #[inline]
    fn leave(&mut self, call: Call, outcome: Option<Outcome>) {
        let Call { thread, site, end, .. } = call;
        self.end_deferred(thread, None);
        let (state, named) = (&mut self.threads[thread], &self.source.locations.sites[site]);
        if state.depth == 0 {
            if !matches!(named.category, Category::Main | Category::Routine) {
                self.run_until(thread, end, Boundary::Site(site), None);
            }
            self.threads[thread].scopes.pop();
            return;
        }
        state.depth -= 1;
        if state.depth > 0 {
            return;
        }
        if state.blocked_since.take().is_some() {
            state.woke = end;
        }
        let mut details = std::mem::take(&mut state.details);
        let is_found = details.iter().any(|it| matches!(it, EventKind::Recv(_)));
        let call = Call { start: call.start.max(state.since), ..call };
        if end < state.since || matches!(call.mode, Mode::Local | Mode::Prepares) {
            // It lies in a gap, or is part of the program's own work.
        } else if outcome == Some(Outcome::Empty) || (named.role == Role::MpiProbe && !is_found) {
            let busy_ns = details.iter().find_map(|detail| match detail {
                EventKind::Folded { busy_ns, .. } => Some(*busy_ns),
                _ => None,
            });
            let polls = state.polls.get_or_insert(Polls { site, since: call.start, inside_ns: 0 });
            polls.inside_ns = polls.inside_ns.saturating_add(busy_ns.unwrap_or(end - call.start));
        } else {
            self.call(call, &details);
        }
        details.clear();
        self.threads[thread].details = details;
    }

    #[inline]
    fn call(&mut self, call: Call, details: &[EventKind]) {
        let site = &self.source.locations.sites[call.site];
        let completes =
            |it: &EventKind| matches!(it, EventKind::Recv(_) | EventKind::Complete { .. });
        let has_polled = self.threads[call.thread].polls.is_some();
        let answer = (has_polled && details.iter().any(completes)).then_some(call.mode);
        self.run_until(call.thread, call.start, Boundary::Site(call.site), answer);
        self.mpi_call(call, details, has_polled);
        let activity = match site.role {
            Role::MpiInit | Role::MpiFinalize => Activity::Startup,
            Role::Mpi | Role::MpiImmediate | Role::MpiProbe => Activity::Mpi,
            Role::Io => Activity::Io,
            Role::Gpu => self.device_call(call, details),
            role if threads::blocks(role) => return self.thread_wait(call, details),
            _ => self.other_call(call),
        };
        self.end_call(call, activity);
    }

    /// With the needs that have been gathered.
    #[inline]
    fn end_call(&mut self, Call { thread, site, start, end, .. }: Call, activity: Activity) {
        let (track, state) = (self.first + thread as TrackId, &mut self.threads[thread]);
        for (act, key, amount) in self.needs.drain(..) {
            self.steps.act(track, end, act, key, amount);
        }
        // I/O is part of what a region does, but a wait for others is not.
        let context = if activity == Activity::Io { state.scope().context } else { ROOT };
        let pool = self.pooler.of_call(track, activity, context, site);
        self.pooler.visit(pool, end - start, 0);
        self.steps.pass(track, end, pool);
        while state.samples.pop_front_if(|(time, ..)| *time <= end).is_some() {}
        if matches!(activity, Activity::Threads | Activity::Synchronize) {
            state.phase.load_ns += end - start;
        }
        state.since = end;
    }

    /// Ends the thread's own work. `answer` is the mode of the call that follows, if that completes
    /// an operation.
    #[inline]
    fn run_until(&mut self, thread: usize, end: u64, next: Boundary, answer: Option<Mode>) {
        let polls = self.threads[thread].polls.take();
        let (until, to) =
            polls.as_ref().map_or((end, next), |it| (it.since, Boundary::Site(it.site)));
        while let Some(&time) = self.threads[thread].handovers.first().filter(|it| **it <= until) {
            self.threads[thread].handovers.pop_first();
            if time > self.threads[thread].since {
                self.stretch(thread, Activity::Compute, time, Boundary::Handover, 0);
            }
        }
        self.stretch(thread, Activity::Compute, until, to, 0);
        if let Some(polls) = polls {
            let (is_answered, is_by_poll) = (answer.is_some(), answer == Some(Mode::Polls));
            let activity = Activity::Polling { is_answered, is_by_poll };
            self.stretch(thread, activity, end, next, polls.inside_ns);
        }
    }

    #[inline]
    fn stretch(
        &mut self,
        thread: usize,
        activity: Activity,
        end: u64,
        to: Boundary,
        polling_ns: u64,
    ) {
        let (track, location) = (self.track(thread), self.location(thread));
        let state = &mut self.threads[thread];
        let from = state.after.replace(to).unwrap_or(Boundary::None);
        if end <= state.since {
            return;
        }
        let (scope, mut ns) = (state.scope(), end - state.since);
        if location.paused > 0.0 {
            let paused = location.paused_within(&(state.since as f64 / 1e9..end as f64 / 1e9));
            ns = ns.saturating_sub((paused * 1e9) as u64);
        }
        // Tasks would move to other threads, so all of a process's are taken as one.
        let owner = if scope.is_in_task { location.main } else { track };
        let class = Class { activity, context: scope.context, from, to };
        let pool = self.pooler.of_stretch(owner, class, scope.parallel);
        self.pooler.visit(pool, ns, polling_ns);
        while let Some((_, frame, blocker, amount)) = state.samples.pop_front_if(|it| it.0 <= end) {
            self.pooler.add_sample(pool, frame, blocker, amount);
        }
        if !pooling::is_mostly_polls(ns, polling_ns) {
            state.phase.load_ns += ns;
        }
        state.since = end;
        self.steps.pass(track, end, pool);
    }

    fn finish(mut self) -> io::Result<Extract> {
        let last = self.since_start(self.source.excerpt.bounds.end);
        for thread in Vec::from_iter((0..self.threads.len()).filter(|it| self.is_followed(*it))) {
            let (track, end) =
                (self.track(thread), self.time_of(self.location(thread).thread.until));
            self.end_deferred(thread, None);
            self.run_until(thread, end.min(last), Boundary::None, None);
            self.end_phase(thread, end.min(last));
            self.steps.pass(track, end, self.pooler.named(track, Activity::Other, "[gap]"));
        }
        self.begin_orphans();
        let rank = |thread| self.location(thread).rank();
        let queues =
            self.threads.iter().enumerate().filter_map(|(at, it)| it.replies.queue(rank(at)));
        let work_queues = queues.collect();
        let (pools, tree) = self.pooler.finish();
        let (gaps, first_loads) = (self.gaps, self.first_loads);
        Ok(Extract { chunks: self.steps.finish()?, pools, tree, gaps, first_loads, work_queues })
    }
}
