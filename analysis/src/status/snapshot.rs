//! A job's ranks and threads, each as its last checkpoint found it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::recording::{
    Action, Category, Degradation, ExitKind, MessageCounts, Mode, OpenCall, Origin, Site, Thread,
};
use crate::{Job, Process, RankRecording};

/// A shorter wait is never part of a deadlock: a send, for one, may be about to be buffered.
pub const MIN_STUCK_NS: u64 = 1_500_000_000;

/// What a thread waits for.
#[derive(Clone, Copy, PartialEq)]
pub enum BlockedOn {
    /// It is in no recorded call.
    Nothing,
    /// In an MPI call that may wait for other ranks.
    Mpi,
    /// In a loop of polls that find nothing.
    Polling,
    Mutex,
    Join,
    /// At a condition or a barrier, with no deadline.
    Condition,
    /// In a call that may return at any time.
    Transient,
}

/// A thread that had not ended.
pub struct LiveThread<'a> {
    pub recording: &'a RankRecording,
    pub process: &'a Process,
    pub thread: &'a Thread,
    pub blocked_on: BlockedOn,
    /// Absent outside calls, and for a polling loop.
    pub call: Option<&'a OpenCall>,
    /// The number of the call's site or of the poll's, which is then in range.
    pub site: Option<u32>,
    /// When its state began, in ticks.
    pub since: u64,
    /// The indices of the live threads of its process.
    pub siblings: Range<usize>,
}

/// A rank, and the process that stands for it.
pub struct RankState<'a> {
    pub recording: &'a RankRecording,
    /// Its latest MPI process, else its first.
    pub process: &'a Process,
    /// The indices of that process's live threads.
    pub threads: Range<usize>,
    /// Absent unless its counts can be trusted.
    pub message_counts: Option<&'a MessageCounts>,
}

pub struct Snapshot<'a> {
    pub threads: Vec<LiveThread<'a>>,
    pub members: BTreeMap<u32, RankState<'a>>,
}

impl<'a> LiveThread<'a> {
    fn new(recording: &'a RankRecording, process: &'a Process, thread: &'a Thread) -> Self {
        let sites = &recording.sites;
        let category = |call: &OpenCall| sites.get(call.site as usize).map(|it| it.category);
        let is = |test: fn(Category) -> bool| move |it: &&OpenCall| category(it).is_some_and(test);
        // What an MPI or GPU library waits for inside a call is its own business.
        let in_mpi = thread.open.iter().rfind(|call| category(call) == Some(Category::Mpi));
        let in_gpu_call = thread.open.iter().find(is(Category::is_gpu));
        let call = in_mpi.or(in_gpu_call).or(thread.open.last().filter(is(Category::is_call)));
        let blocked_on =
            call.map_or(BlockedOn::Nothing, |it| BlockedOn::of(recording.site(it.site)));
        let polling = thread.activity.polling.filter(|polling| {
            (polling.site as usize) < sites.len()
                && matches!(blocked_on, BlockedOn::Nothing | BlockedOn::Transient)
        });
        let (blocked_on, call, site, since) = match (polling, call) {
            (Some(polling), _) => (BlockedOn::Polling, None, Some(polling.site), polling.since),
            (None, Some(call)) => (blocked_on, Some(call), Some(call.site), call.since),
            (None, None) => (blocked_on, None, None, thread.activity.last_call),
        };
        Self { recording, process, thread, blocked_on, call, site, since, siblings: 0..0 }
    }

    pub fn rank(&self) -> u32 {
        self.process.rank
    }

    /// `None` outside calls.
    pub fn site(&self) -> Option<&'a Site> {
        self.site.map(|site| self.recording.site(site))
    }

    pub fn action(&self) -> Action {
        self.site().map_or(Action::Other, |site| site.action)
    }

    /// Whether it is in any MPI call, even one that cannot block.
    pub fn is_in_mpi(&self) -> bool {
        self.site().is_some_and(|site| site.category == Category::Mpi)
    }

    /// Whether it is blocked in MPI, or polls.
    pub fn awaits_messages(&self) -> bool {
        matches!(self.blocked_on, BlockedOn::Mpi | BlockedOn::Polling)
    }

    pub fn is_the_programs(&self) -> bool {
        self.thread.origin != Origin::Library
    }

    /// From `tick` to the checkpoint.
    pub fn ns_since(&self, tick: u64) -> u64 {
        self.recording.timebase.duration_ns(self.thread.until.saturating_sub(tick))
    }

    /// The wall-clock time in which it is known to have been in its state, and able to leave it.
    pub fn span_ns(&self) -> Range<u64> {
        let is_unknown = self.process.is_stopped || has_blind_spots(self.process);
        let start =
            if is_unknown { self.thread.until } else { self.since.max(self.process.last_stopped) };
        self.recording.timebase.wall_ns(start)..self.recording.timebase.wall_ns(self.thread.until)
    }

    /// Whether it has been in its state for long enough to count as stuck.
    pub fn has_lasted(&self) -> bool {
        let span = self.span_ns();
        span.end.saturating_sub(span.start) >= MIN_STUCK_NS
    }

    /// It is in no call, and has hardly used the CPU lately.
    pub fn is_idle(&self) -> bool {
        self.blocked_on == BlockedOn::Nothing
            && self.thread.scheduling.is_some()
            && self.ns_since(self.since.max(self.thread.activity.last_busy)) >= MIN_STUCK_NS
    }
}

