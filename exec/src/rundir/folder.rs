//! Steps on a shared folder that hold whatever the host has cached, and whoever else takes them.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::host::{Content, Host};

/// Hidden: Hatchet fails on any stray file that looks like a profile.
pub const DRAFT_PREFIX: &str = ".rexec-draft-";

/// `base`, `base-2`, `base-3` and so on.
pub fn numbered(base: &str) -> impl Iterator<Item = String> {
    std::iter::once(base.into()).chain((2u64..).map(move |number| format!("{base}-{number}")))
}

pub fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle)
}

pub trait Folders: Host {
    /// Makes the host forget which names it has found missing on the way to `path`.
    fn revalidate(&self, path: &Path) {
        let Some(folder) = path.parent() else { return };
        if self.list(folder, 1).is_err_and(|error| is_missing(&error)) {
            self.revalidate(folder);
            let _ = self.list(folder, 1);
        }
    }

    /// Does `step`, and fails for a missing `path` only on the server's word.
    fn surely<R>(
        &self,
        path: &Path,
        step: impl Fn(&Self, &Path) -> io::Result<R>,
    ) -> io::Result<R> {
        step(self, path).or_else(|error| match is_missing(&error) {
            true => (self.revalidate(path), step(self, path)).1,
            false => Err(error),
        })
    }

    fn content(&self, path: &Path) -> io::Result<Content> {
        self.surely(path, Self::read)
    }

    fn text(&self, path: &Path) -> Option<Vec<u8>> {
        Some(self.content(path).ok()?.bytes)
    }

    /// Also true of what only others may read.
    fn has(&self, path: &Path) -> bool {
        self.content(path).err().is_none_or(|error| error.kind() == ErrorKind::PermissionDenied)
    }

    fn names(&self, folder: &Path, most: usize) -> Vec<OsString> {
        self.surely(folder, |host, folder| host.list(folder, most)).unwrap_or_default()
    }

    /// True for the one that has made it.
    fn make_folder(&self, path: &Path) -> io::Result<bool> {
        match self.surely(path, Self::create_dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            result => result.map(|()| true),
        }
    }

    /// True for the one that has removed it.
    fn take_file(&self, path: &Path) -> bool {
        self.surely(path, Self::remove_file).is_ok()
    }

    fn put(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.surely(path, |host, path| host.write(path, bytes))
    }

    fn draft_beside(&self, path: &Path) -> PathBuf {
        path.with_file_name(format!("{DRAFT_PREFIX}{:016x}", self.random()))
    }

    /// A reader sees the old content or the new.
    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let draft = self.draft_beside(path);
        let result = self.put(&draft, bytes).and_then(|()| self.rename(&draft, path));
        result.inspect_err(|_| _ = self.remove_file(&draft))
    }

    /// Makes `folder` with `bytes` in its file `name`, unless another was first. Returns what that
    /// file then holds, or `None` if the folder is there without it.
    fn claim(&self, folder: &Path, name: &str, bytes: &[u8]) -> io::Result<Option<Vec<u8>>> {
        if let Ok(theirs) = self.read(&folder.join(name)) {
            return Ok(Some(theirs.bytes));
        }
        let draft = self.draft_beside(folder);
        self.make_folder(&draft)?;
        let file = draft.join(name);
        let Err(error) = self.write(&file, bytes).and_then(|()| self.rename(&draft, folder)) else {
            return Ok(Some(bytes.into()));
        };
        let _ = (self.remove_file(&file), self.remove_dir(&draft));
        match self.text(&folder.join(name)) {
            // It was taken, and has been removed since.
            None if error.kind() == ErrorKind::DirectoryNotEmpty && !self.has(folder) => {
                Err(ErrorKind::NotFound.into())
            }
            None if !self.has(folder) => Err(error),
            theirs => Ok(theirs),
        }
    }

    /// The time by which ages in `folder` are to be told.
    fn file_time(&self, folder: &Path) -> io::Result<SystemTime> {
        let probe = self.draft_beside(&folder.join("probe"));
        let time = self.put(&probe, &[]).and_then(|()| self.read(&probe));
        let _ = self.remove_file(&probe);
        Ok(time?.modified)
    }

    /// `now` is from [`Self::file_time`].
    fn is_older(&self, path: &Path, age: Duration, now: SystemTime) -> bool {
        self.content(path).is_ok_and(|it| now.duration_since(it.modified).is_ok_and(|it| it > age))
    }
}

impl<H: Host> Folders for H {}
