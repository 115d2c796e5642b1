//! Writing a file so that it is whole, or is not there.

use std::fs;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;

use rexec_record::durable;
use tempfile::TempPath;

use crate::rundir::DRAFT_PREFIX;

fn draft<R>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<R>,
) -> io::Result<(TempPath, R)> {
    let mut builder = tempfile::Builder::new();
    // Made here, so that an error keeps its number and does not name the draft.
    let create = |path: &Path| fs::File::create_new(path);
    let (file, draft) = builder
        .prefix(DRAFT_PREFIX)
        .make_in(path.parent().unwrap_or(Path::new("")), create)?
        .into_parts();
    let mut buffered = BufWriter::new(file);
    let result = write(&mut buffered)?;
    durable::commit(buffered.into_inner()?)?;
    Ok((draft, result))
}

/// Replaces `path` with what `write` gives, or leaves it as it was.
pub fn publish<R>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<R>,
) -> io::Result<R> {
    let (draft, result) = draft(path, write)?;
    draft.persist(path)?;
    Ok(result)
}

/// Like [`publish`]. Nobody else can read it before it has these permissions.
pub fn publish_with_mode(path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    let draft = draft(path, |file| file.write_all(content));
    rustix::process::umask(umask);
    let (draft, ()) = draft?;
    let mode = std::os::unix::fs::PermissionsExt::from_mode(mode & !umask.as_raw_mode());
    fs::set_permissions(&draft, mode)?;
    Ok(draft.persist(path)?)
}

/// Like [`publish`], but fails with `AlreadyExists` and does not replace. Without hard links and
/// rename's flags, a file that comes at that very moment is replaced all the same.
pub fn publish_new(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    draft(path, write)?.0.persist_noclobber(path).or_else(|failure| {
        match failure.error.kind() == ErrorKind::AlreadyExists || path.exists() {
            true => Err(ErrorKind::AlreadyExists.into()),
            false => Ok(failure.path.persist(path)?),
        }
    })
}

/// It is removed when it is dropped.
pub fn draft_folder(inside: &Path) -> io::Result<tempfile::TempDir> {
    let usual = std::os::unix::fs::PermissionsExt::from_mode(0o777);
    tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(usual).tempdir_in(inside)
}

/// Puts into `folder` what `write` puts into an empty one, in place of all earlier `entries`. The
/// first of those is never there without the rest.
pub fn publish_entries<R>(
    folder: &Path,
    entries: &[&str],
    write: impl FnOnce(&Path) -> io::Result<R>,
) -> io::Result<R> {
    let draft = draft_folder(folder)?;
    let result = write(draft.path())?;
    let earlier = draft_folder(folder)?;
    for name in entries.iter().filter(|name| folder.join(name).exists()) {
        fs::rename(folder.join(name), earlier.path().join(name))?;
    }
    for name in entries.iter().rev().filter(|name| draft.path().join(name).exists()) {
        fs::rename(draft.path().join(name), folder.join(name))?;
    }
    move_files(draft.path(), folder).map(|()| result)
}

/// Gives every file under `from` the same place under `to` as well.
pub fn link_files(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in from.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if entry.file_type()?.is_dir() {
            link_files(&source, &target)?;
        } else if fs::hard_link(&source, &target).is_err() {
            publish(&target, |file| io::copy(&mut fs::File::open(source)?, file))?;
        }
    }
    Ok(())
}

/// Moves everything in `from` into `to`. A folder moves whole, unless `to` has one of its name.
pub fn move_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in from.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        let is_merged = entry.file_type()?.is_dir() && target.is_dir();
        if is_merged { move_files(&source, &target) } else { fs::rename(source, target) }?;
    }
    Ok(())
}

/// For a folder in which the writers are known to be dead.
pub fn remove_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}
