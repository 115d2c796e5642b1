//! Reading a file that a user has written.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use crate::terminal::{misuse, shown};

/// A byte-order mark, as Windows writes one, decides the encoding.
pub fn read(path: &Path, limit: ByteSize) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit.0 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= limit.0, "it has over {} MiB", limit.as_mib());
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn read_settings(path: &Path) -> Result<String> {
    read(path, ByteSize::mib(1))
        .map_err(|error| misuse(format!("cannot read {}: {error}", shown(path))))
}

pub fn is_another_users(file: &Path) -> bool {
    let trusted = [0, rustix::process::geteuid().as_raw()];
    file.symlink_metadata().is_ok_and(|it| !trusted.contains(&it.uid()))
}

/// For a file that was found, and not named. Anyone may have left one in a folder such as `/tmp`.
pub fn is_to_be_obeyed(file: &Path, warnings: &mut Vec<String>) -> bool {
    let is_public = || file.with_file_name(".").metadata().is_ok_and(|it| it.mode() & 0o002 != 0);
    let is_secret = || File::open(file).is_err_and(|it| it.kind() == ErrorKind::PermissionDenied);
    let is_ignored = is_another_users(file) && (is_public() || is_secret());
    warnings
        .extend(is_ignored.then(|| format!("{} is ignored: it is another user's", shown(file))));
    !is_ignored
}

/// A `#` starts a comment only after a space.
pub fn without_comment(value: &str) -> &str {
    let mut marks = value.match_indices('#').map(|(place, _)| &value[..place]);
    marks.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(value)
}
