//! The modules that a program starts with.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection};

pub struct Needed {
    pub name: String,
    /// `None` if the loader does not find it.
    pub path: Option<PathBuf>,
}

/// The program's loader lists them, and runs none of their code.
pub fn libraries_of(program: &Path) -> Result<Vec<Needed>> {
    let program = program.canonicalize()?;
    let content = crate::image::open(&program)?;
    let file = object::File::parse(&content)
        .ok()
        .context("it is no executable; for a script, name what that runs")?;
    let loader = file.section_by_name(".interp").context("it is linked statically")?.data()?;
    let loader = OsStr::from_bytes(loader.strip_suffix(b"\0").unwrap_or(loader));
    // Unlike `--list`, this goes on past a library that is missing.
    let listing = Command::new(loader).env("LD_TRACE_LOADED_OBJECTS", "1").arg(&program).output();
    let listing =
        listing.with_context(|| format!("cannot run its loader, {}", loader.display()))?;
    ensure!(listing.status.success(), "{}", String::from_utf8_lossy(&listing.stderr).trim());
    let needed = |line: &str| {
        let (name, place) = line.split_once(" => ").unwrap_or((line, line));
        let path = match place.trim().rsplit_once(" (") {
            Some((path, _address)) => Some(Path::new(path).canonicalize().ok()?),
            None => None,
        };
        Some(Needed { name: name.trim().into(), path })
    };
    Ok(String::from_utf8_lossy(&listing.stdout).lines().filter_map(needed).collect())
}

/// The executable comes first.
pub fn modules_of(program: &Path) -> Result<Vec<PathBuf>> {
    let path = |Needed { name, path }| path.with_context(|| format!("{name} is not found"));
    let libraries = libraries_of(program)?.into_iter().map(path);
    [Ok(program.canonicalize()?)].into_iter().chain(libraries).collect()
}

pub fn has_section(program: &Path, name: &str) -> bool {
    let has =
        |content| object::File::parse(&content).is_ok_and(|it| it.section_by_name(name).is_some());
    crate::image::open(program).is_ok_and(has)
}
