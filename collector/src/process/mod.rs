//! One process of the rank: its threads, its life and its end.

mod activity;
mod drain;
mod frequent;
mod gauges;
mod thread;
mod turn;

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rexec_record::live::ring::Consumer;
use rexec_record::live::{Grouped, ProcessRecord, Record, UntimedCall, kinds};
use rexec_record::stored::schema::{
    self, Crash, ExitKind, KeyValue, Launch, Origin, SegmentHeader, ThreadHeader,
};
use rexec_record::stored::timeline::Event;
use rustix::process::Signal;

pub use self::drain::Rings;
use self::gauges::Gauges;
use self::thread::{Sources, Thread};
use self::turn::Turn;
use crate::definitions::Addresses;
use crate::exit_status;
use crate::pauses;
use crate::procfs::{Identity, Region, Usage};
use crate::shared::Shared;
use crate::sources::gpu::Gpu;
use crate::sources::heap::Heap;
use crate::sources::mpi::Mpi;
use crate::sources::openmp;
use crate::storage::Timeline;

/// What is read of a new process while it waits for its reply, and so cannot be gone.
pub struct Newcomer {
    pub time: u64,
    pub rank: Option<u32>,
    pub metadata: Vec<KeyValue>,
    pub regions: Vec<Region>,
    /// Those of its libraries that may vanish.
    pub libraries: Vec<std::fs::File>,
    pub usage: Option<Usage>,
    pub pidfd: Option<OwnedFd>,
}

pub struct Process {
    pub identity: Identity,
    stored: schema::Process,
    /// Set once it is known to write no more.
    pub gone: Option<ExitKind>,
    pidfd: Option<OwnedFd>,
    /// When it crashed, was killed, exited or exec'd.
    left: Option<u64>,
    /// When it began an exec that has not failed.
    exec: Option<u64>,
    /// The latest SIGABRT that went to a handler.
    abort: Option<Crash>,
    /// By slot.
    threads: Vec<Option<Box<Thread>>>,
    /// Lost in slots whose first thread is yet to be seen.
    lost_early: u64,
    sources: Sources,
    gauges: Gauges,
    /// As it attached. It waits for a thread to be filed under.
    first_usage: Option<Usage>,
}

impl Process {
    pub fn new(id: u32, identity: Identity, newcomer: Newcomer, launch: &Launch) -> Self {
        let stored = schema::Process {
            id,
            pid: identity.pid,
            rank: newcomer.rank.unwrap_or(launch.rank),
            metadata: newcomer.metadata,
            has_own_rank: newcomer.rank.is_some(),
            started: newcomer.time,
            ..Default::default()
        };
        Self {
            identity,
            stored,
            gone: None,
            pidfd: newcomer.pidfd,
            left: None,
            exec: None,
            abort: None,
            threads: Vec::new(),
            lost_early: 0,
            sources: Sources {
                pid: identity.pid,
                addresses: Addresses::new(identity, newcomer.regions, newcomer.libraries),
                mpi: Mpi::new(launch.spawn.clone()),
                suspended: Default::default(),
                heap: Heap::new(launch.every_allocation),
                descriptors: Default::default(),
                annotations: Default::default(),
                gpu: None,
            },
            gauges: Gauges::default(),
            first_usage: newcomer.usage,
        }
    }

    pub fn replace_at(&mut self, time: u64) {
        (self.gone, self.left) = (Some(ExitKind::Replaced), Some(time));
    }

    /// A signal is about to end it, and has perhaps gone to its whole group.
    pub fn is_being_killed(&self) -> bool {
        self.stored.fatal_signal != 0
    }

    pub fn world_size(&self) -> Option<u32> {
        self.sources.mpi.world_size()
    }

    fn begin_pass(&mut self, slots: usize) {
        self.threads.resize_with(slots, || None);
        self.threads.iter_mut().flatten().for_each(|thread| thread.untimed = None);
        self.sources.addresses.settled = self.gone.is_some();
    }

    fn has_every_allocation(&self) -> bool {
        self.sources.heap.every_allocation
    }

    fn count_words(&mut self, slot: usize, words: u64) {
        if let Some(thread) = &mut self.threads[slot] {
            thread.calls.stored.ring_words += words;
        }
    }

    /// Takes a slot's heap counts and its open word, which belong to the thread that has it now.
    fn end_slot_pass(
        &mut self,
        slot: usize,
        counts: Record,
        open: Option<UntimedCall>,
        shared: &mut Shared,
    ) {
        if let Some(thread) = &mut self.threads[slot] {
            if let Grouped::Heap(counts) = counts.grouped() {
                self.sources.heap.apply(&mut thread.calls, &mut thread.heap, counts, shared);
            }
            let node = open
                .and_then(|call| thread.calls.node_of(call, &mut self.sources.addresses, shared));
            thread.untimed = open.zip(node);
        }
    }

    fn end_pass(&mut self, shared: &mut Shared) {
        self.sources.heap.flush_level(&mut shared.timeline);
        self.sources.addresses.name_generated(&mut shared.definitions);
    }

