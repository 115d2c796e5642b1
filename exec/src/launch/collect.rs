//! The detached process's work: record, write this rank's profiles, and merge if it is the last.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use rexec_analysis::recording::symbols;
use rexec_analysis::{Job, Progress, RankRecording};
use rexec_collector::{Collector, Config, Handle, TimelineCaps, procfs};
use rexec_record::stored::schema::{FileClock, KeyValue, Launch, checkpoint_seconds};

use crate::launch::detach;
use crate::launch::placing::Placement;
use crate::launch::plan::Choice;
use crate::launch::rank::{self, Place};
use crate::launch::spawned::Spawner;
use crate::messages::endings;
use crate::results::completion::SPOOL_PREFIX;
use crate::results::merge::{self, Merge, Occasion};
use crate::results::profiles::{self, Existing};
use crate::results::{outputs, symbolize};
use crate::rundir::{Event, Host, Seat, System};
use crate::settings::{ProfileFormat, Settings};
use crate::terminal::{cannot_write, say, shown, warn};

/// A larger ring means fewer wake-ups, but most processes have only one busy thread.
const RING_BYTES: [u32; 2] = [512 << 10, 256 << 10];
const RANK_TIMELINE_BYTES: u64 = 256 << 20;
const JOB_TIMELINE_BYTES: u64 = 10 << 30;
/// A home folder's quota is small.
const FALLBACK_TIMELINE_BYTES: u64 = 256 << 20;
/// Linux stamps files by its scheduler's tick.
const FILE_TICK: Duration = Duration::from_millis(10);

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub choice: &'a Choice,
    pub place: &'a Place,
    pub placement: &'a Placement,
    pub spool: Option<&'a Path>,
    /// The launcher's, which is now the program's.
    pub pid: u32,
}

/// Beats, and stores what there is at once when the job is warned of its end.
fn send_heartbeats(seat: &Seat, handle: &Handle) {
    loop {
        if detach::await_warning() {
            handle.checkpoint_now();
        }
        seat.beat(Duration::from_secs(checkpoint_seconds(handle.job_size()).into()));
    }
}

/// Looks for `rexec pause` and `rexec resume` at wall-clock instants that all ranks share, so that
/// their windows are the same.
fn follow_orders(seat: &Seat, handle: &Handle) {
    let mut obeyed = None;
    loop {
        if let Some(order) = seat.run.order().filter(|it| Some(*it) != obeyed) {
            handle.set_paused(order.is_paused);
            seat.acknowledge(order);
            obeyed = Some(order);
        }
        let period = u128::from(checkpoint_seconds(handle.job_size())) * 1_000_000;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        std::thread::sleep(Duration::from_micros((period - now % period) as u64));
    }
}

