//! Where an export goes, and how it replaces an earlier one and nothing else.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rexec_exporter::format::{Format, Output, Request, Written};

use super::Export;
use crate::launch::destinations::or_here;
use crate::results::outputs::writable;
use crate::results::{files, profiles};
use crate::rundir::{Life, OutputFolder, System};
use crate::settings::Settings;
use crate::settings::path_keys::Template;
use crate::terminal::{cannot_write, shown};

/// The export's file or folder, which can then be written to.
pub fn prepare(export: &Export, settings: &Settings) -> Result<PathBuf> {
    let output = export.output.as_deref();
    match export.format.info().output {
        Output::File { name, .. } => output_file(output, settings.trace_folder(), name),
        Output::Profiles => writable(&chosen_folder(output, settings.profile_folder())),
        Output::Folder { name, entries } => {
            let folder = match (output, name) {
                (None, Some(name)) => or_here(Some(settings.base())).join(name),
                _ => chosen_folder(output, settings.trace_folder()),
            };
            if let Some(path) = entries.in_the_way(&folder) {
                let (failure, name) = (cannot_write(&folder), shown(&path));
                bail!("{failure}: {name} has something that rexec did not write");
            }
            writable(&folder)
        }
    }
}

/// Puts at `path` what `fill` writes, as in [`Format::write`]. No file there is ever half written.
pub fn publish(
    format: &dyn Format,
    request: &Request,
    path: &Path,
    fill: impl FnOnce(&Path, &mut dyn Write) -> io::Result<Written>,
) -> Result<Written> {
    let entries = match format.info().output {
        Output::File { .. } => {
            let folder = path.parent().unwrap_or(Path::new("."));
            return files::publish(path, |file| fill(folder, file))
                .with_context(|| cannot_write(path));
        }
        Output::Folder { entries, .. } => entries.names,
        Output::Profiles => make_way_for_profiles(path, request).map(|()| &[])?,
    };
    let write = |draft: &Path| {
        let mut written = fill(draft, &mut io::sink())?;
        format.finish(request, draft, &mut written).map(|()| written)
    };
    files::publish_entries(path, entries, write).with_context(|| cannot_write(path))
}

fn make_way_for_profiles(folder: &Path, request: &Request) -> Result<()> {
    let output = OutputFolder(folder.into());
    if let Some(owner) = output.owner(&System)
        && let Life::Running | Life::Ending = owner.watch_some().await_life(&|| {})
    {
        let (run, folder) = (shown(&owner.folder), shown(folder));
        bail!("{run} is still running and will write to {folder}; choose another folder with -o");
    }
    output.disown(&System);
    profiles::clear(folder, request.progress).with_context(|| cannot_write(folder))
}

fn chosen_folder(output: Option<&Path>, usual: Option<&Template>) -> PathBuf {
    or_here(output.map(Into::into).or(usual.map(Template::afterwards)))
}

/// `output` may name the file, or a folder for a file of the usual name.
pub fn output_file(
    output: Option<&Path>,
    usual_folder: Option<&Template>,
    usual_name: &str,
) -> Result<PathBuf> {
    let names_a_folder =
        |path: &Path| path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let Some(file) = output.filter(|path| !names_a_folder(path)) else {
        return Ok(writable(&chosen_folder(output, usual_folder))?.join(usual_name));
    };
    // Publishing replaces whatever has the name, which must not happen to a device or a pipe.
    ensure!(file.is_file() || !file.exists(), "{}: it is not a regular file", cannot_write(file));
    let file = file.canonicalize().or_else(|_| std::path::absolute(file))?;
    writable(file.parent().unwrap_or(Path::new("/")))?;
    Ok(file)
}
