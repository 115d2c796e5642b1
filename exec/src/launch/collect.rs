//! The detached process's work: record, write this rank's profiles, and merge if it is the last.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rexec_analysis::{Job, Part, symbols};
use rexec_collector::{Collector, Config, procfs};
use rexec_record::stored::schema::{Fact, Launch};

use crate::launch::detach;
use crate::launch::plan::Choice;
use crate::launch::rank::{self, Place};
use crate::lines::ending_lines;
use crate::lines::summary::shown;
use crate::results::merge::Merge;
use crate::results::naming;
use crate::results::outputs::{self, Existing, Outputs};
use crate::results::run::{STALE, Seat};
use crate::settings::{ProfileFormat, Settings};
use crate::{say, warn};

/// A larger ring means fewer wake-ups, but most processes have only one busy thread.
const RING_BYTES: [u32; 2] = [512 << 10, 256 << 10];
const RANK_TIMELINE_BYTES: u64 = 256 << 20;
const JOB_TIMELINE_BYTES: u64 = 10 << 30;

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub choice: &'a Choice,
    pub place: &'a Place,
    pub outputs: &'a Outputs,
    pub spool: Option<&'a Path>,
    pub seat: &'a Seat,
    /// The run's first rank to start.
    pub is_first: bool,
    /// The launcher's, which is now the program's.
    pub pid: u32,
}

