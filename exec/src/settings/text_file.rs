//! Reading a file that a user has written.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use crate::lines::summary::shown;
use crate::misuse;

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
