//! The detached process's work: record, write this rank's profiles, and merge if it is the last.

use std::fs::File;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use rexec_analysis::{Job, Part, symbols};
use rexec_collector::{Collector, Config, procfs};
use rexec_exporter::tau;

use rexec_record::stored::schema::{Fact, Launch};

use crate::outputs::{self, Outputs, cannot_write};
use crate::plan::Choice;
use crate::rank::{self, Place};
use crate::run::{HEARTBEAT, Seat};
use crate::settings::Settings;
use crate::summary::{self, shown};
use crate::{detach, ending_lines, naming, resource_lines, say, warn};

const RING_BYTES: u32 = 1 << 20;
const RANK_TIMELINE_BYTES: u64 = 256 << 20;
const JOB_TIMELINE_BYTES: u64 = 10 << 30;

pub struct Session<'a> {
    pub settings: &'a Settings,
    pub choice: &'a Choice,
    pub place: &'a Place,
    pub outputs: &'a Outputs,
    pub seat: &'a Seat,
    /// The run's first rank to start.
    pub is_first: bool,
    /// The launcher's, which is now the program's.
    pub pid: u32,
}

pub fn local_time() -> jiff::ZonedDateTime {
    jiff::ZonedDateTime::now()
}

impl Session<'_> {
    pub fn collect(&self, listener: OwnedFd) {
        if let Some(cpus) = &self.settings.collector_cpus {
            self.report(
                rustix::thread::sched_setaffinity(None, cpus)
                    .context("cannot move the collector to --collector-cpus"),
            );
        }
        let collector = match Collector::start(self.config(), listener)
            .context("nothing is recorded: cannot start the collector")
        {
            Ok(collector) => collector,
            Err(error) => return self.report(Err(error)),
        };
        let (handle, seat) = (collector.handle(), self.seat.clone());
        let _ = std::thread::Builder::new().name("rexec-pulse".into()).spawn(move || {
            loop {
                if detach::await_warning(HEARTBEAT) {
                    handle.checkpoint_now();
                }
                seat.heartbeat();
            }
        });
        if self.is_first {
            self.report(
                self.seat.run.mark_latest().context("cannot update the link to the latest run"),
            );
        }

        let handle = collector.handle();
        let progress = || handle.note_progress();
        let folder = self.seat.folder();
        let (result, module_files) = collector.run(&self.launch());
        self.report(
            result
                .with_context(|| format!("the recording is incomplete: {}", cannot_write(&folder))),
        );
        self.report(self.write_own_profiles(&progress));
        self.seat.leave(|| self.report(self.merge(&module_files, &progress)));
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
        let share = JOB_TIMELINE_BYTES / u64::from(self.place.size.unwrap_or(1).max(1));
        Config {
            folder: self.seat.folder(),
            launched_pid: self.pid,
            plan: self.choice.plan,
            ring_bytes: self.settings.ring_size.unwrap_or(RING_BYTES),
            timeline_bytes: self
                .is_traced()
                .then(|| self.settings.trace_limit.unwrap_or(share.min(RANK_TIMELINE_BYTES))),
            rank_in: rank::rank_in,
        }
    }

    fn launch(&self) -> Launch {
        let mut metadata = procfs::machine_facts();
        metadata.push(Fact::new("rexec Version", env!("CARGO_PKG_VERSION")));
        metadata.extend(self.place.launcher.map(|name| Fact::new("rexec Launcher", name)));
        Launch {
            rank: self.place.rank,
            size: self.place.size,
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            traced: self.is_traced(),
            metadata,
            utc_offset_seconds: local_time().offset().seconds(),
            metrics: self.choice.metrics.clone(),
            every_allocation: self.choice.plan.every_allocation,
            pid: self.pid,
            ..Launch::default()
        }
    }

    /// Comes before any merge, since the scheduler may not wait for that.
    fn write_own_profiles(&self, progress: &dyn Fn()) -> Result<()> {
        let Some(part) = Part::open(&self.seat.folder())? else { return Ok(()) };
        let mut job = Job::of(&self.seat.run.folder, vec![part]);
        symbols::name_routines(&mut job);
        if job.processes().next().is_some() && job.parts_keep_to_their_ranks() {
            let folder = self.outputs.profile_folder(&self.seat.run, progress);
            outputs::write_profiles(&job, self.settings.view(), &folder, progress)?;
        }
        Ok(())
    }

    fn merge(&self, module_files: &[File], progress: &dyn Fn()) -> Result<()> {
        let run = &self.seat.run;
        let mut job = Job::open(&run.folder, progress)?;
        let unnamed =
            naming::name_code(&mut job, &run.folder, self.settings, module_files, progress);
        let missing = job.missing_ranks();
        // Ranks that start far apart each merge, and only the first and the last need say so.
        let speaks =
            missing.is_empty() || std::fs::File::create_new(run.folder.join(".announced")).is_ok();
        if job.processes().next().is_none() {
            if speaks {
                warn(
                    "nothing was recorded: is the program static or setuid, or librexec.so from another build?",
                );
            }
            return Ok(());
        }

        let folder = self.outputs.profile_folder(run, progress);
        if !job.parts_keep_to_their_ranks() {
            // What a rank wrote alone may have other numbers in the whole job.
            tau::profiles(&job)
                .for_each(|profile| _ = std::fs::remove_file(folder.join(profile.path())));
        }
        let profiles = outputs::write_profiles(&job, self.settings.view(), &folder, progress)
            .and_then(|()| outputs::write_stand_ins(&job, &folder, progress));
        let trace = self.outputs.trace_file(run, progress);
        let is_traced = job.parts.iter().any(|part| part.checkpoint.launch.traced);
        let gaps = is_traced.then(|| outputs::write_trace(&job, &trace, progress)).transpose();
        if !matches!(gaps, Ok(Some(_))) {
            // An earlier run's would pass for this one's.
            let _ = std::fs::remove_file(&trace);
        }
        profiles?;
        let gaps = gaps?;

        if speaks {
            summary::warnings(&job, gaps.as_deref().unwrap_or_default()).into_iter().for_each(warn);
            unnamed.into_iter().chain(resource_lines::warnings(&job)).for_each(warn);
            let where_to = if folder == self.outputs.profiles.0 { &trace } else { &folder };
            if where_to.starts_with(&run.folder) && (is_traced || where_to == &folder) {
                warn(format_args!(
                    "another run has the output folder, so this one's outputs are in {}",
                    shown(&run.folder)
                ));
            }
            if !self.settings.is_quiet() {
                say(format_args!("recorded {} in {}", summary::headline(&job), shown(&run.folder)));
                ending_lines::lines(&job).into_iter().for_each(say);
                resource_lines::heap_lines(&job).into_iter().for_each(say);
                say(summary::profiles_line(&outputs::profiles_in(&job, &folder)));
                is_traced.then(|| say(summary::trace_line(&trace)));
            }
        }
        Ok(())
    }
}
