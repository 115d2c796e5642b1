//! The flags and variables that mend a placement.

use crate::humanize::file_name;
use crate::locations::Location;
use crate::recording::Category;

/// Parts of the names of libraries with pools of threads, whose pools they are, and the variables
/// that size them. MKL's threads are OpenMP's.
const POOLS: [(&str, &str, &str); 7] = [
    ("openblas", "OpenBLAS", "OPENBLAS_NUM_THREADS"),
    ("libblis", "BLIS", "BLIS_NUM_THREADS"),
    ("libgomp", "OpenMP", "OMP_NUM_THREADS"),
    ("libomp", "OpenMP", "OMP_NUM_THREADS"),
    ("libiomp", "OpenMP", "OMP_NUM_THREADS"),
    ("workqueue", "Numba", "NUMBA_NUM_THREADS"),
    ("numexpr", "NumExpr", "NUMEXPR_NUM_THREADS"),
];

/// The library whose routine the thread runs, and the variable that says how many it starts.
pub fn pool_of(location: &Location) -> Option<(&'static str, &'static str)> {
    let site = location.recording.site(location.thread.paths.first()?.site);
    (site.category == Category::Routine).then_some(())?;
    let module = location.recording.places(site.code).swap_remove(0).module;
    let pool = POOLS.iter().find(|(part, ..)| file_name(&module).contains(part));
    pool.map(|(_, name, variable)| (*name, *variable))
}

fn launcher<'a>(location: &Location<'a>) -> Option<&'a str> {
    let mut facts = location.recording.launch.metadata.iter();
    facts.find(|it| it.key == "rexec Launcher").map(|it| it.value.as_str())
}

fn is_intels(location: &Location) -> bool {
    let mut paths = location.recording.module_paths().map(String::from_utf8_lossy);
    let is_intels = |path: &str| ["/intel", "/oneapi/"].iter().any(|it| path.contains(it));
    paths.any(|path| file_name(&path).starts_with("libmpi.") && is_intels(&path))
}

/// How its launcher gives each rank so many whole cores of its own.
pub fn binding(location: &Location, cores: usize) -> String {
    match (launcher(location), cores) {
        (Some("Open MPI"), 1) => "mpirun --map-by core --bind-to core".into(),
        (Some("Open MPI"), _) => format!("mpirun --map-by slot:PE={cores} --bind-to core"),
        (Some("Hydra"), 1) if is_intels(location) => "I_MPI_PIN_DOMAIN=core".into(),
        (Some("Hydra"), _) if is_intels(location) => {
            format!("I_MPI_PIN_DOMAIN={cores}")
        }
        (Some("Hydra"), _) => format!("mpiexec -bind-to core:{cores}"),
        (Some("Slurm"), _) => format!("srun --cpus-per-task={cores} --hint=nomultithread"),
        (Some("Flux"), _) => format!("flux run -c {cores} -o cpu-affinity=per-task"),
        (Some(_), _) => "the launcher's binding options".into(),
        (None, _) => "taskset, or OMP_PLACES=cores for OpenMP".into(),
    }
}

/// How its launcher keeps a rank's memory beside its cores.
pub fn local_memory(location: &Location) -> &'static str {
    match launcher(location) {
        Some("Slurm") => "srun --mem-bind=local",
        _ => "numactl --localalloc",
    }
}
