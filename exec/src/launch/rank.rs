//! Finding out from the launcher which rank of which job this is, without asking it anything.

use std::fs::File;
use std::os::unix::fs::FileExt;

use rexec_collector::procfs::{self, Environment};

use crate::settings::path_keys::Key;

struct Launcher {
    name: &'static str,
    /// Tells it from others that set the same rank variable.
    marker: &'static str,
    rank: &'static str,
    size: &'static str,
    /// Variables that are the same on all ranks of a job, and together differ between jobs.
    id: &'static [&'static str],
}

const HYDRA: &str = "Hydra";
const PALS: &str = "PALS";
/// Job scripts set its variables too, from those of the real launcher.
const PYTORCH: &str = "PyTorch";

/// Launchers nest, and inherit the variables of those around them. Where the processes' ancestors
/// do not tell which is the innermost, the first of these is taken.
#[rustfmt::skip]
const LAUNCHERS: &[Launcher] = &[
    // Each host counts its own restarts, so the count is no part of the id.
    Launcher { name: "torchrun", marker: "TORCHELASTIC_RUN_ID", rank: "RANK", size: "WORLD_SIZE",
        id: &["TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT"] },
    Launcher { name: "DeepSpeed", marker: "CROSS_RANK", rank: "RANK", size: "WORLD_SIZE",
        id: &["MASTER_ADDR", "MASTER_PORT"] },
    Launcher { name: PYTORCH, marker: "MASTER_ADDR", rank: "RANK", size: "WORLD_SIZE",
        id: &["MASTER_ADDR", "MASTER_PORT"] },
    Launcher { name: "Flux", marker: "FLUX_TASK_RANK", rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE",
        id: &["FLUX_JOB_ID", "FLUX_JOB_ID_PATH"] },
    Launcher { name: HYDRA, marker: "MPI_LOCALRANKID", rank: "PMI_RANK", size: "PMI_SIZE",
        id: &["I_MPI_HYDRA_UUID"] },
    // With `-pmi-port`.
    Launcher { name: HYDRA, marker: "MPI_LOCALRANKID", rank: "PMI_ID", size: "PMI_SIZE",
        id: &["I_MPI_HYDRA_UUID"] },
    Launcher { name: "mpirun_rsh", marker: "MV2_COMM_WORLD_RANK", rank: "MV2_COMM_WORLD_RANK", size: "MV2_COMM_WORLD_SIZE",
        id: &["MPIRUN_ID"] },
    Launcher { name: "jsrun", marker: "JSM_NAMESPACE_RANK", rank: "JSM_NAMESPACE_RANK", size: "JSM_NAMESPACE_SIZE",
        id: &["LSB_JOBID", "PMIX_NAMESPACE"] },
    // Open MPI 4's namespace has only 16 bits of its own; the transport key is random.
    Launcher { name: "Open MPI", marker: "OMPI_COMM_WORLD_RANK", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE",
        id: &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"] },
    Launcher { name: PALS, marker: "PALS_RANKID", rank: "PALS_RANKID", size: "PMI_SIZE",
        id: &["PALS_APID"] },
    // A batch script has a rank too, but no step.
    Launcher { name: "Slurm", marker: "SLURM_STEP_ID", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS",
        id: &["SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"] },
    Launcher { name: "PMIx", marker: "PMIX_RANK", rank: "PMIX_RANK", size: "PMI_SIZE",
        id: &["PMIX_NAMESPACE"] },
    Launcher { name: "PMI", marker: "PMI_RANK", rank: "PMI_RANK", size: "PMI_SIZE",
        id: &["PMI_JOBID", "I_MPI_HYDRA_UUID"] },
    Launcher { name: "PMI", marker: "PMI_PORT", rank: "PMI_ID", size: "PMI_SIZE",
        id: &["PMI_JOBID", "MPIRUN_ID"] },
];

/// Of the number of ranks in the file `PALS_APINFO`, whose header has not changed up to version 5.
const PALS_SIZE_OFFSET: u64 = 80;
/// Wrappers between a launcher and its rank.
const MAX_ANCESTORS: usize = 8;

pub struct Place {
    pub launcher: Option<&'static str>,
    pub rank: u32,
    pub size: Option<u32>,
    /// What the job's ranks have in common. `None` when there is no other rank to find.
    pub job_id: Option<String>,
}

fn number(environment: &Environment, name: &str) -> Option<u32> {
    environment.get(name)?.trim().parse().ok()
}

impl Launcher {
    fn rank_in(&self, environment: &Environment) -> Option<u32> {
        environment.get(self.marker).and(number(environment, self.rank))
    }

    /// Whether `outer` has what it gives a rank, so that it came before that process.
    fn is_inherited(&self, environment: &Environment, outer: &Environment) -> bool {
        let mut names =
            [self.marker, self.rank, self.size].into_iter().chain(self.id.iter().copied());
        names.all(|name| environment.get(name) == outer.get(name))
    }

    fn size_in(&self, environment: &Environment) -> Option<u32> {
        let from_file = || {
            let (file, mut bytes) = (File::open(environment.get("PALS_APINFO")?).ok()?, [0; 4]);
            file.read_exact_at(&mut bytes, PALS_SIZE_OFFSET).ok()?;
            Some(u32::from_ne_bytes(bytes))
        };
        let size = match self.name {
            PALS => number(environment, self.size).or_else(from_file),
            _ => number(environment, self.size),
        };
        size.filter(|size| self.rank_in(environment) < Some(*size))
    }
}

/// Those that have given this environment a rank.
fn candidates(environment: &Environment) -> Vec<&'static Launcher> {
    let all = Vec::from_iter(LAUNCHERS.iter().filter(|it| it.rank_in(environment).is_some()));
    let size = |launcher: &Launcher| number(environment, launcher.size);
    let only_repeats = |launcher: &Launcher| {
        let mut others = all.iter().filter(|other| other.name != PYTORCH);
        let has_workers = environment.get("LOCAL_RANK").is_some() && size(launcher).is_some();
        launcher.name == PYTORCH
            && others.any(|it| !has_workers || size(it).is_none_or(|it| Some(it) == size(launcher)))
    };
    Vec::from_iter(all.iter().copied().filter(|launcher| !only_repeats(launcher)))
}

