//! Finding out whether what was written is really there.
//!
//! A network file system may take a write into its cache, and refuse it later. NFS then fails the
//! `close`, and Lustre only an `fsync`.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::IntoRawFd;

/// These refuse the write itself, and an `fsync` would only cost milliseconds: ext4, XFS, Btrfs,
/// tmpfs and ZFS.
const LOCAL: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x2fc1_2fc1];

/// Closes `file`, and returns the error that dropping it would hide.
pub fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor was the file's alone, and Linux frees it whatever the result.
    match unsafe { libc::close(file.into_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// For a file that is complete.
pub fn commit(file: File) -> io::Result<()> {
    if !rustix::fs::fstatfs(&file).is_ok_and(|it| LOCAL.contains(&(it.f_type as u32))) {
        file.sync_data().or_else(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::Unsupported => Ok(()),
            _ => Err(error),
        })?;
    }
    close(file)
}