    fn live_threads(&mut self) -> impl Iterator<Item = &mut Box<Thread>> {
        self.threads.iter_mut().flatten().filter(|thread| !thread.calls.has_ended)
    }

    pub fn note_resume(&mut self, time: u64) {
        self.live_threads().for_each(|thread| thread.calls.note_resume(time));
    }

    pub fn read_gauges(&mut self, time: u64, timeline: &mut Timeline) {
        let first = self.threads.iter().flatten().next().filter(|_| self.gone.is_none());
        let Some(owner) = first.map(|thread| thread.calls.id()) else { return };
        let tids = Vec::from_iter(self.live_threads().map(|thread| thread.calls.stored.tid));
        for (gauge, value) in self.gauges.read(&mut self.stored, &tids, time) {
            timeline.push(owner, time, Event::Gauge { gauge, value });
        }
        let mut readings = std::mem::take(&mut self.gauges.scheduling);
        for thread in self.live_threads() {
            if let Some(reading) = readings.remove(&thread.calls.stored.tid) {
                let reading = schema::Scheduling { read_at: time, ..reading };
                thread.recent.set_scheduling(&mut thread.calls, reading);
            }
        }
    }

    /// The collector has had the process's only CPU for `ticks`.
    pub fn note_stall(&mut self, time: u64, ticks: u64, timeline: &mut Timeline) {
        if let Some(thread) = self.live_threads().next() {
            timeline.push(thread.calls.id(), time, Event::Stall { ticks });
        }
    }

    #[inline(always)]
    fn read_frequent(&mut self, slot: usize, ring: &mut Consumer, turn: Turn, shared: &mut Shared) {
        if self.threads[slot].is_none() && ring.header() as u8 != kinds::ThreadStart {
            // Its `ThreadStart` was lost.
            let time = shared.first_tick.max(self.stored.started);
            self.start_thread(slot, time, 0, Origin::Program, time, shared);
        }
        if let Some(thread) = &mut self.threads[slot] {
            thread.read_frequent(ring, &turn, &mut self.sources, shared);
        }
    }

    /// Takes the next record, whose time is given. False if it makes no sense.
    #[inline(always)]
    fn take(&mut self, slot: usize, time: u64, ring: &mut Consumer, shared: &mut Shared) -> bool {
        let thread =
            self.threads[slot].as_deref_mut().filter(|_| ring.header() as u8 != kinds::ThreadStart);
        thread.is_some_and(|thread| thread.take(time, ring, &mut self.sources, shared))
            || self.take_for_process(slot, time, ring, shared).is_some()
    }

    /// For the records that concern the whole process.
    #[inline(never)]
    fn take_for_process(
        &mut self,
        slot: usize,
        time: u64,
        ring: &mut Consumer,
        shared: &mut Shared,
    ) -> Option<()> {
        use ProcessRecord::*;
        let Grouped::Process(record) = Record::take(ring)?.grouped() else { return None };
        let thread = self.threads[slot].as_deref_mut();
        match record {
            ThreadStart { tid, origin, created } => {
                self.start_thread(slot, time, tid, origin, created, shared)
            }
            ProcessExit { status } => {
                (self.stored.ending, self.stored.exit_status) = (ExitKind::Exited.into(), status);
                self.left.get_or_insert(time);
                // An error is a good reason to leave in the middle of a region.
                if status == 0 {
                    thread?.in_scope(&mut self.sources, shared, |calls, scope| {
                        calls.note_open_regions(scope.shared)
                    });
                }
                self.read_gauges(time, &mut shared.timeline);
            }
            Paused { is_paused } => pauses::note(&mut self.stored.pauses, is_paused, time),
            Exec {} => self.exec = Some(thread?.calls.time()),
            ExecFailed {} => self.exec = None,
            Aborting { depth } => {
                let context = thread.map(|it| it.stack.context(&it.calls, depth, shared))?;
                self.abort = Some(schema::Crash { signal: Signal::ABORT.as_raw() as u32, context });
            }
            Crash { signal, depth } => {
                let context = thread.map(|it| it.stack.context(&it.calls, depth, shared))?;
                self.stored.crash.get_or_insert(schema::Crash { signal, context });
                self.left.get_or_insert(time);
            }
            Killed { signal } => {
                if self.left.is_none() {
                    (self.stored.fatal_signal, self.left) = (signal, Some(time));
                }
            }
            Unloaded {} => {
                self.sources.addresses.outdate();
                self.threads
                    .iter_mut()
                    .flatten()
                    .for_each(|thread| thread.calls.forget_addresses());
            }
            ParallelEnd { team } => {
                for thread in self.threads.iter_mut().flatten() {
                    thread.in_scope(&mut self.sources, shared, |calls, scope| {
                        openmp::leave_team(calls, team, time, scope)
                    });
                }
            }
        }
        Some(())
    }

