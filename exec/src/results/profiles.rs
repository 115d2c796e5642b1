//! Writing a job's profiles into a folder, and clearing it of earlier ones.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use rexec_analysis::recording::tau::{MERGED_FILE, METRIC_FOLDER_PREFIX};
use rexec_analysis::{Job, Progress};
use rexec_exporter::tau::{self, View};

use crate::results::files;
use crate::rundir::numbered;
use crate::settings::{ProfileFormat, Settings};
use crate::terminal::{cannot_write, shown, warn};

fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    folder.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Another may be clearing the same folder.
fn unless_gone<R>(result: io::Result<R>) -> io::Result<Option<R>> {
    result.map(Some).or_else(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle => Ok(None),
        _ => Err(error),
    })
}

/// Removes rexec's profiles, and packs any others into an archive: loose copies in a subfolder
/// would break Hatchet.
pub fn clear(base: &Path, progress: Progress) -> io::Result<()> {
    let (mut all, mut foreign) = (Vec::new(), Vec::new());
    let is_metrics = |name: &OsString| name.as_bytes().starts_with(METRIC_FOLDER_PREFIX.as_bytes());
    let mut folders: Vec<_> =
        names_in(base)?.into_iter().filter(is_metrics).map(PathBuf::from).collect();
    folders.retain(|folder| base.join(folder).is_dir());
    for folder in folders.iter().map(PathBuf::as_path).chain([Path::new("")]) {
        for name in unless_gone(names_in(&base.join(folder)))?.unwrap_or_default() {
            if name.to_str().is_some_and(tau::is_profile_name) {
                let name = folder.join(name);
                if unless_gone(File::open(base.join(&name)).and_then(tau::is_from_rexec))?
                    == Some(false)
                {
                    foreign.push(name.clone());
                }
                all.push(base.join(name));
                progress.beat();
            }
        }
    }
    if !foreign.is_empty() {
        foreign.sort();
        archive(base, &foreign, progress)?;
    }
    all.iter().try_for_each(|path| unless_gone(fs::remove_file(path)).map(|_| progress.beat()))?;
    // One that holds anything else stays.
    folders.iter().for_each(|folder| _ = fs::remove_dir(base.join(folder)));
    Ok(())
}

fn archive(base: &Path, names: &[PathBuf], progress: Progress) -> io::Result<()> {
    let mut paths = numbered("tau-profiles").map(|name| base.join(name + ".tar.gz"));
    let archive = paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
    files::publish_new(&archive, |file| {
        let mut packer = tar::Builder::new(GzEncoder::new(file, flate2::Compression::fast()));
        for name in names {
            packer.append_path_with_name(base.join(name), name)?;
            progress.beat();
        }
        packer.into_inner()?.finish().map(drop)
    })?;
    // The originals are about to go.
    File::open(&archive)?.sync_all()?;
    warn(format_args!(
        "profiles that rexec did not write have been moved into {}",
        shown(&archive)
    ));
    Ok(())
}

/// What becomes of the profiles that this run has written before.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Replace,
    /// Unless one is only a placeholder, or was written before all code had its names.
    Keep,
}

pub fn write(
    job: &Job,
    view: View,
    folder: &Path,
    existing: Existing,
    progress: Progress,
) -> Result<()> {
    write_apart(job, view, &vec![folder; job.recordings.len()], existing, progress)
}

/// There is a folder for each recording.
pub fn write_apart(
    job: &Job,
    view: View,
    folders: &[impl AsRef<Path> + Sync],
    existing: Existing,
    progress: Progress,
) -> Result<()> {
    tau::each_profile(job, progress, |index, profile| {
        let folder = folders[index].as_ref();
        let path = folder.join(profile.path());
        let is_missing =
            || File::open(&path).and_then(tau::placeholders::is_placeholder).unwrap_or(true);
        if existing == Existing::Replace || is_missing() || profile.uses_debug_information(view) {
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| files::publish(&path, |file| profile.write(view, file)))
                .with_context(|| cannot_write(&path))?;
        }
        Ok(())
    })
}

/// For a whole job that has ended, in the format that the settings ask for.
pub fn write_all(job: &Job, settings: &Settings, folder: &Path, progress: Progress) -> Result<()> {
    if settings.profile_format() == ProfileFormat::Merged {
        let path = folder.join(MERGED_FILE);
        return files::publish(&path, |file| {
            tau::merged::write(job, settings.view(), file, progress)
        })
        .with_context(|| cannot_write(&path));
    }
    write(job, settings.view(), folder, Existing::Keep, progress)?;
    // A rank that writes its own meanwhile keeps it.
    for (name, text) in tau::placeholders::files(job, job.ranks().into_iter()) {
        let path = folder.join(name);
        match files::publish_new(&path, |file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.with_context(|| cannot_write(&path))?,
        }
        progress.beat();
    }
    Ok(())
}
