//! Finding out from the launcher which rank of which job this is, without asking it anything.

use rexec_collector::procfs::{self, Environment};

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

/// Innermost first: launchers nest, and inherit the variables of those around them.
#[rustfmt::skip]
const LAUNCHERS: &[Launcher] = &[
    Launcher { name: "torchrun", marker: "TORCHELASTIC_RUN_ID", rank: "RANK", size: "WORLD_SIZE",
        id: &["TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_ADDR", "MASTER_PORT"] },
    Launcher { name: HYDRA, marker: "MPI_LOCALRANKID", rank: "PMI_RANK", size: "PMI_SIZE",
        id: &["I_MPI_HYDRA_UUID"] },
    Launcher { name: "jsrun", marker: "JSM_NAMESPACE_RANK", rank: "JSM_NAMESPACE_RANK", size: "JSM_NAMESPACE_SIZE",
        id: &["LSB_JOBID", "PMIX_NAMESPACE"] },
    // Open MPI 4's namespace has only 16 bits of its own; the transport key is random.
    Launcher { name: "Open MPI", marker: "OMPI_COMM_WORLD_RANK", rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE",
        id: &["PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"] },
    Launcher { name: "PALS", marker: "PALS_RANKID", rank: "PALS_RANKID", size: "PMI_SIZE",
        id: &["PALS_APID"] },
    Launcher { name: "Flux", marker: "FLUX_TASK_RANK", rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE",
        id: &["FLUX_JOB_ID"] },
    // A batch script has a rank too, but no step.
    Launcher { name: "Slurm", marker: "SLURM_STEP_ID", rank: "SLURM_PROCID", size: "SLURM_STEP_NUM_TASKS",
        id: &["SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"] },
    Launcher { name: "PMIx", marker: "PMIX_RANK", rank: "PMIX_RANK", size: "PMIX_SIZE",
        id: &["PMIX_NAMESPACE"] },
    Launcher { name: "PMI", marker: "PMI_RANK", rank: "PMI_RANK", size: "PMI_SIZE",
        id: &["PMI_JOBID", "I_MPI_HYDRA_UUID"] },
    Launcher { name: "torchrun", marker: "MASTER_ADDR", rank: "RANK", size: "WORLD_SIZE",
        id: &["MASTER_ADDR", "MASTER_PORT"] },
];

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

fn find(environment: &Environment) -> Option<(&'static Launcher, u32)> {
    let mut marked = LAUNCHERS.iter().filter(|launcher| environment.get(launcher.marker).is_some());
    marked.find_map(|launcher| Some((launcher, number(environment, launcher.rank)?)))
}

/// The rank that a launcher running under rexec has given to a process.
pub fn rank_in(environment: &Environment) -> Option<u32> {
    let named = |(launcher, rank): (&Launcher, u32)| (launcher.name, rank);
    let inherited = find(&own_environment()).map(named);
    find(environment).map(named).filter(|found| Some(*found) != inherited).map(|(_, rank)| rank)
}

fn own_environment() -> Environment {
    let entry = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        format!("{}={}", name.display(), value.display())
    };
    Environment(std::env::vars_os().map(entry).collect())
}

pub fn place() -> Place {
    let environment = own_environment();
    let Some((launcher, rank)) = find(&environment) else {
        return Place { launcher: None, rank: 0, size: Some(1), job_id: None };
    };
    let size = number(&environment, launcher.size);
    let id: Vec<_> = launcher.id.iter().map(|name| environment.get(name)).collect();
    let proxy = if launcher.name == HYDRA && id == [None] { hydra_job() } else { None };
    let job_id = (size != Some(1)).then(|| format!("{} {size:?} {id:?} {proxy:?}", launcher.name));
    Place { launcher: Some(launcher.name), rank, size, job_id }
}

/// MPICH's ranks share no variable, and asking over `PMI_FD` would commit a rank to starting MPI.
/// But each descends from a proxy whose arguments say where `mpiexec` listens.
fn hydra_job() -> Option<[String; 2]> {
    let ancestors =
        std::iter::successors(procfs::parent(std::process::id()), |pid| procfs::parent(*pid));
    ancestors.map(procfs::arguments).find_map(|arguments| {
        let after =
            |option| arguments.iter().skip_while(|argument| *argument != option).nth(1).cloned();
        Some([after("--control-port")?, after("--pgid")?])
    })
}
