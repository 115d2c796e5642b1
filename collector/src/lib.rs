//! The collector: it drains the rings of one rank's processes, keeps the exact totals and writes
//! the recording.
//!
//! It has three main threads. The listener hands out shared memory, the writer waits for the disk,
//! and the caller's does everything else and waits for neither.
//!
//! Imports run down this list:
//!
//! | Layer | Its job |
//! |---|---|
//! | This file | The main loop, and checkpoints |
//! | `process` | One process: reading its rings in time order, and routing each record |
//! | `sources` | A handler for each source's records |
//! | `calls` | A thread's call stack and totals, which know no source |
//! | `definitions`, `storage` | What events refer to by number, and the files |

mod calls;
mod config;
mod cpus;
mod definitions;
mod exit_status;
mod handle;
mod listener;
mod memory_limit;
mod overhead;
mod patches;
mod pauses;
mod process;
pub mod procfs;
mod shared;
mod sources;
mod storage;
mod switch;

use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};
use std::{io, mem};

use rexec_record::clock::Clock;
use rexec_record::live::{ControlBlock, Mapping, Phase};
use rexec_record::stored::schema::{
    Anchor, Checkpoint, ClockInfo, ExitKind, Launch, Retired, SegmentHeader,
};

pub use crate::config::{Config, RankIn, Schedule, Spawns, TimelineCaps};
use crate::cpus::CpuWatch;
use crate::definitions::{Definitions, Stacks};
pub use crate::handle::Handle;
use crate::listener::{Arrival, Listener};
use crate::overhead::Meter;
pub use crate::patches::Patcher;
use crate::process::{Process, Rings};
use crate::procfs::Identity;
use crate::shared::Shared;
pub use crate::storage::move_segments;
use crate::storage::{Timeline, Writer};
use crate::switch::Switch;

/// Every wake-up on a rank's core stalls the whole job at its next collective. So they are few,
/// and fall on wall-clock instants that all ranks share.
const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_SECOND: u128 = 4;
/// A job that is killed as it starts should leave something too.
const FIRST_CHECKPOINT: Duration = Duration::from_millis(30);
/// How long the other processes get to die once the launched one is killed.
const KILL_GRACE: Duration = Duration::from_millis(500);

pub struct Collector {
    handle: Handle,
    arrivals: crossbeam_channel::Receiver<Arrival>,
    launched: Option<Identity>,
    clock: Clock,
    first_anchor: Anchor,
    processes: Vec<(Process, Rings)>,
    process_count: u32,
    shared: Shared,
    writer: Writer,
    timeline_caps: Option<TimelineCaps>,
    switch: Switch,
    meter: Meter,
    /// From the first checkpoint on, so that a short job pays nothing for it.
    cpus: Option<CpuWatch>,
    patcher: Option<Arc<dyn Patcher>>,
}