fn read_file_clock(folder: &Path) -> Option<FileClock> {
    let before = SystemTime::now();
    System.touch(folder).ok()?;
    let (took, stamp) = (before.elapsed().ok()?, System.read(folder).ok()?.modified);
    let [before, stamp] =
        [before, stamp].map(|it| it.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
    let grain = if stamp.subsec_nanos() == 0 { Duration::from_secs(2) } else { FILE_TICK };
    Some(FileClock {
        ahead_ns: stamp.as_nanos() as i64 - before.as_nanos() as i64,
        uncertainty_ns: (took + grain).as_nanos() as u64,
    })
}

impl Session<'_> {
    pub fn collect(&self, listener: OwnedFd) {
        let &Placement { ref seat, ref outputs, is_first, .. } = self.placement;
        if let Some(cpus) = &self.settings.collector_cpus {
            self.report(
                rustix::thread::sched_setaffinity(None, cpus)
                    .context("cannot move the collector to --collector-cpus"),
            );
        }
        let spool = self.spool();
        let launch = self.launch(spool.as_deref());
        let collector = match Collector::start(self.config(spool, &launch), listener)
            .context("nothing is recorded: cannot start the collector")
        {
            Ok(collector) => collector,
            Err(error) => {
                seat.abandon();
                return self.report(if is_first { Err(error) } else { Ok(()) });
            }
        };
        let (handle, thread) =
            (collector.handle(), |name: &str| std::thread::Builder::new().name(name.into()));
        let start = |name, work: fn(&Seat, &Handle)| {
            let (seat, handle) = (seat.clone(), handle.clone());
            let _ = thread(name).spawn(move || work(&seat, &handle));
        };
        start("rexec-heartbeat", send_heartbeats);
        is_first.then(|| seat.run.prepare_for_orders());
        start("rexec-orders", follow_orders);
        let progress = || handle.note_progress();
        let (written, module_files) = std::thread::scope(|scope| {
            // It may have to watch an earlier run for seconds, and the program must not wait.
            if is_first || outputs.own_profiles.is_some() {
                let _ = thread("rexec-owner").spawn_scoped(scope, || {
                    self.placement.previous.iter().for_each(|it| it.await_outputs(&progress));
                    outputs.take(&seat.run, is_first, Progress::with_heartbeat(&progress))
                });
            }
            let result = collector.run(&launch);
            seat.begin_ending();
            result
        });
        if seat.run.folder.is_dir() {
            self.wrap_up(written.err(), &module_files, Progress::with_heartbeat(&progress));
        } else if is_first {
            warn(format_args!(
                "nothing is kept: {} vanished during the run",
                shown(&seat.run.folder)
            ));
        }
        handle.finish();
    }

    /// The program is held meanwhile, unless it has been killed outright.
    fn wrap_up(&self, disk_error: Option<io::Error>, module_files: &[File], progress: Progress) {
        let (Placement { seat, outputs, .. }, ended) = (self.placement, Instant::now());
        let run = &seat.run;
        if let Ok(Some(part)) = RankRecording::open(&run.rank_folder(self.place.rank)) {
            let mut job = Job::of(&run.folder, vec![part]);
            // The merge tries again, and speaks for all ranks.
            let _ = self.write_own_profiles(&mut job, progress);
            symbolize::keep_names_of_deleted(&job, self.settings, module_files, progress);
            if job.failure().is_some() {
                let is_first = run.report(Event::Failure, self.place.rank);
                if self.place.job_id.is_some() {
                    self.report_crash(job, module_files, progress);
                    self.hold_failed_rank(is_first, progress);
                }
            }
        }
        let (settings, occasion) = (self.settings, Occasion::JobsEnd);
        let disk_error = disk_error.map(|error| error.to_string());
        let merge = Merge { run, outputs, settings, module_files, disk_error, occasion, progress };
        seat.leave(progress.heartbeat, || {
            let result = merge.run().inspect_err(|error| warn(format_args!("{error:#}")));
            run.store_wrap_up(ended.elapsed());
            result.is_ok()
        });
    }

    fn hold_failed_rank(&self, is_first: bool, progress: Progress) {
        let seat = &self.placement.seat;
        match seat.run.first_with(Event::Failure) {
            _ if !procfs::is_running(self.pid) => {}
            Some(first) if !is_first => seat.stay_behind(first, progress.heartbeat),
            _ if rank::is_supervised() => seat.linger(progress.heartbeat),
            _ => {}
        }
    }

    fn report(&self, result: Result<()>) {
        if let Err(error) = result {
            warn(format_args!("rank {}: {error:#}", self.place.rank));
        }
    }

    fn is_traced(&self) -> bool {
        self.settings.no_trace != Some(true)
    }

    fn config(&self, spool: Option<PathBuf>, launch: &Launch) -> Config {
        let usual =
            if self.placement.is_fallback { FALLBACK_TIMELINE_BYTES } else { JOB_TIMELINE_BYTES };
        // A limit that was given beats the other's default.
        let caps = match (self.settings.trace_limit, self.settings.job_trace_limit) {
            (None, None) => TimelineCaps { rank: RANK_TIMELINE_BYTES, job: usual },
            (rank, job) => {
                TimelineCaps { rank: rank.unwrap_or(u64::MAX), job: job.unwrap_or(u64::MAX) }
            }
        };
        Config {
            folder: self.placement.seat.run.rank_folder(self.place.rank),
            launched_pid: self.pid,
            recorder: self.choice.plan,
            ring_bytes: self.settings.ring_size.map_or(RING_BYTES, |bytes| [bytes; 2]),
            timeline_caps: self.is_traced().then_some(caps),
            spool,
            rank_in: rank::rank_in,
            spawns: Some(Box::new(Spawner {
                run: self.placement.seat.run.clone(),
                launch: launch.clone(),
            })),
            patcher: self.choice.instrumenter.clone().map(|it| it as _),
            find_mpi: rexec_patcher::linked_mpi,
            schedule: self.settings.schedule(),
        }
    }

    fn spool(&self) -> Option<PathBuf> {
        let base = self.spool.filter(|_| self.is_traced())?;
        let make = || {
            let run =
                self.placement.seat.run.folder.file_name().unwrap_or_default().to_string_lossy();
            let run: String = run.chars().take(50).collect();
            let name =
                format!("{SPOOL_PREFIX}{run}-rank.{}-{:016x}", self.place.rank, System.random());
            let folder = outputs::writable(base)?.join(name);
            std::fs::DirBuilder::new()
                .mode(0o700)
                .create(&folder)
                .with_context(|| cannot_write(base))?;
            Ok(folder)
        };
        let tell = |error: anyhow::Error| {
            self.placement
                .is_first
                .then(|| warn(format_args!("timelines are not spooled: {error:#}")))
        };
        make().map_err(tell).ok()
    }

    fn launch(&self, spool: Option<&Path>) -> Launch {
        let Placement { seat, outputs, .. } = self.placement;
        let mut metadata = procfs::machine_metadata();
        metadata.push(KeyValue::new("rexec Version", env!("CARGO_PKG_VERSION")));
        metadata.extend(self.place.launcher.map(|name| KeyValue::new("rexec Launcher", name)));
        for KeyValue { key, value } in self.settings.metadata.iter().flatten() {
            metadata.retain(|fact| fact.key != *key);
            metadata.push(KeyValue::new(key, value).masked());
        }
        let own_profiles = outputs.own_profiles.as_ref().map(|folder| folder.0.as_os_str());
        let instrumenter = self.choice.instrumenter.as_ref();
        Launch {
            excluded_calls: instrumenter.map(|it| it.excluded_calls.clone()).unwrap_or_default(),
            own_profile_folder: own_profiles.unwrap_or_default().as_bytes().into(),
            rank: self.place.rank,
            size: self.place.size,
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            traced: self.is_traced(),
            metadata,
            utc_offset_seconds: chrono::Local::now().offset().local_minus_utc(),
            metrics: self.choice.metrics.clone(),
            every_allocation: self.choice.plan.every_allocation,
            pid: self.pid,
            window: None,
            settings: self.settings.facts(),
            run_folder: seat.run.folder.as_os_str().as_bytes().into(),
            profile_folder: outputs.profiles.0.as_os_str().as_bytes().into(),
            trace_folder: outputs.trace.0.as_os_str().as_bytes().into(),
            spool_folder: spool.map(Path::as_os_str).unwrap_or_default().as_bytes().into(),
            spawn: self.placement.spawn.clone(),
            file_clock: read_file_clock(&seat.run.rank_folder(self.place.rank)),
        }
    }

    /// Comes before any merge, since the scheduler may not wait for that.
    fn write_own_profiles(&self, job: &mut Job, progress: Progress) -> Result<()> {
        let (Placement { seat, outputs, .. }, settings) = (self.placement, self.settings);
        if settings.profile_format() != ProfileFormat::Files
            || merge::is_huge(settings, job.size() as usize)
        {
            return Ok(());
        }
        symbols::name_routines(job);
        if job.processes().next().is_some() && job.has_one_rank_per_recording() {
            let folder = (outputs.own_profile_folder(&seat.run, &job.recordings[0], progress))
                .unwrap_or_else(|| outputs.profile_folder(&seat.run, progress));
            profiles::write(job, settings.view(), &folder, Existing::Replace, progress)?;
        }
        Ok(())
    }

    /// The crashed rank is still waiting. Once it is gone, a launcher may stop listening long
    /// before the merge. Of many ranks that crash, only the first speaks.
    fn report_crash(&self, mut job: Job, open_files: &[File], progress: Progress) {
        let (run, settings) = (&self.placement.seat.run, self.settings);
        let has_crashed =
            endings::first_crash(&job).is_some_and(|(part, it)| part.is_principal(it));
        if has_crashed && !settings.is_quiet() && run.report(Event::CrashLine, self.place.rank) {
            symbolize::find_names(&mut job, &run.folder, settings, open_files, progress);
            endings::first_crash(&job).map(endings::crash_line).into_iter().for_each(say);
        }
    }
}
