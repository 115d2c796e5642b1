//! A job's ranks and threads, each as its last checkpoint found it.

use std::collections::BTreeMap;
use std::ops::Range;

use rexec_record::stored::schema::{
    Activity, Category, Degradation, ExitKind, MessageCounts, OpenCall, Origin, Thread,
};

use crate::{Job, Process, RankRecording};

/// A shorter wait is never part of a deadlock: a send, for one, may be about to be buffered.
pub const PATIENCE_NS: u64 = 1_500_000_000;

/// What could end a thread's present state.
#[derive(Clone, Copy, PartialEq)]
pub enum Stance {
    /// It is in no recorded call.
    Outside,
    /// In an MPI call that may wait for other ranks.
    Mpi,
    Polling,
    Mutex,
    Join,
    /// At a condition or a barrier, with no deadline.
    Signal,
    /// In a call that may return at any time.
    Passing,
}

/// A thread that had not ended.
pub struct Actor<'a> {
    pub part: &'a RankRecording,
    pub process: &'a Process,
    pub thread: &'a Thread,
    pub number: u32,
    pub stance: Stance,
    /// Absent outside calls, and for a polling loop.
    pub call: Option<&'a OpenCall>,
    /// Valid, if present.
    pub site: Option<u32>,
    /// When its state began, in ticks.
    pub since: u64,
    /// The actors of its process.
    pub siblings: Range<usize>,
}

pub struct Member<'a> {
    pub part: &'a RankRecording,
    /// Its latest MPI process, else its first.
    pub process: &'a Process,
    /// That process's.
    pub actors: Range<usize>,
    /// Absent unless its counts can be trusted.
    pub message_counts: Option<&'a MessageCounts>,
}

pub struct Scene<'a> {
    pub actors: Vec<Actor<'a>>,
    pub members: BTreeMap<u32, Member<'a>>,
}

impl<'a> Actor<'a> {
    fn new(part: &'a RankRecording, process: &'a Process, thread: &'a Thread, number: u32) -> Self {
        let sites = &part.checkpoint.sites;
        let category = |call: &OpenCall| sites.get(call.site as usize).map(|it| it.category());
        let is = |test: fn(Category) -> bool| move |it: &&OpenCall| category(it).is_some_and(test);
        // What an MPI or GPU library waits for inside a call is its own business.
        let in_mpi = thread.open.iter().rfind(|call| category(call) == Some(Category::Mpi));
        let in_gpu_call = thread.open.iter().find(is(Category::is_gpu));
        let call = in_mpi.or(in_gpu_call).or(thread.open.last().filter(is(Category::is_call)));
        let stance = call.map_or(Stance::Outside, |it| stance(&sites[it.site as usize].function));
        let polling = thread.activity.polling.filter(|polling| {
            (polling.site as usize) < sites.len()
                && matches!(stance, Stance::Outside | Stance::Passing)
        });
        let (stance, call, site, since) = match (polling, call) {
            (Some(polling), _) => (Stance::Polling, None, Some(polling.site), polling.since),
            (None, Some(call)) => (stance, Some(call), Some(call.site), call.since),
            (None, None) => (stance, None, None, thread.activity.last_call),
        };
        Self { part, process, thread, number, stance, call, site, since, siblings: 0..0 }
    }

    pub fn rank(&self) -> u32 {
        self.process.rank
    }

    pub fn activity(&self) -> Activity {
        self.thread.activity
    }

    /// Empty outside calls.
    pub fn function(&self) -> &'a str {
        self.site.map_or("", |site| &self.part.checkpoint.sites[site as usize].function)
    }

    pub fn is_the_programs(&self) -> bool {
        self.thread.origin() != Origin::Library
    }

    /// From `tick` to the checkpoint.
    pub fn ns_since(&self, tick: u64) -> u64 {
        self.part.timebase.duration_ns(self.thread.until.saturating_sub(tick))
    }

    /// The wall-clock time in which it is known to have been in its state, and able to leave it.
    pub fn span_ns(&self) -> Range<u64> {
        let stored = &self.process.stored;
        let start = match stored.is_stopped || has_blind_spots(self.process) {
            true => self.thread.until,
            false => self.since.max(stored.last_stopped),
        };
        self.part.timebase.wall_ns(start)..self.part.timebase.wall_ns(self.thread.until)
    }

    pub fn has_lasted(&self) -> bool {
        let span = self.span_ns();
        span.end.saturating_sub(span.start) >= PATIENCE_NS
    }

    /// It is in no call, and has hardly used the CPU lately.
    pub fn is_idle(&self) -> bool {
        self.stance == Stance::Outside
            && self.thread.scheduling.is_some()
            && self.ns_since(self.since.max(self.activity().last_busy)) >= PATIENCE_NS
    }
}

