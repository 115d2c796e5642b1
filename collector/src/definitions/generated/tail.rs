//! Following a file that a JIT appends to. It may be in a folder where anyone can put anything.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

/// For one pass. The rest waits for the next.
const MAX_BYTES: u64 = 64 << 20;

/// It stays open, so it can be read after it has been removed.
pub struct Tail {
    file: File,
    /// How much has been used.
    pub offset: u64,
    /// Its length when it was last read to its end.
    length: u64,
}

impl Tail {
    /// Only an ordinary file of this user's, which has no other name and is no link.
    pub fn open(path: &[u8]) -> Option<Self> {
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
        let facts = file.metadata().ok()?;
        let is_own = facts.uid() == rustix::process::geteuid().as_raw() && facts.nlink() == 1;
        (facts.is_file() && is_own).then_some(Self { file, offset: 0, length: 0 })
    }

    /// How long ago it was last written.
    pub fn age(&self) -> Option<Duration> {
        Some(self.file.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default())
    }

    /// The bytes from `offset` on, if there are new ones. A file that has shrunk starts again.
    pub fn read(&mut self) -> Option<Vec<u8>> {
        let length = self.file.metadata().ok()?.len();
        if length == self.length {
            return None;
        } else if length < self.offset.max(self.length) {
            self.offset = 0;
        }
        let mut bytes = vec![0; (length - self.offset).min(MAX_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, self.offset).ok()?;
        self.length = self.offset + bytes.len() as u64;
        Some(bytes)
    }
}
