//! The threads that a report is about, each with the split of its time.
//!
//! From here on, times are seconds since the job's start.

use std::ops::Range;

use rexec_record::stored::schema::{Category, Origin, Path, StackTotal, Thread};

use super::Split;
use super::sites::{Role, SiteId, Sites};
use crate::{Job, Process, RankRecording};

/// A thread of an MPI rank that spends less of its life in calls, other than OpenMP's, is taken for
/// a worker, for which its rank's time stands.
const MIN_IN_CALLS: f64 = 0.01;

/// An index into [`Cast::actors`].
pub type ActorId = u32;

pub struct Actor<'a> {
    pub part: &'a RankRecording,
    part_index: usize,
    pub process: &'a Process,
    pub thread: &'a Thread,
    /// Its process's first thread.
    pub main: ActorId,
    /// Within the window, if there is one.
    pub life: Range<f64>,
    /// How much of its life was not recorded, as the program had paused that.
    pub paused: f64,
    /// Those that it made from its own code. Calls inside them count as theirs, but for the MPI
    /// calls of callbacks.
    pub calls: Vec<CallTotal<'a>>,
    pub split: Split,
    /// It runs the program, and not a library's or a wrapper's errands.
    pub is_program: bool,
    /// Its time is part of the job's.
    pub is_counted: bool,
    /// By path.
    is_in_call: Vec<bool>,
}

pub struct CallTotal<'a> {
    pub site: SiteId,
    pub role: Role,
    pub seconds: f64,
    pub path: &'a Path,
}

pub struct Cast<'a> {
    pub job: &'a Job,
    pub sites: Sites,
    /// By part, each in the order of [`RankRecording::threads`].
    pub actors: Vec<Actor<'a>>,
    /// By part.
    pub first_actors: Vec<ActorId>,
    pub ranks_with_unseen_mpi: Vec<u32>,
}

pub fn length(span: &Range<f64>) -> f64 {
    (span.end - span.start).max(0.0)
}

/// From 0 to 1, and 0 of nothing.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}

pub fn seconds_of(part: &RankRecording, ticks: u64) -> f64 {
    part.timebase.duration_ns(ticks) as f64 / 1e9
}

#[inline]
pub fn time_of(job: &Job, part: &RankRecording, tick: u64) -> f64 {
    part.timebase.wall_ns(tick).saturating_sub(job.span_ns.start) as f64 / 1e9
}

pub fn window_of(job: &Job, part: &RankRecording) -> Option<Range<f64>> {
    let since_start = |ns: u64| ns.saturating_sub(job.span_ns.start) as f64 / 1e9;
    part.window_ns().map(|window| since_start(window.start)..since_start(window.end))
}

pub fn pauses_of(
    job: &Job,
    part: &RankRecording,
    process: &Process,
) -> impl Iterator<Item = Range<f64>> {
    let time = move |tick: Option<&u64>| tick.map_or(f64::MAX, |tick| time_of(job, part, *tick));
    process.stored.pauses.chunks(2).map(move |ticks| time(ticks.first())..time(ticks.get(1)))
}

pub fn paused_within(job: &Job, part: &RankRecording, process: &Process, span: &Range<f64>) -> f64 {
    let overlap =
        |pause: Range<f64>| length(&(pause.start.max(span.start)..pause.end.min(span.end)));
    pauses_of(job, part, process).map(overlap).sum()
}

impl Actor<'_> {
    pub fn rank(&self) -> u32 {
        self.process.rank
    }

    pub fn recorded(&self) -> f64 {
        (length(&self.life) - self.paused).max(0.0)
    }

    pub fn seconds_in(&self, role: Role) -> f64 {
        self.calls.iter().filter(|call| call.role == role).map(|call| call.seconds).sum()
    }

    pub fn samples(&self) -> &[StackTotal] {
        self.part.samples_of(self.thread.id)
    }

    pub fn is_in_call(&self, sample: &StackTotal) -> bool {
        sample.context.path.is_some_and(|path| self.is_in_call.get(path as usize) == Some(&true))
    }

    /// `finalizing` is what `MPI_Finalize` takes when nobody is late.
    fn split_time(&self, finalizing: f64) -> Split {
        let mut split = Split::default();
        for call in &self.calls {
            *match call.role {
                Role::MpiInit => &mut split.mpi_startup,
                Role::Lock => &mut split.locks,
                Role::Barrier | Role::Join | Role::Signal => &mut split.thread_waits,
                Role::Io => &mut split.io,
                Role::Gpu => &mut split.gpu,
                Role::Routine | Role::Other | Role::Idle => continue,
                Role::Mpi | Role::MpiImmediate | Role::MpiProbe | Role::MpiFinalize => {
                    &mut split.mpi
                }
            } += call.seconds;
        }
        let finalizing = finalizing.min(self.seconds_in(Role::MpiFinalize));
        split.mpi = (split.mpi - finalizing).max(0.0);
        split.mpi_startup += finalizing;
        let awake = self.recorded() - self.seconds_in(Role::Idle);
        Split { compute: (awake - split.total()).max(0.0), ..split }
    }
}