/// The rank that a launcher running under rexec has given to a process.
pub fn rank_in(environment: &Environment) -> Option<u32> {
    let own = own_environment();
    let is_new = |it: &&Launcher| !it.is_inherited(environment, &own);
    candidates(environment).into_iter().find(is_new)?.rank_in(environment)
}

fn own_environment() -> Environment {
    let entry = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        format!("{}={}", name.display(), value.display())
    };
    Environment(std::env::vars_os().map(entry).collect())
}

fn ancestors() -> impl Iterator<Item = u32> {
    std::iter::successors(procfs::parent(std::process::id()), |pid| procfs::parent(*pid))
}

/// The one whose variables were set last on the way to this process.
fn innermost(environment: &Environment) -> Option<&'static Launcher> {
    let all = candidates(environment);
    let outer =
        ancestors().take(if all.len() > 1 { MAX_ANCESTORS } else { 0 }).map(Environment::of);
    let newest = |outer| all.iter().find(|launcher| !launcher.is_inherited(environment, &outer));
    { outer }.find_map(newest).or(all.first()).copied()
}

pub fn place() -> Place {
    let environment = own_environment();
    let Some(launcher) = innermost(&environment) else {
        return Place { launcher: None, rank: 0, size: Some(1), job_id: None };
    };
    let (rank, size) =
        (launcher.rank_in(&environment).unwrap_or(0), launcher.size_in(&environment));
    let id: Vec<_> = launcher.id.iter().map(|name| environment.get(name)).collect();
    let proxy = if launcher.name == HYDRA && id == [None] { hydra_job() } else { None };
    let given_size = environment.get(launcher.size);
    let job_id =
        (size != Some(1)).then(|| format!("{} {given_size:?} {id:?} {proxy:?}", launcher.name));
    Place { launcher: Some(launcher.name), rank, size, job_id }
}

/// MPICH's ranks share no variable, and asking over `PMI_FD` would commit a rank to starting MPI.
/// But each descends from a proxy whose arguments say where `mpiexec` listens.
fn hydra_job() -> Option<[String; 2]> {
    ancestors().map(procfs::arguments).find_map(|arguments| {
        let after =
            |option| arguments.iter().skip_while(|argument| *argument != option).nth(1).cloned();
        Some([after("--control-port")?, after("--pgid")?])
    })
}

/// Whether a scheduler may kill the calling collector as soon as its rank has gone. One that adopts
/// orphans does so in order to find them.
pub fn is_supervised() -> bool {
    let is_own_init =
        |pid| procfs::arguments(pid).first().is_some_and(|it| it.ends_with("/systemd"));
    Key::Job.value_afterwards().is_some()
        || procfs::parent(std::process::id()).is_some_and(|pid| pid != 1 && !is_own_init(pid))
}
