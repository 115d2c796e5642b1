//! Call sites, numbered across the job: ranks that run the same line share one.

use rustc_hash::FxHashMap;

use crate::Job;
use crate::recording::{Action, Category, Mode, Site, Source};

/// How the time in a function counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// No call, but the program's own code, such as `main` or a region.
    Routine,
    /// Starts MPI.
    MpiInit,
    /// `MPI_Finalize`.
    MpiFinalize,
    /// Looks for a message.
    MpiProbe,
    /// Starts operations without waiting for them.
    MpiImmediate,
    /// Any other MPI call, except those on files.
    Mpi,
    /// Takes a mutex or a read-write lock.
    Lock,
    /// Waits at a barrier of threads.
    Barrier,
    /// Waits for a thread to end.
    Join,
    /// Waits at a condition, a semaphore or for tasks. The recording does not say who ends that.
    Condition,
    /// An OpenMP thread between two regions. This is no part of the job's time.
    Idle,
    /// Works on a file, through MPI or not.
    Io,
    /// Any call into a GPU's library.
    Gpu,
    /// Counts as the program's own work.
    Other,
}

impl Role {
    fn of(site: &Site) -> Self {
        use Action::*;
        match site.action {
            _ if !site.category.is_call() => Self::Routine,
            _ if site.category.is_gpu() => Self::Gpu,
            // TAU's profiles have I/O functions that the table lacks.
            _ if site.category.source() == Some(Source::Io) => Self::Io,
            Init => Self::MpiInit,
            Finalize => Self::MpiFinalize,
            Probe => Self::MpiProbe,
            File => Self::Io,
            Mutex | ReadWriteLock => Self::Lock,
            Barrier => Self::Barrier,
            Join => Self::Join,
            Condition | Semaphore | TaskWait => Self::Condition,
            Idle => Self::Idle,
            Launch | Synchronize => Self::Gpu,
            Parallel => Self::Routine,
            Other if site.category != Category::Mpi => Self::Other,
            Other | Abort | Send | Receive | SendReceive | Start | CompleteAll | CompleteAny
            | Collective(_) | OneSided | Epoch => {
                if site.mode == Mode::Starts {
                    Self::MpiImmediate
                } else {
                    Self::Mpi
                }
            }
        }
    }

    /// Whether it is one of MPI's roles. MPI's file calls count as I/O.
    pub fn is_mpi(self) -> bool {
        use Role::*;
        matches!(self, MpiInit | MpiFinalize | MpiProbe | MpiImmediate | Mpi)
    }
}

/// An index into [`Sites`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);

impl SiteId {
    /// It is below the number of the job's sites.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Such as `mp_sum (mp.f90:9), called from forces (scf.f90:25)`.
pub fn with_callers(place: &str, called_from: &[String]) -> String {
    match called_from {
        [] => place.into(),
        _ => format!("{place}, called from {}", called_from.join(" from ")),
    }
}

/// A call site, with its names. It displays as `MPI_Recv at solve (grid.c:40)`.
#[derive(Clone)]
pub struct NamedSite {
    /// The function that is called, or the region.
    pub call: String,
    /// The function that makes the call.
    pub caller: String,
    /// The innermost frame that is no runtime's or binding's, such as `solve (grid.c:40)`.
    pub place: String,
    /// The frames above that, as far as all its calls share them.
    pub callers: Vec<String>,
    /// Those of them that a sentence names, to tell these calls from others.
    pub called_from: Vec<String>,
    /// The site of which this is the part with certain callers.
    pub wider: Option<SiteId>,
    /// Its own such parts, largest first.
    pub narrower: Vec<SiteId>,
    /// Roughly, by its stacks.
    pub(super) seconds: f64,
    /// How its time counts.
    pub role: Role,
    /// As in [`Site`].
    pub category: Category,
    /// As in [`Site`].
    pub action: Action,
}

impl std::fmt::Display for NamedSite {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} at {}", self.call, with_callers(&self.place, &self.called_from))
    }
}

/// Every call site of a job. It can be indexed by [`SiteId`].
pub struct Sites {
    pub(super) named: Vec<NamedSite>,
    /// By recording, and then by its numbers for a site and a stack.
    pub(super) by_stack: Vec<FxHashMap<(u32, u32), SiteId>>,
    /// By recording, and then by the recording's own number.
    ids: Vec<Vec<SiteId>>,
}

impl Sites {
    pub(super) fn of(job: &Job) -> Self {
        let (mut named, mut known) = (Vec::new(), FxHashMap::default());
        let mut ids = vec![Vec::new(); job.recordings.len()];
        for (recording, ids) in job.recordings.iter().zip(&mut ids) {
            for (number, site @ &Site { category, action, .. }) in (0..).zip(&recording.sites) {
                let (function, place) = (&site.function, recording.call_site(number).to_string());
                ids.push(*known.entry((function, category, place.clone())).or_insert_with(|| {
                    let caller = recording.places(site.instruction).pop().map(|it| it.short);
                    let (caller, role) = (caller.unwrap_or_default().into_owned(), Role::of(site));
                    let own_name = category.is_named_by_code().then(|| recording.site_name(number));
                    let call = own_name.unwrap_or_else(|| function.clone());
                    named.push(NamedSite {
                        call,
                        caller,
                        place,
                        role,
                        category,
                        action,
                        callers: Vec::new(),
                        called_from: Vec::new(),
                        wider: None,
                        narrower: Vec::new(),
                        seconds: 0.0,
                    });
                    SiteId(named.len() as u32 - 1)
                }));
            }
        }
        let mut sites = Self { named, ids, by_stack: Vec::new() };
        sites.add_callers(job);
        sites
    }

    pub(super) fn add(&mut self, site: NamedSite) -> SiteId {
        self.named.push(site);
        SiteId(self.named.len() as u32 - 1)
    }

    /// The ids of the sites of the job's `index`-th recording, by their numbers there.
    pub fn of_recording(&self, index: usize) -> &[SiteId] {
        &self.ids[index]
    }
}

impl std::ops::Index<SiteId> for Sites {
    type Output = NamedSite;

    fn index(&self, id: SiteId) -> &NamedSite {
        &self.named[id.0 as usize]
    }
}