impl<'a> Cast<'a> {
    pub fn of(job: &'a Job) -> Self {
        let sites = Sites::of(job);
        let mut cast = Self {
            job,
            sites,
            actors: Vec::new(),
            first_actors: Vec::new(),
            ranks_with_unseen_mpi: job.ranks_with_unseen_mpi(),
        };
        for (index, part) in job.parts.iter().enumerate() {
            cast.first_actors.push(cast.actors.len() as ActorId);
            for process in &part.processes {
                let main = cast.actors.len() as ActorId;
                for thread in &process.threads {
                    cast.actors.push(cast.actor(index, process, thread, main));
                }
            }
        }
        let finalizing = cast.actors.iter().map(|actor| actor.seconds_in(Role::MpiFinalize));
        let finalizing = finalizing.filter(|it| *it > 0.0).reduce(f64::min).unwrap_or(0.0);
        let uses_mpi = job.processes().any(|(_, process)| process.stored.world.is_some());
        for (id, actor) in (0..).zip(&mut cast.actors) {
            actor.split = actor.split_time(finalizing);
            actor.is_program = actor.thread.origin() != Origin::Library
                && actor.process.stored.world.is_some() == uses_mpi;
            let is_openmps = |call: &&CallTotal| {
                call.role != Role::Idle && cast.sites[call.site].category.is_openmp()
            };
            let in_openmp: f64 =
                actor.calls.iter().filter(is_openmps).map(|call| call.seconds).sum();
            let is_worker =
                actor.split.compute + in_openmp >= (1.0 - MIN_IN_CALLS) * actor.split.total();
            actor.is_counted = actor.is_program && !(uses_mpi && is_worker && actor.main != id);
        }
        cast
    }

    fn actor(
        &self,
        part_index: usize,
        process: &'a Process,
        thread: &'a Thread,
        main: ActorId,
    ) -> Actor<'a> {
        let part = &self.job.parts[part_index];
        // By path, the place in `calls` of the one that has its time.
        let (mut calls, mut owners) = (Vec::<CallTotal>::new(), Vec::<Option<usize>>::new());
        for path in &thread.paths {
            let site = self.sites.of_part(part_index)[path.site as usize];
            let (role, seconds) = (self.sites[site].role, seconds_of(part, path.ticks));
            let mut owner = path.parent.and_then(|parent| owners[parent as usize]);
            if self.sites[site].category == Category::Mpi
                || (owner.is_none() && role != Role::Routine)
            {
                if let Some(outer) = owner.replace(calls.len()) {
                    calls[outer].seconds = (calls[outer].seconds - seconds).max(0.0);
                }
                calls.push(CallTotal { site, role, seconds, path });
            }
            owners.push(owner);
        }
        let is_in_call = owners.iter().map(Option::is_some).collect();
        let window = window_of(self.job, part).unwrap_or(0.0..f64::MAX);
        let [start, end] = [thread.started, thread.until].map(|tick| time_of(self.job, part, tick));
        let life =
            window.start.clamp(start, end.max(start))..window.end.clamp(start, end.max(start));
        let paused = paused_within(self.job, part, process, &life);
        let (split, is_program, is_counted) = Default::default();
        Actor {
            part,
            part_index,
            process,
            thread,
            main,
            life,
            paused,
            calls,
            split,
            is_program,
            is_counted,
            is_in_call,
        }
    }

    /// The site of one of an actor's paths.
    pub fn site_of(&self, actor: &Actor, path: &Path) -> SiteId {
        self.sites.of_part(actor.part_index)[path.site as usize]
    }

    pub fn programs(&self) -> impl Iterator<Item = &Actor<'a>> {
        self.actors.iter().filter(|actor| actor.is_program)
    }

    pub fn counted(&self) -> impl Iterator<Item = &Actor<'a>> {
        self.actors.iter().filter(|actor| actor.is_counted)
    }

    pub fn seconds(&self) -> f64 {
        self.job.span_ns.end.saturating_sub(self.job.span_ns.start) as f64 / 1e9
    }
}

impl<'a> std::ops::Index<ActorId> for Cast<'a> {
    type Output = Actor<'a>;

    fn index(&self, id: ActorId) -> &Actor<'a> {
        &self.actors[id as usize]
    }
}
