//! The threads and call sites of a whole job, numbered across its ranks.
//!
//! A *location* is one thread of one process, as in OTF2. From this layer up, times are seconds
//! since the job's start.

mod callers;
mod sites;

use std::ops::Range;

use serde::Serialize;

pub use self::callers::CallerShare;
pub use self::sites::{NamedSite, Role, SiteId, Sites, with_callers};
use crate::recording::{BlockedTotal, Category, Context, Origin, Path, StackTotal, Thread};
use crate::spans::length;
use crate::{Job, Process, RankRecording};

/// A thread of an MPI rank that spends less of its life in calls, other than OpenMP's, is taken for
/// a worker. Its rank's main thread then stands for it.
const MIN_IN_CALLS: f64 = 0.01;

/// Seconds by kind of activity, added up over threads.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Split {
    /// Outside all recorded calls.
    pub compute: f64,
    /// In MPI's calls, apart from start-up and files.
    pub mpi: f64,
    /// `MPI_Init`, and as much of `MPI_Finalize` as the quickest rank needs.
    pub mpi_startup: f64,
    /// Waiting for mutexes and read-write locks.
    pub locks: f64,
    /// At joins, barriers, conditions and semaphores.
    pub thread_waits: f64,
    /// MPI's file calls and, with `-io`, all others.
    pub io: f64,
    /// In calls that give a device work, or wait for it.
    pub gpu: f64,
}

impl Split {
    /// Each field, with its name for people.
    pub fn parts(&self) -> [(&'static str, f64); 7] {
        [
            ("compute", self.compute),
            ("MPI", self.mpi),
            ("MPI start-up", self.mpi_startup),
            ("lock waits", self.locks),
            ("thread waits", self.thread_waits),
            ("I/O", self.io),
            ("GPU calls", self.gpu),
        ]
    }

    /// The field that has the calls of a role. `None` if they are compute, or no part of the time.
    pub fn part_of(&mut self, role: Role) -> Option<&mut f64> {
        Some(match role {
            Role::MpiInit => &mut self.mpi_startup,
            Role::Mpi | Role::MpiImmediate | Role::MpiProbe | Role::MpiFinalize => &mut self.mpi,
            Role::Lock => &mut self.locks,
            Role::Barrier | Role::Join | Role::Condition => &mut self.thread_waits,
            Role::Io => &mut self.io,
            Role::Gpu => &mut self.gpu,
            Role::Routine | Role::Other | Role::Idle => return None,
        })
    }

    /// The sum of all fields.
    pub fn total(&self) -> f64 {
        self.parts().iter().map(|(_, seconds)| seconds).sum()
    }
}

impl std::ops::AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        self.compute += other.compute;
        self.mpi += other.mpi;
        self.mpi_startup += other.mpi_startup;
        self.locks += other.locks;
        self.thread_waits += other.thread_waits;
        self.io += other.io;
        self.gpu += other.gpu;
    }
}

/// An index into [`Locations::all`].
pub type LocationId = u32;

/// One thread, with its totals in seconds.
pub struct Location<'a> {
    job: &'a Job,
    /// The recording that has it.
    pub recording: &'a RankRecording,
    /// That recording's index in the job.
    pub recording_index: usize,
    /// The process that it is in.
    pub process: &'a Process,
    /// What was recorded of it.
    pub thread: &'a Thread,
    /// Its process's first thread.
    pub main: LocationId,
    /// When it ran, within the job's [recorded interval](Job::recorded_interval).
    pub life: Range<f64>,
    /// For how much of that its recording was paused.
    pub paused: f64,
    /// The calls that it made from its own code. Calls inside those count as theirs, except for
    /// the MPI calls of callbacks.
    pub calls: Vec<CallTotal<'a>>,
    /// Where its time went.
    pub split: Split,
    /// It runs the program, and belongs neither to a library nor to a wrapper script.
    pub is_program: bool,
    /// Its time is part of the job's.
    pub is_counted: bool,
    /// By path: whether it is, or is inside, one of `calls`.
    is_in_call: Vec<bool>,
}

