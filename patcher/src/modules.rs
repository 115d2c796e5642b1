//! The modules that a program starts with.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

/// The executable comes first. Its loader lists the others, and runs none of their code.
pub fn modules_of(program: &Path) -> Result<Vec<PathBuf>> {
    let program = program.canonicalize()?;
    let content = crate::image::open(&program)?;
    let file = object::File::parse(&content)
        .ok()
        .context("it is no executable; for a script, name what that runs")?;
    let loader = file.section_by_name(".interp").context("it is linked statically")?.data()?;
    let loader = OsStr::from_bytes(loader.strip_suffix(b"\0").unwrap_or(loader));
    let listing = Command::new(loader).arg("--list").arg(&program).output()?;
    ensure!(listing.status.success(), "{}", String::from_utf8_lossy(&listing.stderr).trim());
    let path_in = |line: &str| {
        let (path, _address) = line.rsplit(" => ").next()?.trim().rsplit_once(" (")?;
        Path::new(path).canonicalize().ok()
    };
    Ok([program.clone()]
        .into_iter()
        .chain(String::from_utf8_lossy(&listing.stdout).lines().filter_map(path_in))
        .collect())
}
