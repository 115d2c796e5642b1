//! File operations that are atomic on NFS too: rename, link, mkdir and rmdir.

use std::fs;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::NamedTempFile;

/// A lock is held for a few file operations, so one this old was left by a killed process.
const STALE_LOCK: Duration = Duration::from_secs(30);

/// Hidden: Hatchet fails on any stray file that looks like a profile.
pub const DRAFT_PREFIX: &str = ".rexec-draft-";

fn draft<R>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<R>,
) -> io::Result<(NamedTempFile, R)> {
    let mut builder = tempfile::Builder::new();
    // Made here, so that an error keeps its number and does not name the draft.
    let create = |path: &Path| fs::File::create_new(path);
    let file =
        builder.prefix(DRAFT_PREFIX).make_in(path.parent().unwrap_or(Path::new("")), create)?;
    let mut buffered = BufWriter::new(file.as_file());
    let result = write(&mut buffered)?;
    buffered.flush()?;
    drop(buffered);
    Ok((file, result))
}

/// Replaces `path` with what `write` gives, or leaves it as it was.
pub fn publish<R>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<R>,
) -> io::Result<R> {
    let (file, result) = draft(path, write)?;
    file.persist(path)?;
    Ok(result)
}

/// It is removed when it is dropped.
pub fn draft_folder(inside: &Path) -> io::Result<tempfile::TempDir> {
    let usual = std::os::unix::fs::PermissionsExt::from_mode(0o777);
    tempfile::Builder::new().prefix(DRAFT_PREFIX).permissions(usual).tempdir_in(inside)
}

/// Gives every file under `from` the same place under `to` as well.
pub fn link_files(from: &Path, to: &Path, progress: &dyn Fn()) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in from.read_dir()?.collect::<io::Result<Vec<_>>>()? {
        let target = to.join(entry.file_name());
        match entry.file_type()?.is_dir() {
            true => link_files(&entry.path(), &target, progress)?,
            false => fs::hard_link(entry.path(), target)?,
        }
        progress();
    }
    Ok(())
}

/// Like [`publish`], but fails with `AlreadyExists` and does not replace.
pub fn publish_new(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    draft(path, write)?.0.persist_noclobber(path)?;
    Ok(())
}

/// For a folder in which the writers are known to be dead.
pub fn remove_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT_PREFIX.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Writes `text` to `path` unless someone was first, and returns what it then holds.
pub fn first_word(path: &Path, text: &str) -> io::Result<String> {
    if let Ok(theirs) = fs::read_to_string(path) {
        return Ok(theirs);
    }
    match publish_new(path, |file| file.write_all(text.as_bytes())) {
        Ok(()) => Ok(text.into()),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => fs::read_to_string(path),
        Err(error) => Err(error),
    }
}

/// `base`, `base-2`, `base-3` and so on.
pub fn numbered(base: &str) -> impl Iterator<Item = String> {
    std::iter::once(base.into()).chain((2u64..).map(move |number| format!("{base}-{number}")))
}

/// How long ago `path` was changed; `None` if it is not there.
pub fn age(path: &Path) -> Option<Duration> {
    Some(path.symlink_metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
}

pub fn touch(path: &Path) -> io::Result<()> {
    let now = rustix::fs::Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_NOW };
    let times = rustix::fs::Timestamps { last_access: now, last_modification: now };
    Ok(rustix::fs::utimensat(rustix::fs::CWD, path, &times, rustix::fs::AtFlags::empty())?)
}

pub struct Lock(PathBuf);

impl Lock {
    /// Returns `None` as soon as `unneeded` says that another has done the work.
    pub fn take(path: PathBuf, unneeded: impl Fn() -> bool) -> io::Result<Option<Self>> {
        while !unneeded() {
            match fs::create_dir(&path) {
                Ok(()) => return Ok(Some(Self(path)).filter(|_| !unneeded())),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    Self::wait_out(&path, || {})?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Waits until nobody holds it, calling `waiting` meanwhile.
    pub fn wait_out(path: &Path, waiting: impl Fn()) -> io::Result<()> {
        let mut pause = Duration::from_millis(1);
        while let Some(age) = age(path) {
            if age > STALE_LOCK {
                return fs::remove_dir(path)
                    .or_else(|error| if path.exists() { Err(error) } else { Ok(()) });
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_millis(200));
            waiting();
        }
        Ok(())
    }

    /// For long work: keeps others from taking the lock for stale.
    pub fn refresh(&self) {
        let _ = touch(&self.0);
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