fn stance(function: &str) -> Stance {
    // These start operations or look at them, but never wait for a peer.
    const LOCAL: [&str; 6] =
        ["MPI_I", "MPI_Test", "MPI_Start", "MPI_Bsend", "MPI_Comm_idup", "MPI_Request"];
    match function {
        "pthread_mutex_lock" => Stance::Mutex,
        "pthread_join" => Stance::Join,
        "pthread_cond_wait" | "pthread_barrier_wait" => Stance::Signal,
        _ if function.starts_with("omp_") => Stance::Signal,
        "MPI_Intercomm_merge" => Stance::Mpi,
        _ if LOCAL.iter().any(|start| function.starts_with(start)) => Stance::Passing,
        _ if function.starts_with("MPI_") => Stance::Mpi,
        _ => Stance::Passing,
    }
}

/// A call that seems open may then have returned unseen.
fn has_blind_spots(process: &Process) -> bool {
    // The ledger is no guide here, as a process without MPI has none.
    process.threads.iter().any(|thread| {
        thread.lost_records > 0 || thread.degradations().any(|it| it == Degradation::Withdrawn)
    })
}

impl Member<'_> {
    pub fn has_ended(&self) -> bool {
        !matches!(self.process.stored.ending(), ExitKind::Running | ExitKind::Outlived)
    }

    /// Whether it has entered `MPI_Finalize`.
    pub fn has_finalized(&self) -> bool {
        let mut paths = self.process.threads.iter().flat_map(|thread| &thread.paths);
        paths.any(|path| self.part.checkpoint.sites[path.site as usize].function == "MPI_Finalize")
    }
}

impl<'a> Scene<'a> {
    pub fn of(job: &'a Job) -> Self {
        let (mut actors, mut candidates) = (Vec::new(), BTreeMap::<u32, Vec<Member>>::new());
        for (part, process) in job.processes() {
            let first = actors.len();
            let is_live = |thread: &Thread| !thread.activity.has_ended || !thread.open.is_empty();
            let live = (0..).zip(&process.threads).filter(|(_, thread)| is_live(thread));
            actors.extend(live.map(|(number, thread)| Actor::new(part, process, thread, number)));
            let own = first..actors.len();
            actors[first..].iter_mut().for_each(|actor| actor.siblings = own.clone());
            let message_counts =
                process.stored.message_counts.as_deref().filter(|message_counts| {
                    !message_counts.is_unreliable
                        && !has_blind_spots(process)
                        && part.checkpoint.unrecorded_calls == 0
                        && process.stored.world.is_some_and(|world| world.rank == process.rank)
                });
            let member = Member { part, process, actors: own, message_counts };
            candidates.entry(process.rank).or_default().push(member);
        }
        let members = candidates.into_iter().filter_map(|(rank, all)| Some((rank, choose(all)?)));
        Self { actors, members: members.collect() }
    }

    pub fn actors_in(&self, range: &Range<usize>) -> impl Iterator<Item = (usize, &Actor<'a>)> {
        range.clone().map(|index| (index, &self.actors[index]))
    }

    /// The thread that has the mutex that `waiter` wants, and when it was seen with it.
    pub fn holder(&self, waiter: &Actor) -> Option<(usize, u64)> {
        let owner = waiter.activity().owner.filter(|_| waiter.stance == Stance::Mutex)?;
        let (holder, _) =
            self.actors_in(&waiter.siblings).find(|it| it.1.thread.tid == owner.tid)?;
        Some((holder, owner.seen))
    }
}

fn choose(candidates: Vec<Member>) -> Option<Member> {
    // Two MPI jobs at once under one rexec: which is whose peer is unknown.
    let in_mpi = |it: &&Member| it.process.stored.world.is_some() && !it.has_finalized();
    let is_ambiguous = candidates.iter().filter(in_mpi).count() > 1;
    let chosen = candidates.into_iter().max_by_key(|Member { part, process, .. }| {
        let started = process.stored.world.map(|_| part.timebase.wall_ns(process.stored.started));
        (started, std::cmp::Reverse(process.number))
    })?;
    Some(Member { message_counts: chosen.message_counts.filter(|_| !is_ambiguous), ..chosen })
}
