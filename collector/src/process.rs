//! One process of the rank: its threads, and what its records mean.

use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rexec_record::functions::FunctionId;
use rexec_record::live::Record;
use rexec_record::live::ring::Consumer;
use rexec_record::stored::schema::{
    self, Crash, Ending, Launch, Opening, Origin, Outcome, ThreadOpening,
};
use rexec_record::stored::timeline::Event;
use rustix::process::Signal;

use crate::addresses::Addresses;
use crate::door::Newcomer;
use crate::drain::{Turn, Window};
use crate::gauges::Gauges;
use crate::gpu::Gpu;
use crate::mpi::Mpi;
use crate::own_code::OwnCode;
use crate::procfs::{Identity, Usage};
use crate::resources::{self, Resources};
use crate::thread::{Thread, is_own};
use crate::timeline::Timeline;
use crate::{Shared, fate};

pub struct Process {
    pub identity: Identity,
    stored: schema::Process,
    /// Set once it is known to write no more.
    pub gone: Option<Ending>,
    pidfd: Option<OwnedFd>,
    /// When it crashed, exited or exec'd.
    left: Option<u64>,
    /// When it began an exec that has not failed.
    exec: Option<u64>,
    /// The latest SIGABRT that went to a handler.
    abort: Option<Crash>,
    /// By lane.
    threads: Vec<Option<Box<Thread>>>,
    /// Lost in lanes whose first thread is yet to be seen.
    lost_early: u64,
    addresses: Addresses,
    mpi: Mpi,
    resources: Resources,
    own_code: OwnCode,
    gauges: Gauges,
    gpu: Option<Box<Gpu>>,
    /// As it attached. It waits for a thread to be filed under.
    first_usage: Option<Usage>,
}

impl Process {
    pub fn new(id: u32, identity: Identity, newcomer: Newcomer, launch: &Launch) -> Self {
        let stored = schema::Process {
            id,
            pid: identity.pid,
            rank: newcomer.rank.unwrap_or(launch.rank),
            metadata: newcomer.facts,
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
            addresses: Addresses::new(identity.pid, newcomer.regions),
            mpi: Mpi::default(),
            resources: Resources::new(launch.every_allocation),
            own_code: OwnCode::default(),
            gauges: Gauges::default(),
            gpu: None,
            first_usage: newcomer.usage,
        }
    }

    pub fn replace_at(&mut self, time: u64) {
        (self.gone, self.left) = (Some(Ending::Replaced), Some(time));
    }

    pub fn begin_pass(&mut self, lanes: usize) {
        self.threads.resize_with(lanes, || None);
        self.addresses.settled = self.gone.is_some();
    }

    /// Takes a lane's heap counts, which belong to the thread that has it now.
    pub fn count_heap(&mut self, lane: usize, counts: Record) {
        if let Some(thread) = &mut self.threads[lane] {
            thread.set_heap_counts(counts);
        }
    }

    pub fn read_gauges(&mut self, time: u64, timeline: &mut Timeline) {
        let threads = || self.threads.iter().flatten();
        let Some(owner) = threads().next().filter(|_| self.gone.is_none()) else { return };
        let tids: Vec<_> = threads().filter(|it| !it.has_ended).map(|it| it.tid()).collect();
        for (gauge, value) in self.gauges.read(&mut self.stored, &tids, time) {
            timeline.push(owner.id(), time, Event::Gauge { gauge, value });
        }
        for thread in self.threads.iter_mut().flatten().filter(|it| !it.has_ended) {
            if let Some(reading) = self.gauges.scheduling.remove(&thread.tid()) {
                thread.set_scheduling(schema::Scheduling { read_at: time, ..reading });
            }
        }
    }

    /// The collector has had the process's only CPU for `ticks`.
    pub fn note_intrusion(&self, time: u64, ticks: u64, timeline: &mut Timeline) {
        if let Some(thread) = self.threads.iter().flatten().find(|it| !it.has_ended) {
            resources::stall(thread, time, ticks, timeline);
        }
    }

    pub fn end_pass(&mut self, timeline: &mut Timeline) {
        self.resources.flush_level(timeline);
        self.threads.iter_mut().flatten().for_each(|thread| thread.settle_repeats(&mut self.mpi));
    }

    /// Takes as many records from `ring` as the thread has a short cut for, up to `most` words.
    #[inline(always)]
    pub fn repeat(
        &mut self,
        lane: usize,
        ring: &mut Consumer,
        window: Window,
        turn: Turn,
        most: usize,
        shared: &mut Shared,
    ) {
        let Some(thread) = &mut self.threads[lane] else { return };
        if Record::is_heaps(ring.peek(0)) {
            self.resources.take_heap_records(thread, ring, window, turn.until, most, shared);
        // With every allocation recorded, a call also notes the heap's level, which varies.
        } else if !self.resources.every_allocation {
            if is_own(FunctionId(ring.peek(1) as u16)) {
                let words = ring.straight();
                let words = &words[..words.len().min(most)];
                return ring.advance(thread.take_own_calls(
                    words,
                    window,
                    turn.private_until,
                    &mut shared.timeline,
                ));
            }
            thread.repeat(ring, window, turn, most, &mut self.mpi, &mut shared.timeline);
        }
    }

