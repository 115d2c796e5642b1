//! Call sites, numbered across the job: ranks that run the same line share one.

use rexec_record::stored::schema::{Category, Site};
use rustc_hash::FxHashMap;

use crate::Job;

/// What a function means for the time that is spent in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// No call, but the program's own code, such as `main`.
    Routine,
    MpiInit,
    MpiFinalize,
    MpiProbe,
    /// Starts operations without waiting for them.
    MpiImmediate,
    Mpi,
    Lock,
    Barrier,
    Join,
    /// At a condition or a semaphore, for a thread that the recording does not name.
    Signal,
    /// An OpenMP thread between two regions. This is no part of the job's time.
    Idle,
    Io,
    Gpu,
    /// Counts as the program's own work.
    Other,
}

impl Role {
    fn of(site: &Site) -> Self {
        let name = site.function.as_str();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
        match site.category() {
            Category::Main | Category::Routine | Category::Range => Self::Routine,
            Category::Function | Category::Python | Category::OpenMpWork => Self::Routine,
            Category::OpenMpWait if site.is_idling() => Self::Idle,
            Category::OpenMpWait if name.contains("barrier") => Self::Barrier,
            Category::OpenMpWait => Self::Signal,
            Category::Cuda | Category::Hip | Category::OpenCl | Category::Nccl => Self::Gpu,
            Category::Io | Category::Read | Category::Write => Self::Io,
            Category::Fabric => Self::Other,
            Category::Pthread if starts(&["pthread_mutex", "pthread_rwlock"]) => Self::Lock,
            Category::Pthread if name.contains("join") => Self::Join,
            Category::Pthread if name.contains("barrier") => Self::Barrier,
            Category::Pthread if name.contains("wait") => Self::Signal,
            Category::Pthread => Self::Other,
            Category::Mpi if starts(&["MPI_Init", "MPI_Session_init"]) => Self::MpiInit,
            Category::Mpi if name == "MPI_Finalize" => Self::MpiFinalize,
            Category::Mpi if starts(&["MPI_File_"]) => Self::Io,
            Category::Mpi if name.ends_with("robe") => Self::MpiProbe,
            Category::Mpi if starts(&["MPI_Intercomm"]) => Self::Mpi,
            Category::Mpi if starts(&["MPI_I", "MPI_Start", "MPI_Bsend", "MPI_Comm_idup"]) => {
                Self::MpiImmediate
            }
            Category::Mpi => Self::Mpi,
        }
    }

    /// Leaves out files, which count as I/O.
    pub fn is_mpi(self) -> bool {
        use Role::*;
        matches!(self, MpiInit | MpiFinalize | MpiProbe | MpiImmediate | Mpi)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(u32);

pub struct NamedSite {
    pub call: String,
    /// The function that makes the call.
    pub caller: String,
    /// Such as `solve (grid.c:40)`.
    pub place: String,
    pub role: Role,
    pub category: Category,
}

impl NamedSite {
    pub fn is_parallel_region(&self) -> bool {
        self.category == Category::OpenMpWork && self.call == "omp_parallel"
    }
}

impl std::fmt::Display for NamedSite {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} at {}", self.call, self.place)
    }
}

pub struct Sites {
    named: Vec<NamedSite>,
    /// By part, and then by the part's own number.
    ids: Vec<Vec<SiteId>>,
}

impl Sites {
    pub fn of(job: &Job) -> Self {
        let (mut named, mut known) = (Vec::new(), FxHashMap::default());
        let mut ids = vec![Vec::new(); job.parts.len()];
        for (part, ids) in job.parts.iter().zip(&mut ids) {
            for (number, site) in (0..).zip(&part.checkpoint.sites) {
                let (place, role) = (part.call_site(number).to_string(), Role::of(site));
                let key = (site.function.as_str(), site.category, place.clone());
                ids.push(*known.entry(key).or_insert_with(|| {
                    let caller = part.places(site.instruction()).pop().map(|it| it.function);
                    let caller = caller.unwrap_or_default().into_owned();
                    let category = site.category();
                    let call = if category.is_named_by_code() {
                        part.site_name(number)
                    } else {
                        site.function.clone()
                    };
                    named.push(NamedSite { call, caller, place, role, category });
                    SiteId(named.len() as u32 - 1)
                }));
            }
        }
        Self { named, ids }
    }

    pub fn of_part(&self, part: usize) -> &[SiteId] {
        &self.ids[part]
    }
}

impl std::ops::Index<SiteId> for Sites {
    type Output = NamedSite;

    fn index(&self, id: SiteId) -> &NamedSite {
        &self.named[id.0 as usize]
    }
}
