//! Where CUPTI may be installed: the preload loads it from there, and `rexec avail` tells of it.

use std::env::{split_paths, var_os};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// With their major versions, newest first.
pub const NAMES: [(i32, &str); 3] =
    [(13, "libcupti.so.13"), (12, "libcupti.so.12"), (11, "libcupti.so.11.8")];
const IN_WHEELS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
const IN_TOOLKIT: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];
/// A toolkit's `lib64` is a link to `targets/ARCH/lib`, and `..` starts from there.
const BESIDE_RUNTIME: [&str; 4] =
    [".", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64", "../../cuda_cupti/lib"];
const TOOLKIT_VARIABLES: [&str; 5] =
    ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDATOOLKIT_HOME", "CONDA_PREFIX"];

/// A path from the environment, unless it is unset or empty.
pub fn variable(name: &str) -> Option<PathBuf> {
    var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn list(name: &str) -> Vec<PathBuf> {
    split_paths(&var_os(name).unwrap_or_default()).filter(|it| it.is_absolute()).collect()
}

fn inside(
    roots: impl IntoIterator<Item = PathBuf>,
    places: &[&str],
) -> impl Iterator<Item = PathBuf> {
    roots.into_iter().flat_map(|root| places.iter().map(move |place| root.join(place)))
}

/// For a folder that the user has named.
pub fn folders_in(folder: &Path) -> Vec<PathBuf> {
    inside([folder.into()], &[&["."][..], &IN_TOOLKIT, &IN_WHEELS].concat()).collect()
}

/// `packages` are Python's folders that the program has loaded from, and `runtimes` hold its CUDA.
///
/// Wheels come first, so that a module that is imported later is likely to share the copy.
pub fn usual_folders(mut packages: Vec<PathBuf>, runtimes: Vec<PathBuf>) -> Vec<PathBuf> {
    packages.extend(list("PYTHONPATH"));
    let users = variable("PYTHONUSERBASE").or_else(|| Some(variable("HOME")?.join(".local")));
    let environments =
        ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable).chain(users);
    let entries = environments.flat_map(|it| it.join("lib").read_dir()).flatten().flatten();
    let pythons = entries.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"python"));
    packages.extend(pythons.map(|python| python.path().join("site-packages")));

    let compilers = list("PATH").into_iter().filter(|folder| folder.join("nvcc").exists());
    let toolkits = TOOLKIT_VARIABLES.into_iter().filter_map(variable);
    let toolkits = toolkits.chain(inside(compilers, &[".."])).chain(["/usr/local/cuda".into()]);
    inside(packages, &IN_WHEELS)
        .chain(inside(runtimes, &BESIDE_RUNTIME))
        .chain(list("LD_LIBRARY_PATH"))
        .chain(inside(toolkits, &IN_TOOLKIT))
        .chain(in_loaders_cache())
        .collect()
}

/// Every format of the cache has its libraries' whole paths, as C strings.
fn in_loaders_cache() -> Vec<PathBuf> {
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let paths = cache.split(|byte| *byte == 0).map(|text| Path::new(OsStr::from_bytes(text)));
    let own =
        paths.filter(|it| it.is_absolute() && NAMES.iter().any(|(_, name)| it.ends_with(name)));
    own.filter_map(Path::parent).map(Path::to_owned).collect()
}