    pub fn end_run(&mut self, lane: usize) {
        if let Some(thread) = &mut self.threads[lane] {
            thread.abandon_lesson();
        }
    }

    #[inline(always)]
    pub fn apply(&mut self, lane: usize, time: u64, record: Record, shared: &mut Shared) {
        if let Record::ThreadStart { tid, origin, created } = record {
            return self.start_thread(lane, time, tid, origin, created, shared);
        }
        let Some(thread) = self.threads[lane].as_deref_mut() else {
            // Its `ThreadStart` was lost.
            return self.start_thread(lane, time, 0, Origin::Program, time, shared);
        };
        if !resources::may_interrupt(record) {
            thread.advance_to(time);
        }
        match record {
            Record::Enter { function, code, frame } => {
                while thread.top_is_abandoned(frame) {
                    self.mpi.close_call(thread, Outcome::Unwound, shared);
                }
                self.resources.settle_free(thread);
                if !thread.enter(function, code, frame, &mut self.addresses, shared) {
                    self.lose(lane, 1, shared);
                } else if self.resources.every_allocation {
                    self.resources.note_entry(thread);
                }
            }
            Record::Exit { outcome, frame } => {
                if let Some(place) = thread.place_of(frame) {
                    let has_inner = place + 1 < thread.depth();
                    let cuts = has_inner.then(|| thread.cut_back_to(place, &mut self.mpi, shared));
                    if self.resources.every_allocation {
                        self.resources.note_exit(thread);
                    }
                    let start = thread.call_start();
                    self.mpi.close_call(thread, outcome, shared);
                    thread.finish_lesson(frame, start, &mut self.mpi, &shared.timeline);
                    thread.end_popped(&mut shared.timeline);
                    if let Some(cuts) = cuts {
                        thread.resume(cuts, &mut shared.timeline);
                        self.own_code.take_imbalances(thread);
                    }
                }
            }
            Record::Object { address } => {
                thread.work_on(address, Event::Object { address }, &mut shared.timeline)
            }
            Record::Holder { tid } => thread.write(&mut shared.timeline, Event::Holder { tid }),
            Record::Owner { tid } => thread.note_owner(tid),
            Record::ThreadEnd {} => thread.has_ended = true,
            Record::ProcessExit { status } => {
                (self.stored.ending, self.stored.exit_status) = (Ending::Exited.into(), status);
                self.left.get_or_insert(time);
                // An error is a good reason to leave in the middle of a region.
                if status == 0 {
                    thread.note_open_regions(shared);
                    self.own_code.take_imbalances(thread);
                }
                self.read_gauges(time, &mut shared.timeline);
            }
            Record::Exec {} => self.exec = Some(thread.time()),
            Record::ExecFailed {} => self.exec = None,
            Record::Aborting { depth } => {
                let context = resources::context(thread, false, depth, shared);
                self.abort = Some(Crash { signal: Signal::ABORT.as_raw() as u32, context });
            }
            Record::Crash { signal, depth } => {
                let context = resources::context(thread, false, depth, shared);
                self.stored.crash.get_or_insert(Crash { signal, context });
                self.left.get_or_insert(time);
            }
            Record::Unloaded {} => {
                self.addresses.outdate();
                self.threads
                    .iter_mut()
                    .flatten()
                    .for_each(|thread| thread.forget_addresses(&mut self.mpi));
            }
            Record::ParallelEnd { team } => {
                for thread in self.threads.iter_mut().flatten() {
                    thread.leave_team(team, time, &mut self.addresses, &mut self.mpi, shared);
                }
            }
            _ if record.is_about_own_code() => {
                self.own_code.apply(thread, record, &mut self.addresses, &mut self.mpi, shared)
            }
            _ if record.is_about_devices() => {
                let gpu = self.gpu.get_or_insert_with(|| Gpu::new(self.identity.pid));
                gpu.apply(thread, record, shared)
            }
            _ => {
                if !self.resources.apply(thread, time, record, &mut self.addresses, shared) {
                    self.mpi.apply(thread, record, shared)
                }
            }
        }
    }

    #[cold]
    fn start_thread(
        &mut self,
        lane: usize,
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
        if let Some(earlier) = self.threads[lane].replace(Box::new(Thread::new(stored))) {
            self.retire(*earlier, time, shared);
        }
        let lost = std::mem::take(&mut self.lost_early) + u64::from(tid == 0);
        if lost > 0 {
            self.lose(lane, lost, shared);
        }
    }