    #[cold]
    fn start_thread(
        &mut self,
        slot: usize,
        time: u64,
        tid: u32,
        origin: Origin,
        created: u64,
        shared: &mut Shared,
    ) {
        let id = shared.timeline.new_thread();
        if let Some(usage) = self.first_usage.take() {
            for (gauge, value) in self.gauges.values(&mut self.stored, usage) {
                shared.timeline.push(id, time, Event::Gauge { gauge, value });
            }
        }
        let (process, origin) = (self.stored.id, origin.into());
        let stored = schema::Thread {
            id,
            process,
            tid,
            origin,
            created,
            started: time,
            ..Default::default()
        };
        if let Some(earlier) = self.threads[slot].replace(Box::new(Thread::new(stored))) {
            self.retire(*earlier, time, shared);
        }
        let lost = std::mem::take(&mut self.lost_early) + u64::from(tid == 0);
        if lost > 0 {
            self.lose(slot, lost, shared);
        }
    }

    #[cold]
    fn lose(&mut self, slot: usize, records: u64, shared: &mut Shared) {
        self.sources.mpi.lossy = true;
        match &mut self.threads[slot] {
            Some(thread) => thread.calls.lose(records, shared),
            None => self.lost_early = self.lost_early.saturating_add(records),
        }
    }

    fn retire(&mut self, thread: Thread, time: u64, shared: &mut Shared) {
        self.gauges.forget_thread(thread.calls.stored.tid);
        let stored = thread.retire(time, &mut self.sources, shared);
        shared.ended.threads.push(stored);
    }

    /// `ending` and `now` stand in for what the process has not said itself. `status` is what the
    /// kernel has told of its end, if it has been asked before.
    pub fn end(
        mut self,
        ending: ExitKind,
        status: Option<ExitStatus>,
        now: u64,
        shared: &mut Shared,
    ) {
        if self.stored.ending() == ExitKind::Running {
            let status = status.or_else(|| exit_status::of(self.identity, self.pidfd.as_ref()));
            self.settle_ending(ending, status);
        }
        self.stored.ended = self.left.unwrap_or(now);
        if let Some((gpu, thread)) =
            self.sources.gpu.as_mut().zip(self.threads.iter().flatten().next())
        {
            gpu.close(self.stored.ended, &thread.calls, shared);
        }
        for thread in std::mem::take(&mut self.threads).into_iter().flatten() {
            self.retire(*thread, self.stored.ended, shared);
        }
        self.sources.heap.store_totals(&mut shared.stacks);
        shared.ended.processes.push(self.snapshot());
    }

    /// For a process that has not told of an exit.
    fn settle_ending(&mut self, seen: ExitKind, status: Option<ExitStatus>) {
        let stored = &mut self.stored;
        let was_fatal = |abort: &Crash| {
            let is_its_signal = |status: ExitStatus| status.signal() == Some(abort.signal as i32);
            seen == ExitKind::Vanished && self.exec.is_none() && status.is_none_or(is_its_signal)
        };
        stored.crash = stored.crash.or(self.abort.filter(was_fatal));
        if let Some(crash) = stored.crash {
            stored.set_ending(ExitKind::Vanished);
            stored.fatal_signal = crash.signal;
        } else if stored.fatal_signal != 0 {
            stored.set_ending(ExitKind::Vanished);
        } else if let Some(time) = self.exec {
            stored.set_ending(ExitKind::Replaced);
            self.left = Some(time);
        } else if seen != ExitKind::Vanished {
            stored.set_ending(seen);
        } else if let Some(code) = status.and_then(|status| status.code()) {
            (stored.ending, stored.exit_status) = (ExitKind::Exited.into(), code);
        } else {
            stored.set_ending(seen);
            stored.fatal_signal = status.and_then(|status| status.signal()).unwrap_or(0) as u32;
        }
    }

    pub fn snapshot(&self) -> schema::Process {
        let (mut stored, sources) = (self.stored.clone(), &self.sources);
        sources.mpi.describe_process(&mut stored);
        stored.annotations.clone_from(&sources.annotations.stored);
        stored.gpu = sources.gpu.as_deref().map(Gpu::snapshot);
        sources.heap.describe(&mut stored.heap, self.threads.is_empty());
        stored
    }

    /// Hands in what has been held back.
    pub fn prepare_checkpoint(&mut self, shared: &mut Shared) {
        let progress = self.sources.mpi.progress(&shared.timeline);
        for thread in self.threads.iter_mut().flatten() {
            thread.calls.release_polls(shared);
            thread.recent.update_activity(
                &thread.calls,
                progress,
                &shared.definitions.sites,
                false,
            );
        }
        self.sources.heap.store_totals(&mut shared.stacks);
    }

    pub fn thread_snapshots(&self, now: u64) -> impl Iterator<Item = schema::Thread> {
        self.threads.iter().flatten().map(move |thread| thread.snapshot(now, &self.sources.mpi))
    }

    pub fn describe_in(&self, segment_header: &mut SegmentHeader) {
        let (mpi, threads) = (&self.sources.mpi, || self.threads.iter().flatten());
        for thread in threads().filter(|thread| thread.calls.depth() > 0) {
            let mut open = thread.open_calls(mpi);
            open.pop_if(|_| thread.calls.top_is_held());
            segment_header.threads.push(ThreadHeader { thread: thread.calls.id(), open });
        }
        segment_header
            .processes
            .push(mpi.segment_header(self.stored.id, threads().map(|thread| &thread.mpi)));
    }
}
