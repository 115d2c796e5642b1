//! Finding a CUPTI that suits the driver: the program's own, a pip wheel's, or a toolkit's.

use std::path::{Path, PathBuf};

use rexec_record::cupti::{self, NAMES, variable};
use rexec_record::live::CUPTI_VARIABLE;
use rexec_record::stored::schema::Cause;

use crate::interpose::{Library, find_loaded};
use crate::sys::elf;

pub fn find(driver_major: i32) -> Result<Library, Cause> {
    // Two copies in a process would fight over the driver.
    if let Some(own) = find_loaded(|object| object.is_named("libcupti.so")) {
        return Library::loaded(&own).ok_or(Cause::NoTracer);
    }
    let folders = match variable(CUPTI_VARIABLE) {
        Some(file) if file.is_file() => return Library::load(&file).ok_or(Cause::NoTracer),
        Some(folder) => cupti::folders_in(&folder),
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
