//! Finding a CUPTI that suits the driver: the program's own, a pip wheel's, or a toolkit's.

use std::path::{Path, PathBuf};

use rexec_record::cupti::{self, NAMES, variable};
use rexec_record::live::CUPTI_VARIABLE;
use rexec_record::stored::schema::Cause;

use crate::interpose::{Library, find_loaded};
use crate::sys::elf;

/// In the order in which to try them. Each is a file's whole path, or why a file is no use.
pub fn candidates(driver_major: i32) -> Vec<Result<PathBuf, Cause>> {
    // Two copies that are both in use would fight over the driver.
    if let Some(own) = find_loaded(|object| object.is_named("libcupti.so")) {
        return vec![Ok(own)];
    }
    let folders = match variable(CUPTI_VARIABLE) {
        Some(file) if file.is_file() => return vec![Ok(file)],
        Some(folder) => cupti::folders_in(&folder),
        None => usual_folders(),
    };
    let mut found = Vec::new();
    for (folder, (major, name)) in folders.iter().flat_map(|it| NAMES.map(|name| (it, name))) {
        let Ok(folder) = folder.canonicalize() else { continue };
        let path = folder.join(name);
        let is_known = |known: &PathBuf| known.canonicalize().ok() == path.canonicalize().ok();
        if path.is_file() && !found.iter().flatten().any(is_known) {
            found.push(if major > driver_major { Err(Cause::TracerTooNew) } else { Ok(path) });
        }
    }
    found
}

/// A module that is imported later may need a newer CUPTI of the same soname, as PyTorch does. So a
/// copy that the program has not loaded itself is kept from standing in for any other.
pub fn load(path: &Path) -> Option<Library> {
    Library::loaded(path).or_else(|| {
        let library = Library::load(path)?;
        elf::find_map(|object| (object.path() == path).then(|| object.disown_soname()));
        Some(library)
    })
}

fn usual_folders() -> Vec<PathBuf> {
    let is_packages = |it: &&Path| it.ends_with("site-packages") || it.ends_with("dist-packages");
    let (mut packages, mut runtimes) = (Vec::<PathBuf>::new(), Vec::new());
    elf::with_objects(|objects| {
        for object in objects {
            let root = object.path().ancestors().find(is_packages);
            let root = root.filter(|root| packages.iter().all(|known| known != root));
            packages.extend(root.map(Path::to_owned));
            if object.is_named("libcudart.so") {
                runtimes.extend(object.path().parent().map(Path::to_owned));
            }
        }
    });
    cupti::usual_folders(packages, runtimes)
}
