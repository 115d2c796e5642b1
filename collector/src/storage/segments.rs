//! The timeline's files, kept under their cap. The start and the latest part are what people look at.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rexec_record::durable;
use rexec_record::stored::{LONG_CALLS_FILE, SEGMENT_PREFIX};
use rustix::process::{Resource, getrlimit};

/// The cap deletes whole segments, so each is this fraction of it.
const SEGMENTS_PER_CAP: u64 = 16;
pub const MIN_CAP: u64 = 1 << 20;
/// The ranks of a large job have small caps, and each file burdens a shared file system.
const MIN_SEGMENT: u64 = MIN_CAP / 4;

/// Empties and removes a `spool` folder. After a kill, it can be done again.
pub fn move_segments(spool: &Path, folder: &Path, progress: &dyn Fn()) -> io::Result<()> {
    for name in Vec::from_iter(spool.read_dir()?.flatten().map(|entry| entry.file_name())) {
        if name.as_encoded_bytes().starts_with(SEGMENT_PREFIX.as_bytes()) {
            let (mut source, mut copy) =
                (File::open(spool.join(&name))?, File::create(folder.join(&name))?);
            io::copy(&mut source, &mut copy)?;
            durable::commit(copy)?;
            fs::remove_file(spool.join(name))?;
            progress();
        }
    }
    fs::remove_dir(spool)
}

pub struct Segments {
    folder: PathBuf,
    cap: u64,
    /// By `ulimit -f`.
    largest_file: u64,
    has_yielded: bool,
    /// The last one, unless writing to it has failed.
    file: Option<File>,
    /// Their numbers and sizes.
    kept: VecDeque<(u64, u64)>,
    long_call_bytes: u64,
}

impl Segments {
    pub fn new(folder: PathBuf, cap: u64) -> Self {
        let largest_file = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        let cap = cap.max(MIN_CAP);
        Self {
            folder,
            cap,
            largest_file,
            has_yielded: false,
            file: None,
            kept: VecDeque::new(),
            long_call_bytes: 0,
        }
    }

    pub fn lower_cap(&mut self, cap: u64) {
        self.cap = self.cap.min(cap).max(MIN_CAP);
    }

    /// A segment ends some blocks after it has reached this size.
    pub fn limit(&self) -> u64 {
        let usual = (self.cap / SEGMENTS_PER_CAP).max(MIN_SEGMENT);
        usual.min((self.largest_file / 4).max(MIN_CAP / SEGMENTS_PER_CAP))
    }

    pub fn is_open(&self) -> bool {
        self.file.is_some()
    }

    /// Some are deleted, or may be with what is yet to be written.
    pub fn is_near_cap(&self) -> bool {
        self.bytes() + 2 * self.limit() > self.cap
    }

    /// The file is in `folder`, and counts towards the cap.
    pub fn replace_long_calls(&mut self, folder: &Path, block: &[u8]) -> io::Result<()> {
        let draft = folder.join(format!(".{LONG_CALLS_FILE}"));
        let write = |mut file: File| file.write_all(block).and_then(|()| durable::close(file));
        let written = File::create(&draft).and_then(write);
        written.inspect_err(|_| _ = fs::remove_file(&draft))?;
        fs::rename(draft, folder.join(LONG_CALLS_FILE))?;
        self.long_call_bytes = block.len() as u64;
        self.trim()
    }

    /// On NFS, other hosts see what has been appended only after a `close`, which may also fail.
    pub fn flush(&mut self) -> io::Result<()> {
        let Some(copy) = self.file.as_ref().and_then(|file| file.try_clone().ok()) else {
            return Ok(());
        };
        durable::close(copy).inspect_err(|_| self.file = None)
    }

    /// Moves them to `folder`, unless they are there. Those that cannot be moved stay.
    pub fn end_in(&mut self, folder: &Path, progress: &dyn Fn()) -> io::Result<()> {
        let closed = self.file.take().map_or(Ok(()), durable::commit);
        if self.folder == folder {
            closed
        } else {
            closed.and(move_segments(&self.folder, folder, progress))
        }
    }

    fn path(&self, number: u64) -> PathBuf {
        self.folder.join(format!("{SEGMENT_PREFIX}{number}"))
    }

    fn bytes(&self) -> u64 {
        self.kept.iter().map(|(_, size)| size).sum::<u64>() + self.long_call_bytes
    }

    pub fn append(&mut self, blocks: &[u8], opens_segment: bool) -> io::Result<()> {
        let result = self.write(blocks, opens_segment);
        let is_full = |error: &io::Error| {
            matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
        };
        if result.as_ref().is_err_and(is_full) && !std::mem::replace(&mut self.has_yielded, true) {
            return result.and(self.yield_space());
        }
        result.and(self.trim())
    }

    fn write(&mut self, blocks: &[u8], opens_segment: bool) -> io::Result<()> {
        if opens_segment {
            // One that holds nothing, as on a full disk, is used again.
            let number = match self.kept.back() {
                Some(&(number, 0)) => self.kept.pop_back().map_or(0, |_| number),
                Some((number, _)) => number + 1,
                None => 0,
            };
            self.kept.push_back((number, 0));
            self.file.take().map_or(Ok(()), durable::close)?;
            self.file = Some(File::create(self.path(number))?);
        }
        let (Some(mut file), Some((_, size))) = (self.file.take(), self.kept.back_mut()) else {
            return Ok(());
        };
        if let Err(error) = file.write_all(blocks) {
            *size = file.metadata()?.len();
            return Err(error);
        }
        *size += blocks.len() as u64;
        self.file = Some(file);
        Ok(())
    }

    fn trim(&mut self) -> io::Result<()> {
        while self.kept.len() > 2 && self.bytes() > self.cap {
            if let Some((number, _)) = self.kept.remove(1) {
                fs::remove_file(self.path(number))?;
            }
        }
        Ok(())
    }

    /// The program's own files and the profiles matter more, so a full disk gets half back.
    fn yield_space(&mut self) -> io::Result<()> {
        self.cap = (self.bytes() / 2).max(MIN_CAP);
        self.trim()?;
        // The first segment is never deleted, and the last not yet. Both were sized for the old cap.
        for place in [0, self.kept.len().saturating_sub(1)] {
            if let Some(&(number, size)) = self.kept.get(place) {
                let size = size.min(self.cap / 4);
                File::options().write(true).open(self.path(number))?.set_len(size)?;
                self.kept[place].1 = size;
            }
        }
        Ok(())
    }
}