/// The calls of one call path.
pub struct CallTotal<'a> {
    /// Where they are made.
    pub site: SiteId,
    /// That site's.
    pub role: Role,
    /// Their time, without that of MPI calls inside them.
    pub seconds: f64,
    /// Their count and their traffic.
    pub path: &'a Path,
    /// That path's index in the thread's.
    pub path_index: u32,
}

impl Location<'_> {
    /// Its process's.
    pub fn rank(&self) -> u32 {
        self.process.rank
    }

    /// The time of one of its clock's ticks.
    pub fn time(&self, tick: u64) -> f64 {
        self.job.seconds_at(self.recording.timebase.wall_ns(tick))
    }

    /// The length of so many of its clock's ticks.
    pub fn seconds(&self, ticks: u64) -> f64 {
        self.recording.timebase.seconds(ticks)
    }

    /// When its recording was paused.
    pub fn pauses(&self) -> impl Iterator<Item = Range<f64>> {
        let time = move |tick: Option<&u64>| tick.map_or(f64::MAX, |tick| self.time(*tick));
        self.thread.pauses.chunks(2).map(move |ticks| time(ticks.first())..time(ticks.get(1)))
    }

    /// For how much of `span` that was.
    pub fn paused_within(&self, span: &Range<f64>) -> f64 {
        self.pauses().map(|it| length(&(it.start.max(span.start)..it.end.min(span.end)))).sum()
    }

    /// For how long it was recorded.
    pub fn recorded(&self) -> f64 {
        (length(&self.life) - self.paused).max(0.0)
    }

    /// Its time in the calls of one role.
    pub fn seconds_in(&self, role: Role) -> f64 {
        self.calls.iter().filter(|call| call.role == role).map(|call| call.seconds).sum()
    }

    /// Its samples that fell outside all calls, and so into the program's own work.
    pub fn own_samples(&self) -> impl Iterator<Item = &StackTotal> {
        self.thread.samples.iter().filter(|it| self.is_own(it.context))
    }

    /// Its blocked time outside all calls. The innermost frame is the function that blocked, except
    /// for [`Blocker::Unknown`](crate::recording::Blocker) and `Paging`.
    pub fn own_blocked(&self) -> impl Iterator<Item = &BlockedTotal> {
        self.thread.blocked.iter().filter(|it| self.is_own(it.context))
    }

    /// Whether one of its contexts is outside all calls.
    pub fn is_own(&self, context: Context) -> bool {
        context.path.is_none_or(|path| self.is_in_call.get(path as usize) != Some(&true))
    }

    /// `finalizing` is what `MPI_Finalize` takes when nobody is late.
    fn split_time(&self, finalizing: f64) -> Split {
        let mut split = Split::default();
        for call in &self.calls {
            if let Some(part) = split.part_of(call.role) {
                *part += call.seconds;
            }
        }
        let finalizing = finalizing.min(self.seconds_in(Role::MpiFinalize));
        split.mpi = (split.mpi - finalizing).max(0.0);
        split.mpi_startup += finalizing;
        let awake = self.recorded() - self.seconds_in(Role::Idle);
        Split { compute: (awake - split.total()).max(0.0), ..split }
    }
}

/// Every thread of a job. It can be indexed by [`LocationId`].
pub struct Locations<'a> {
    /// The job that they are of.
    pub job: &'a Job,
    /// The job's call sites.
    pub sites: Sites,
    /// By recording, each in the order of [`RankRecording::threads`].
    pub all: Vec<Location<'a>>,
    /// By recording: the ids of its threads.
    pub by_recording: Vec<Range<LocationId>>,
    /// The ranks that ran an MPI whose calls were not recorded.
    pub ranks_with_unseen_mpi: Vec<u32>,
}

