//! Finding a CUPTI that suits the driver: the program's own, a pip wheel's, or a toolkit's.

use std::env::{split_paths, var_os};
use std::path::{Path, PathBuf};

use rexec_record::live::CUPTI_VARIABLE;
use rexec_record::stored::schema::Cause;

use crate::elf;
use crate::gate::library::{Library, find_loaded, is_named, path_of};

/// With their major versions, newest first.
const NAMES: [(i32, &str); 3] =
    [(13, "libcupti.so.13"), (12, "libcupti.so.12"), (11, "libcupti.so.11.8")];
const IN_WHEELS: [&str; 2] = ["nvidia/cu13/lib", "nvidia/cuda_cupti/lib"];
const IN_TOOLKIT: [&str; 3] = ["extras/CUPTI/lib64", "lib64", "lib"];
const BESIDE_RUNTIME: [&str; 3] = [".", "../extras/CUPTI/lib64", "../../cuda_cupti/lib"];
const TOOLKIT_VARIABLES: [&str; 5] =
    ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CUDATOOLKIT_HOME", "CONDA_PREFIX"];

pub fn find(driver_major: i32) -> Result<Library, Cause> {
    // Two copies in a process would fight over the driver.
    if let Some(own) = find_loaded(|object| is_named(object, "libcupti.so")) {
        return Library::loaded(&own).ok_or(Cause::NoTracer);
    }
    let folders = match variable(CUPTI_VARIABLE) {
        Some(file) if file.is_file() => return Library::load(&file).ok_or(Cause::NoTracer),
        Some(folder) => inside([folder], &[&["."][..], &IN_TOOLKIT, &IN_WHEELS].concat()).collect(),
        // With no folder, the loader searches.
        None => [usual_folders(), vec![PathBuf::new()]].concat(),
    };
    let mut cause = Cause::NoTracer;
    for (folder, (major, name)) in folders.iter().flat_map(|it| NAMES.map(|name| (it, name))) {
        let path = folder.join(name);
        if major > driver_major {
            cause = if path.is_file() { Cause::TracerTooNew } else { cause };
        } else if let Some(library) = Library::load(&path) {
            return Ok(library);
        }
    }
    Err(cause)
}

fn variable(name: &str) -> Option<PathBuf> {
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

/// Wheels come first. A module that is imported later gets whichever CUPTI is loaded by then, and
/// so that had better be the one that it was installed with.
fn usual_folders() -> Vec<PathBuf> {
    let is_packages = |it: &&Path| it.ends_with("site-packages") || it.ends_with("dist-packages");
    let (mut packages, mut runtimes) = (Vec::<PathBuf>::new(), Vec::new());
    elf::with_objects(|objects| {
        for object in objects {
            let root = path_of(object).ancestors().find(is_packages);
            let root = root.filter(|root| packages.iter().all(|known| known != root));
            packages.extend(root.map(Path::to_owned));
            if is_named(object, "libcudart.so") {
                runtimes.extend(path_of(object).parent().map(Path::to_owned));
            }
        }
    });
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(variable);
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
        .collect()
}