impl Session<'_> {
    pub fn collect(&self, listener: OwnedFd) {
        if let Some(cpus) = &self.settings.collector_cpus {
            self.report(
                rustix::thread::sched_setaffinity(None, cpus)
                    .context("cannot move the collector to --collector-cpus"),
            );
        }
        if self.is_first {
            self.report(
                self.seat.run.mark_latest().context("cannot update the link to the latest run"),
            );
        }
        let collector = match Collector::start(self.config(), listener)
            .context("nothing is recorded: cannot start the collector")
        {
            Ok(collector) => collector,
            Err(error) => return self.report(if self.is_first { Err(error) } else { Ok(()) }),
        };
        let (handle, seat) = (collector.handle(), self.seat.clone());
        let launch = self.launch();
        let rest = Duration::from_secs(launch.checkpoint_seconds().into()).min(STALE / 3);
        let _ = std::thread::Builder::new().name("rexec-pulse".into()).spawn(move || {
            let mut last = Instant::now();
            loop {
                if detach::await_warning() {
                    handle.checkpoint_now();
                }
                if last.elapsed() >= rest {
                    seat.heartbeat();
                    last = Instant::now();
                }
            }
        });

        let handle = collector.handle();
        let progress = || handle.note_progress();
        let (written, module_files) = collector.run(&launch);
        let (run, ended) = (&self.seat.run, Instant::now());
        if run.folder.is_dir() {
            if let Ok(Some(part)) = Part::open(&self.seat.folder()) {
                let mut job = Job::of(&run.folder, vec![part]);
                // The merge tries again, and speaks for all ranks.
                let _ = self.write_own_profiles(&mut job, &progress);
                self.tell_of_a_crash(job, &module_files, &progress);
            }
            let merge = Merge {
                run,
                outputs: self.outputs,
                settings: self.settings,
                module_files: &module_files,
                disk_error: written.err().map(|error| error.to_string()),
                is_on_request: false,
                progress: &progress,
            };
            self.seat.leave(|| {
                merge.run().unwrap_or_else(|error| warn(format_args!("{error:#}")));
                run.store_wrap_up(ended.elapsed());
            });
        } else if self.is_first {
            warn(format_args!("nothing is kept: {} vanished during the run", shown(&run.folder)));
        }
        handle.finish();
    }

    fn report(&self, result: Result<()>) {
        if let Err(error) = result {
            warn(format_args!("rank {}: {error:#}", self.place.rank));
        }
    }

    fn is_traced(&self) -> bool {
        self.settings.no_trace != Some(true)
    }

    fn config(&self) -> Config {
        let Settings { trace_limit, job_trace_limit, .. } = *self.settings;
        let ranks = u64::from(self.place.size.unwrap_or(1).max(1));
        let share = job_trace_limit.unwrap_or(JOB_TIMELINE_BYTES) / ranks;
        // A limit that was given beats the other's default.
        let cap = match (trace_limit, job_trace_limit) {
            (Some(limit), None) => limit,
            (None, Some(_)) => share,
            (limit, _) => share.min(limit.unwrap_or(RANK_TIMELINE_BYTES)),
        };
        Config {
            folder: self.seat.folder(),
            launched_pid: self.pid,
            plan: self.choice.plan,
            ring_bytes: self.settings.ring_size.map_or(RING_BYTES, |bytes| [bytes; 2]),
            timeline_bytes: self.is_traced().then_some(cap),
            spool: self.spool(),
            rank_in: rank::rank_in,
            patcher: self.choice.instrumenter.clone().map(|it| it as _),
            window: self.settings.window(),
        }
    }

    fn spool(&self) -> Option<PathBuf> {
        let base = self.spool.filter(|_| self.is_traced())?;
        let make = || {
            let folder = outputs::writable(base)?.join(&self.seat.address);
            std::fs::DirBuilder::new()
                .mode(0o700)
                .create(&folder)
                .with_context(|| outputs::cannot_write(base))?;
            Ok(folder)
        };
        let tell = |error: anyhow::Error| {
            self.is_first.then(|| warn(format_args!("timelines are not spooled: {error:#}")))
        };
        make().map_err(tell).ok()
    }

    fn launch(&self) -> Launch {
        let mut metadata = procfs::machine_facts();
        metadata.push(Fact::new("rexec Version", env!("CARGO_PKG_VERSION")));
        metadata.extend(self.place.launcher.map(|name| Fact::new("rexec Launcher", name)));
        for Fact { key, value } in self.settings.metadata.iter().flatten() {
            metadata.retain(|fact| fact.key != *key);
            metadata.push(Fact::new(key, value));
        }
        let own_profiles = self.outputs.own_profiles.as_ref().map(|shelf| shelf.0.as_os_str());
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
            window: self.settings.window(),
            settings: self.settings.facts(),
            run_folder: self.seat.run.folder.as_os_str().as_bytes().into(),
            profile_folder: self.outputs.profiles.0.as_os_str().as_bytes().into(),
            trace_folder: self.outputs.trace.0.as_os_str().as_bytes().into(),
        }
    }

    /// Comes before any merge, since the scheduler may not wait for that.
    fn write_own_profiles(&self, job: &mut Job, progress: &dyn Fn()) -> Result<()> {
        if self.settings.profile_format() != ProfileFormat::Files {
            return Ok(());
        }
        symbols::name_routines(job);
        if job.processes().next().is_some() && job.parts_keep_to_their_ranks() {
            let folder = Outputs::own_profile_folder(&self.seat.run, &job.parts[0], progress)
                .unwrap_or_else(|| self.outputs.profile_folder(&self.seat.run, progress));
            outputs::write_profiles(
                job,
                self.settings.view(),
                &folder,
                Existing::Replace,
                progress,
            )?;
        }
        Ok(())
    }

    /// The crashed rank is still waiting. Once it is gone, a launcher may stop listening long
    /// before the merge. Of many ranks that crash, only the first speaks.
    fn tell_of_a_crash(&self, mut job: Job, open_files: &[File], progress: &dyn Fn()) {
        let (run, settings) = (&self.seat.run, self.settings);
        let crash = ending_lines::first_crash(&job).filter(|(part, it)| part.is_principal(it));
        if self.place.size > Some(1)
            && !settings.is_quiet()
            && crash.is_some_and(|(_, process)| run.claim_crash_telling(process.rank))
        {
            naming::find_names(&mut job, &run.folder, settings, open_files, progress);
            ending_lines::first_crash(&job).map(ending_lines::crash_line).into_iter().for_each(say);
        }
    }
}
