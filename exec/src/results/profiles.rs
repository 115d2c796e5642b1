//! Writing a job's profiles into a folder, and clearing it of earlier ones.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use rexec_analysis::tau::{MERGED_FILE, METRIC_FOLDER_PREFIX};
use rexec_analysis::{Job, parallel};
use rexec_exporter::tau::{self, View};

use crate::messages::summary::{cannot_write, shown};
use crate::results::files;
use crate::rundir::numbered;
use crate::settings::{ProfileFormat, Settings};
use crate::terminal::warn;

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
pub fn clear(base: &Path, progress: &dyn Fn()) -> io::Result<()> {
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
                progress();
            }
        }
    }
    if !foreign.is_empty() {
        foreign.sort();
        archive(base, &foreign, progress)?;
    }
    all.iter().try_for_each(|path| unless_gone(fs::remove_file(path)).map(|_| progress()))?;
    // One that holds anything else stays.
    folders.iter().for_each(|folder| _ = fs::remove_dir(base.join(folder)));
    Ok(())
}

fn archive(base: &Path, names: &[PathBuf], progress: &dyn Fn()) -> io::Result<()> {
    let mut paths = numbered("tau-profiles").map(|name| base.join(name + ".tar.gz"));
    let archive = paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default();
    files::publish_new(&archive, |file| {
        let mut packer = tar::Builder::new(GzEncoder::new(file, flate2::Compression::fast()));
        for name in names {
            packer.append_path_with_name(base.join(name), name)?;
            progress();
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

/// A pattern for `job`'s profiles.
pub fn pattern(job: &Job, format: ProfileFormat, folder: &Path) -> PathBuf {
    let has_metrics = job.parts.iter().any(|part| !part.checkpoint.launch.metrics.is_empty());
    folder.join(match format {
        ProfileFormat::Merged => MERGED_FILE.into(),
        _ if has_metrics => format!("{METRIC_FOLDER_PREFIX}*/profile.*"),
        _ => "profile.*".into(),
    })
}

/// What becomes of the profiles that this run has written before.
#[derive(Clone, Copy, PartialEq)]
pub enum Existing {
    Replace,
    /// Unless one is only a stand-in, or was written before all code had its names.
    Keep,
}

pub fn write(
    job: &Job,
    view: View,
    folder: &Path,
    existing: Existing,
    progress: &dyn Fn(),
) -> Result<()> {
    write_apart(job, view, &vec![folder; job.parts.len()], existing, progress)
}

/// There is a folder for each part.
pub fn write_apart(
    job: &Job,
    view: View,
    folders: &[impl AsRef<Path> + Sync],
    existing: Existing,
    progress: &dyn Fn(),
) -> Result<()> {
    let write_one = |profile: tau::Profile, folder: &Path| {
        let path = folder.join(profile.path());
        let is_missing = || File::open(&path).and_then(tau::gaps::is_stand_in).unwrap_or(true);
        if existing == Existing::Replace || is_missing() || profile.uses_debug_information(view) {
            fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| files::publish(&path, |file| profile.write(view, file)))
                .with_context(|| cannot_write(&path))?;
        }
        Ok(())
    };
    let write_part = |place: usize, progress: &dyn Fn()| {
        let mut profiles = tau::profiles_of(job, &job.parts[place]);
        profiles.try_for_each(|it| write_one(it, folders[place].as_ref()).map(|()| progress()))
    };
    parallel::try_each("writing profiles", job.parts.len(), progress, write_part, |result| result)
}

/// For a whole job, in the format that the settings ask for.
pub fn write_all(
    job: &Job,
    settings: &Settings,
    folder: &Path,
    existing: Existing,
    progress: &dyn Fn(),
) -> Result<()> {
    if settings.profile_format() == ProfileFormat::Merged {
        let path = folder.join(MERGED_FILE);
        return files::publish(&path, |file| {
            tau::merged::write(job, settings.view(), file, progress)
        })
        .with_context(|| cannot_write(&path));
    }
    write(job, settings.view(), folder, existing, progress)?;
    write_stand_ins(job, job.processes().map(|(_, it)| it.rank), folder, progress)
}

/// `ranks` have profiles. One that writes its own meanwhile keeps it.
pub fn write_stand_ins(
    job: &Job,
    ranks: impl Iterator<Item = u32>,
    folder: &Path,
    progress: &dyn Fn(),
) -> Result<()> {
    for (name, text) in tau::gaps::stand_ins(job, ranks) {
        let path = folder.join(name);
        match files::publish_new(&path, |file| file.write_all(text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => result.with_context(|| cannot_write(&path))?,
        }
        progress();
    }
    Ok(())
}