    #[cold]
    pub fn lose(&mut self, lane: usize, records: u64, shared: &mut Shared) {
        self.mpi.lossy = true;
        match &mut self.threads[lane] {
            Some(thread) => thread.lose(records, &mut shared.timeline),
            None => self.lost_early = self.lost_early.saturating_add(records),
        }
    }

    /// `time` is the thread's end, unless it has told of an earlier one.
    fn retire(&mut self, mut thread: Thread, time: u64, shared: &mut Shared) {
        self.resources.settle_free(&mut thread);
        self.gauges.forget_thread(thread.tid());
        thread.settle_repeats(&mut self.mpi);
        thread.take_stock(self.mpi.progress(&shared.timeline), &shared.definitions.sites, true);
        thread.advance_to(thread.until(time));
        let open = self.mpi.open_calls(&thread);
        while thread.is_in_a_call() {
            self.mpi.close_call(&mut thread, Outcome::Unfinished, shared);
        }
        thread.release_polls(&mut shared.timeline);
        shared.ended.threads.push(thread.snapshot(time, open));
    }

    /// `ending` and `now` stand in for what the process has not said itself. `status` is what the
    /// kernel has told of its end, if it has been asked before.
    pub fn end(
        mut self,
        ending: Ending,
        status: Option<ExitStatus>,
        now: u64,
        shared: &mut Shared,
    ) {
        if self.stored.ending() == Ending::Running {
            let status = status.or_else(|| fate::of(self.identity, self.pidfd.as_ref()));
            self.settle_ending(ending, status);
        }
        self.stored.ended = self.left.unwrap_or(now);
        if let Some((gpu, thread)) = self.gpu.as_mut().zip(self.threads.iter().flatten().next()) {
            gpu.close(self.stored.ended, thread, shared);
        }
        for thread in std::mem::take(&mut self.threads).into_iter().flatten() {
            self.retire(*thread, self.stored.ended, shared);
        }
        self.resources.hand_in_totals(&mut shared.stacks);
        shared.ended.processes.push(self.snapshot());
    }

    /// For a process that has not told of an exit.
    fn settle_ending(&mut self, seen: Ending, status: Option<ExitStatus>) {
        let stored = &mut self.stored;
        let was_fatal = |abort: &Crash| {
            let is_its_signal = |status: ExitStatus| status.signal() == Some(abort.signal as i32);
            seen == Ending::Vanished && self.exec.is_none() && status.is_none_or(is_its_signal)
        };
        stored.crash = stored.crash.or(self.abort.filter(was_fatal));
        if let Some(crash) = stored.crash {
            stored.set_ending(Ending::Vanished);
            stored.fatal_signal = crash.signal;
        } else if let Some(time) = self.exec {
            stored.set_ending(Ending::Replaced);
            self.left = Some(time);
        } else if seen != Ending::Vanished {
            stored.set_ending(seen);
        } else if let Some(code) = status.and_then(|status| status.code()) {
            (stored.ending, stored.exit_status) = (Ending::Exited.into(), code);
        } else {
            stored.set_ending(seen);
            stored.fatal_signal = status.and_then(|status| status.signal()).unwrap_or(0) as u32;
        }
    }

    pub fn snapshot(&self) -> schema::Process {
        let mut stored = self.stored.clone();
        self.mpi.describe_process(&mut stored);
        stored.annotations.clone_from(&self.own_code.stored);
        stored.gpu = self.gpu.as_deref().map(Gpu::snapshot);
        self.resources.describe(&mut stored.heap, self.threads.is_empty());
        stored
    }

    /// Hands in what has been held back.
    pub fn prepare_checkpoint(&mut self, shared: &mut Shared) {
        let progress = self.mpi.progress(&shared.timeline);
        for thread in self.threads.iter_mut().flatten() {
            thread.release_polls(&mut shared.timeline);
            thread.take_stock(progress, &shared.definitions.sites, false);
        }
        self.resources.hand_in_totals(&mut shared.stacks);
    }

    pub fn thread_snapshots(&self, now: u64) -> impl Iterator<Item = schema::Thread> {
        self.threads
            .iter()
            .flatten()
            .map(move |thread| thread.snapshot(now, self.mpi.open_calls(thread)))
    }

    pub fn describe_in(&self, opening: &mut Opening) {
        for thread in self.threads.iter().flatten().filter(|thread| thread.is_in_a_call()) {
            let mut open = self.mpi.open_calls(thread);
            open.truncate(thread.calls_on_timeline());
            opening.threads.push(ThreadOpening { thread: thread.id(), open });
        }
        opening.processes.push(
            self.mpi.opening(self.stored.id, self.threads.iter().flatten().map(|thread| &**thread)),
        );
    }
}
