//! A path to `librexec.so` that the loader can preload.
//!
//! That is the installed file where possible. Otherwise it is a copy, of that file or of the one
//! inside the executable, in a folder that no other user can write to.

use std::borrow::Cow;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::{StatVfsMountFlags, statvfs};
use xxhash_rust::xxh3::xxh3_128;

use crate::results::files;
use crate::settings::user_folder;

pub const LIBRARY: &str = "librexec.so";

/// `cargo install` installs nothing but executables. See `build.rs`.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/librexec.so"));

const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

/// Beside the executable in a build folder, or in `lib` or a wheel's `libexec` beside its `bin`.
fn installed() -> Result<PathBuf> {
    let executable = std::env::current_exe().context("cannot tell where rexec is")?;
    let folder = executable.parent().unwrap_or(Path::new("/"));
    // An executable that has its own was installed alone, so what is in `lib` is another build's.
    let others = ["libexec", "lib"].into_iter().filter(|_| EMBEDDED.is_empty());
    let folders = [folder.into()].into_iter().chain(others.map(|it| folder.with_file_name(it)));
    let library = folders.map(|it| it.join(LIBRARY)).find(|path| path.is_file());
    library.with_context(|| {
        format!("{LIBRARY} is neither in {} nor in lib beside it", folder.display())
    })
}

pub fn check_loadable(path: &Path) -> io::Result<()> {
    // The loader splits `LD_PRELOAD` at the first two, and expands such as `$LIB`.
    if path.as_os_str().as_encoded_bytes().iter().any(|byte| b" :$".contains(byte)) {
        return Err(io::Error::other("has a space, ':' or '$' in its path"));
    }
    if statvfs(path)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("is mounted noexec"));
    }
    Ok(())
}

/// `spare` is the last place to try for a copy.
pub fn supply(spare: Option<&Path>) -> Result<PathBuf> {
    let content = match installed() {
        Ok(path) if check_loadable(&path).is_ok() => return Ok(path),
        Ok(path) => Cow::Owned(fs::read(&path).with_context(|| path.display().to_string())?),
        Err(error) if EMBEDDED.is_empty() => return Err(error),
        Err(_) => Cow::Borrowed(EMBEDDED),
    };
    let cache = user_folder("XDG_CACHE_HOME", ".cache");
    let places =
        [cache, Some(std::env::temp_dir()), Some("/dev/shm".into()), spare.map(Into::into)];
    let mut failures = Vec::new();
    for place in places.into_iter().flatten().filter(|place| place.is_absolute()) {
        match keep_copy(&place, &content) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{} ({error})", place.display())),
        }
    }
    let places = failures.join(", ");
    bail!("there is no place for {LIBRARY} among {places}; name one in XDG_CACHE_HOME")
}

fn make_folder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(0o755).create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result,
    }
}

/// No other user can put anything into the result, or replace it.
fn private_folder(place: &Path) -> io::Result<PathBuf> {
    make_folder(place)?;
    let (place, user) = (place.canonicalize()?, rustix::process::geteuid().as_raw());
    check_loadable(&place)?;
    // In a user namespace, root's folders have some other owner.
    let trusted =
        [user, 0, fs::metadata("/")?.uid(), fs::metadata("/proc/version").map_or(0, |it| it.uid())];
    for folder in place.ancestors() {
        let (owner, mode) = folder.metadata().map(|it| (it.uid(), it.mode()))?;
        if !trusted.contains(&owner) || (mode & WRITABLE_BY_OTHERS != 0 && mode & STICKY == 0) {
            return Err(io::Error::other("others can write to it"));
        }
    }
    let folder = place.join(format!("rexec-library-{user}"));
    make_folder(&folder)?;
    let found = folder.symlink_metadata()?;
    if !found.is_dir() || found.uid() != user || found.mode() & WRITABLE_BY_OTHERS != 0 {
        return Err(io::Error::other(format!("{} is not this user's alone", folder.display())));
    }
    Ok(folder)
}

fn keep_copy(place: &Path, content: &[u8]) -> io::Result<PathBuf> {
    let folder = private_folder(place)?.join(format!("{:032x}", xxh3_128(content)));
    make_folder(&folder)?;
    let path = folder.join(LIBRARY);
    let write = |file: &mut dyn io::Write| file.write_all(content);
    // Others may not write to it, whatever the umask. This process has a single thread.
    let umask = rustix::process::umask(rustix::fs::Mode::from_raw_mode(WRITABLE_BY_OTHERS));
    let result = match fs::read(&path) {
        Ok(found) if found == content => Ok(()),
        Ok(_) => files::publish(&path, write),
        // On NFS, replacing another rank's copy would take it from under that rank.
        Err(_) => files::publish_new(&path, write).or_else(|error| match error.kind() {
            ErrorKind::AlreadyExists => Ok(()),
            _ => Err(error),
        }),
    };
    rustix::process::umask(umask);
    result.map(|()| path)
}