impl Collector {
    /// Starts answering at `listener`, where the program may already be waiting.
    pub fn start(config: Config, listener: OwnedFd) -> io::Result<Self> {
        // Before other threads compete for descriptors.
        let launched = Identity::of(config.launched_pid);
        let clock = Clock::best();
        let first_anchor = clock.anchor();
        let (control, control_file) = Mapping::create(size_of::<ControlBlock>())?;
        let handle = Handle::new(control);
        let switch = Switch::new(config.schedule, handle.clone(), first_anchor.tick);
        let arrivals = Listener::start(&config, clock, listener, control_file, handle.clone())?;
        let cap = config.timeline_caps.map(|caps| caps.among(1));
        let writer = Writer::start(config.folder, config.spool, cap, handle.clone())?;
        let mut timeline = Timeline::new(cap.is_some(), writer.queue())?;
        timeline.is_skipping = switch.is_paused();
        Ok(Self {
            handle,
            arrivals,
            launched,
            clock,
            first_anchor,
            processes: Vec::new(),
            process_count: 0,
            shared: Shared {
                definitions: Definitions::default(),
                stacks: Stacks::default(),
                timeline,
                ended: Retired::default(),
                first_tick: first_anchor.tick,
                ticks_per_ns: 1.0,
                paused_at: 0,
                clock_cost: clock.cost(),
                spawns: config.spawns,
            },
            writer,
            timeline_caps: config.timeline_caps,
            switch,
            meter: Meter::new(clock),
            cpus: None,
            patcher: config.patcher,
        })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Records until the launched process ends. An error is the first that the disk gave; as
    /// much as possible has been written all the same. The files are those of the modules that ran.
    pub fn run(mut self, launch: &Launch) -> (io::Result<()>, Vec<File>) {
        let handle = self.handle();
        let (control, launch) = (handle.control(), &mut launch.clone());
        self.set_job_size(launch.size.unwrap_or(1));
        let (mut ticket, mut last_tick, mut last_period) = (0, 0, None);
        loop {
            if control.phase() == Phase::Recording {
                let nap = if last_period.is_none() { FIRST_CHECKPOINT } else { wall_ticks().1 };
                ticket = control.await_doorbell(ticket, nap.min(self.switch.time_left()));
            }
            let tick = wall_ticks().0;
            let ticked = mem::replace(&mut last_tick, tick) != tick;
            let launched_is_gone = || !self.launched.is_some_and(Identity::is_alive);
            if control.phase() > Phase::Recording {
                break;
            }
            if ticked && launched_is_gone() {
                // The listener is about to tell how it ended, if the kernel has a way to.
                control.await_doorbell(ticket, Duration::from_millis(50));
                break;
            }
            if ticked {
                self.meter.compare_cpus(launch.pid);
            }
            let stall = self.meter.begin_stall();
            let request = self.switch.take_request();
            request.into_iter().for_each(|is_paused| self.set_paused(is_paused, launch));
            self.pass(launch, ticked);
            self.learn_job_size(launch);
            if ticked {
                let now = self.clock.now();
                for (process, _) in &mut self.processes {
                    process.read_gauges(now, &mut self.shared.timeline);
                }
            }
            control.serve(ticket);

            let period = Some(tick / (TICKS_PER_SECOND * u128::from(launch.checkpoint_seconds())));
            let due = ticked && mem::replace(&mut last_period, period) != period;
            let wanted = handle.take_checkpoint_request() || request.is_some();
            if wanted || (due && !self.writer.is_behind()) {
                self.checkpoint(launch, false);
            }
            if self.shared.timeline.wants_header(due) {
                self.write_header();
            }
            if let Some((time, ticks)) = stall.map(|stall| stall.end()) {
                for (process, _) in &mut self.processes {
                    process.note_stall(time, ticks, &mut self.shared.timeline);
                }
            }
        }
        self.pass(launch, true);
        self.learn_job_size(launch);
        self.await_killed_group(launch);
        control.enter(Phase::Closed);
        for (process, _) in mem::take(&mut self.processes) {
            // One that only arrived in the last pass has not been looked at yet.
            let ending =
                if process.identity.is_alive() { ExitKind::Outlived } else { ExitKind::Vanished };
            let status = handle.status_of(process.identity);
            process.end(ending, status, self.clock.now(), &mut self.shared);
        }
        self.checkpoint(launch, true);
        let module_files = mem::take(&mut self.shared.definitions.module_files);
        drop(self.shared);
        (self.writer.finish(), module_files)
    }

    /// A pause may last for days, so its messages stay out of the timeline. The header at its end
    /// has their counts.
    fn set_paused(&mut self, is_paused: bool, launch: &Launch) {
        let resumes = self.switch.is_paused() && !is_paused;
        if resumes && self.shared.timeline.is_enabled() {
            self.write_header();
        }
        self.shared.timeline.is_skipping &= is_paused;
        let now = self.clock.now();
        self.switch.set(is_paused, now);
        // The rings still have what came before.
        self.pass(launch, false);
        if is_paused {
            (self.shared.timeline.is_skipping, self.shared.paused_at) = (true, now);
        } else if resumes {
            self.processes.iter_mut().for_each(|(process, _)| process.note_resume(now));
        }
    }

    fn set_job_size(&mut self, ranks: u32) {
        self.handle.set_job_size(ranks);
        if let Some(caps) = self.timeline_caps {
            self.shared.timeline.set_cap(caps.among(ranks));
        }
    }

    /// MPI knows better than the launcher, unless that is itself under rexec.
    fn learn_job_size(&mut self, launch: &mut Launch) {
        let processes = self.processes.iter().map(|(process, _)| process);
        let own = processes.filter(|it| launch.size != Some(1) || it.identity.pid == launch.pid);
        if let Some(size) = own.filter_map(Process::world_size).max()
            && size > launch.size.unwrap_or(1)
        {
            launch.size = Some(size);
            self.set_job_size(size);
        }
    }

    /// A launcher kills a rank's whole group, and a wrapper may well be the first to go.
    fn await_killed_group(&mut self, launch: &Launch) {
        let start = Instant::now();
        let is_held = |(process, _): &(Process, Rings)| process.is_being_killed();
        while !self.processes.iter().all(is_held)
            && (self.processes.iter().any(is_held)
                || !self.launched.is_some_and(Identity::is_alive))
            && start.elapsed() < KILL_GRACE
        {
            std::thread::sleep(Duration::from_millis(10));
            self.pass(launch, true);
        }
    }

    /// Reads every record stamped before now.
    fn pass(&mut self, launch: &Launch, look_for_deaths: bool) {
        // Looked for first, so that the draining below gets their last records.
        for (process, _) in &mut self.processes {
            if look_for_deaths && !process.identity.is_alive() {
                process.gone.get_or_insert(ExitKind::Vanished);
            }
        }
        let (first, now) = (self.first_anchor, self.clock.anchor());
        let ns = now.monotonic_ns.saturating_sub(first.monotonic_ns);
        self.shared.ticks_per_ns = now.tick.saturating_sub(first.tick) as f64 / ns.max(1) as f64;
        self.shared.timeline.set_clock_rate(self.shared.ticks_per_ns);
        // Slots arrive before any record is stamped in them, so the order of these two matters.
        let horizon = self.clock.now();
        while let Ok(arrival) = self.arrivals.try_recv() {
            self.admit(arrival, launch);
        }
        let control = self.handle.control();
        for (process, rings) in &mut self.processes {
            let horizon = if process.gone.is_some() { self.clock.now() } else { horizon };
            rings.drain(
                self.first_anchor.tick,
                horizon,
                self.clock,
                control,
                process,
                &mut self.shared,
            );
        }
        for (process, _) in self.processes.extract_if(.., |(process, _)| process.gone.is_some()) {
            let status = self.handle.status_of(process.identity);
            let ending = process.gone.unwrap_or(ExitKind::Vanished);
            process.end(ending, status, horizon, &mut self.shared);
        }
        control.note_progress();
    }

    fn admit(&mut self, arrival: Arrival, launch: &Launch) {
        let Arrival { identity, newcomer, chunk, mapping } = arrival;
        let same = self.processes.iter_mut().rfind(|(process, _)| process.identity == identity);
        match (newcomer, same) {
            (None, Some((_, rings))) => rings.add(chunk, mapping),
            (None, None) => {}
            (Some(newcomer), same) => {
                if let Some((replaced, _)) = same {
                    replaced.replace_at(newcomer.time);
                }
                let mut rings = Rings::default();
                rings.add(chunk, mapping);
                self.processes
                    .push((Process::new(self.process_count, identity, newcomer, launch), rings));
                self.process_count += 1;
            }
        }
    }

    fn checkpoint(&mut self, launch: &Launch, last: bool) {
        for (process, _) in &mut self.processes {
            process.prepare_checkpoint(&mut self.shared);
        }
        self.shared.timeline.flush();
        self.shared.timeline.flush_long_calls();
        if !last && self.cpus.is_none() {
            self.cpus = Some(CpuWatch::start(launch.pid));
        }
        let cpus = self.cpus.as_mut().and_then(|watch| watch.snapshot(last));
        let now = self.clock.anchor();
        let live = || self.processes.iter().map(|(process, _)| process);
        let definitions = &self.shared.definitions;
        let domain = format!("{} {} {:?}", launch.host, procfs::boot_id(), self.clock);
        let checkpoint = Checkpoint {
            launch: launch.clone(),
            clock: ClockInfo { domain, first: self.first_anchor, last: now },
            last,
            modules: definitions.modules.clone(),
            sites: definitions.sites.clone(),
            groups: definitions.groups.iter().map(|group| group.stored.clone()).collect(),
            processes: live().map(Process::snapshot).collect(),
            threads: live().flat_map(|process| process.thread_snapshots(now.tick)).collect(),
            retired_bytes: 0,
            withdrawn: Vec::new(),
            pauses: self.switch.ticks.clone(),
            cpus,
            timeline_blocks: self.shared.timeline.blocks(),
            unrecorded_calls: self.handle.control().unrecorded(),
            stacks: Default::default(),
            files: definitions.files.clone(),
            disk_error: String::new(),
            names: definitions.names.stored.clone(),
            instrumented: self.patcher.as_ref().map(|patcher| Box::new(patcher.outcome())),
            overhead: Some(self.meter.overhead(self.shared.clock_cost / self.shared.ticks_per_ns)),
        };
        self.shared.ended.stacks = self.shared.stacks.take(&mut self.shared.definitions);
        self.writer.checkpoint(checkpoint, mem::take(&mut self.shared.ended));
    }

    fn write_header(&mut self) {
        let mut segment_header = SegmentHeader::default();
        for (process, _) in &self.processes {
            process.describe_in(&mut segment_header);
        }
        self.shared.timeline.open(segment_header);
    }
}

/// The number of ticks since the epoch, and the time to the next.
fn wall_ticks() -> (u128, Duration) {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let tick = TICK.as_nanos();
    (now / tick, Duration::from_nanos((tick - now % tick) as u64))
}