impl BlockedOn {
    fn of(site: &Site) -> Self {
        match site.action {
            _ if site.mode != Mode::Blocks => Self::Transient,
            _ if site.category == Category::Mpi => Self::Mpi,
            Action::Mutex => Self::Mutex,
            Action::Join => Self::Join,
            Action::Condition | Action::Barrier | Action::TaskWait | Action::Idle => {
                Self::Condition
            }
            // A signal handler or another process may post a semaphore, and no holder is known for
            // a read-write lock.
            _ => Self::Transient,
        }
    }
}

/// Whether records are missing, so that a call that seems open may have returned.
pub fn has_blind_spots(process: &Process) -> bool {
    // The message counts know that too, but a process without MPI has none.
    process.threads.iter().any(|thread| {
        thread.lost_records > 0 || thread.degradations.contains(&Degradation::Withdrawn)
    })
}

impl RankState<'_> {
    pub fn has_ended(&self) -> bool {
        !matches!(self.process.exit_kind, ExitKind::Running | ExitKind::Outlived)
    }

    /// Whether it has entered `MPI_Finalize`.
    pub fn has_finalized(&self) -> bool {
        self.process.paths().any(|path| self.recording.site(path.site).action == Action::Finalize)
    }
}

impl<'a> Snapshot<'a> {
    pub fn of(job: &'a Job) -> Self {
        let (mut threads, mut candidates) = (Vec::new(), BTreeMap::<u32, Vec<RankState>>::new());
        for (recording, process) in job.processes() {
            let first = threads.len();
            let live =
                process.threads.iter().filter(|it| !it.activity.has_ended || !it.open.is_empty());
            threads.extend(live.map(|thread| LiveThread::new(recording, process, thread)));
            let own = first..threads.len();
            threads[first..].iter_mut().for_each(|live| live.siblings = own.clone());
            let message_counts = process.message_counts.as_deref().filter(|counts| {
                !counts.is_unreliable
                    && !has_blind_spots(process)
                    && recording.unrecorded_calls() == 0
                    && process.world.is_some_and(|world| world.rank == process.rank)
            });
            let member = RankState { recording, process, threads: own, message_counts };
            candidates.entry(process.rank).or_default().push(member);
        }
        let members = candidates.into_iter().filter_map(|(rank, all)| Some((rank, choose(all)?)));
        Self { threads, members: members.collect() }
    }

    pub fn threads_in(
        &self,
        range: &Range<usize>,
    ) -> impl Iterator<Item = (usize, &LiveThread<'a>)> {
        range.clone().map(|index| (index, &self.threads[index]))
    }

    /// The thread that has the mutex that `waiter` wants, and when it was seen with it.
    pub fn holder(&self, waiter: &LiveThread) -> Option<(usize, u64)> {
        let owner =
            waiter.thread.activity.owner.filter(|_| waiter.blocked_on == BlockedOn::Mutex)?;
        let (holder, _) =
            self.threads_in(&waiter.siblings).find(|it| it.1.thread.tid == owner.tid)?;
        Some((holder, owner.seen))
    }
}

fn choose(candidates: Vec<RankState>) -> Option<RankState> {
    // Two MPI jobs at once under one rexec: which is whose peer is unknown.
    let in_mpi = |it: &&RankState| it.process.world.is_some() && !it.has_finalized();
    let is_ambiguous = candidates.iter().filter(in_mpi).count() > 1;
    let chosen =
        candidates.into_iter().max_by_key(|RankState { recording, process, .. }| {
            let started = process.world.map(|_| recording.timebase.wall_ns(process.started));
            (started, std::cmp::Reverse(process.number))
        })?;
    Some(RankState { message_counts: chosen.message_counts.filter(|_| !is_ambiguous), ..chosen })
}