impl<'a> Locations<'a> {
    /// Sites are told apart by their source lines, so the job's code should have its names.
    pub fn of(job: &'a Job) -> Self {
        let (sites, mut all, mut by_recording) = (Sites::of(job), Vec::new(), Vec::new());
        for (index, recording) in job.recordings.iter().enumerate() {
            let first = all.len() as LocationId;
            for (id, thread) in (first..).zip(recording.threads_with_processes()) {
                all.push(Location::new(job, index, thread, id, &sites));
            }
            by_recording.push(first..all.len() as LocationId);
        }
        let finalizing = all.iter().map(|it| it.seconds_in(Role::MpiFinalize));
        let finalizing = finalizing.filter(|it| *it > 0.0).reduce(f64::min).unwrap_or(0.0);
        let uses_mpi = job.processes().any(|(_, process)| process.world.is_some());
        for it in &mut all {
            it.split = it.split_time(finalizing);
            it.is_program =
                it.thread.origin != Origin::Library && it.process.world.is_some() == uses_mpi;
            let is_openmps = |call: &&CallTotal| {
                call.role != Role::Idle && sites[call.site].category.is_openmp()
            };
            let in_openmp: f64 = it.calls.iter().filter(is_openmps).map(|call| call.seconds).sum();
            let is_worker = it.split.compute + in_openmp >= (1.0 - MIN_IN_CALLS) * it.split.total();
            it.is_counted = it.is_program && !(uses_mpi && is_worker && it.thread.number > 0);
        }
        Self { job, sites, all, by_recording, ranks_with_unseen_mpi: job.ranks_with_unseen_mpi() }
    }

    /// The site of one of a location's call paths.
    pub fn site_of(&self, location: &Location, path: &Path) -> SiteId {
        self.sites.of_recording(location.recording_index)[path.site as usize]
    }

    /// Those that [run the program](Location::is_program).
    pub fn programs(&self) -> impl Iterator<Item = &Location<'a>> {
        self.all.iter().filter(|location| location.is_program)
    }

    /// Those whose time [is part of the job's](Location::is_counted).
    pub fn counted(&self) -> impl Iterator<Item = &Location<'a>> {
        self.all.iter().filter(|location| location.is_counted)
    }

    /// The calls of those, each with the rank that makes it.
    pub fn counted_calls(&self) -> impl Iterator<Item = (u32, &CallTotal<'a>)> {
        self.counted().flat_map(|it| it.calls.iter().map(|call| (it.rank(), call)))
    }
}

impl<'a> Location<'a> {
    fn new(
        job: &'a Job,
        recording_index: usize,
        (process, thread): (&'a Process, &'a Thread),
        id: LocationId,
        sites: &Sites,
    ) -> Self {
        let recording = &job.recordings[recording_index];
        // By path, the index in `calls` of the one that has its time.
        let (mut calls, mut owners) = (Vec::<CallTotal>::new(), Vec::<Option<usize>>::new());
        for path in &thread.paths {
            let site = sites.of_recording(recording_index)[path.site as usize];
            let (role, seconds) = (sites[site].role, recording.timebase.seconds(path.ticks));
            let total = CallTotal { site, role, seconds, path, path_index: owners.len() as u32 };
            let mut owner = path.parent.and_then(|parent| owners[parent as usize]);
            if sites[site].category == Category::Mpi || (owner.is_none() && role != Role::Routine) {
                if let Some(outer) = owner.replace(calls.len()) {
                    calls[outer].seconds = (calls[outer].seconds - seconds).max(0.0);
                }
                calls.push(total);
            } else if sites[site].category == Category::Nccl && path.ticks == 0 {
                // A graph's launch has replayed it.
                calls.push(total);
            }
            owners.push(owner);
        }
        let recorded = job.recorded_interval(recording).unwrap_or(0.0..f64::MAX);
        let time = |tick| job.seconds_at(recording.timebase.wall_ns(tick));
        let (start, end) = (time(thread.started), time(thread.until).max(time(thread.started)));
        let location = Self {
            job,
            recording,
            recording_index,
            process,
            thread,
            main: id - thread.number,
            life: recorded.start.clamp(start, end)..recorded.end.clamp(start, end),
            paused: 0.0,
            calls,
            split: Split::default(),
            is_program: false,
            is_counted: false,
            is_in_call: owners.iter().map(Option::is_some).collect(),
        };
        Self { paused: location.paused_within(&location.life), ..location }
    }
}

impl<'a> std::ops::Index<LocationId> for Locations<'a> {
    type Output = Location<'a>;

    fn index(&self, id: LocationId) -> &Location<'a> {
        &self.all[id as usize]
    }
}
