//! OTF2's bytes: numbers, records and chunks.
//!
//! | Thing | Bytes |
//! |---|---|
//! | Number | A count, and so many bytes, little-endian. All ones is the single byte 255 |
//! | Record | An id, a length, and the fields. From 255 on, the length is 255 and 8 plain bytes |
//! | Time | 5 and 8 plain bytes, before a chunk's first event and any whose time is new |
//! | Chunk | `03 42`, the plain numbers of its first and last event, records, and zeros up to its size |
//! | File | Chunks, of which the last is short and ends in `02 01` |

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use rexec_analysis::durable;

use super::schema::event::has_length;

pub const START: [u8; 2] = [3, 0x42];
pub const END: [u8; 2] = [2, 1];
/// OTF2 allows no less, and no more. A reader holds a chunk or two for each location.
pub const MIN_CHUNK: usize = 256 << 10;
pub const MAX_CHUNK: usize = 16 << 20;

const HEADER_BYTES: usize = START.len() + 16;
const END_OF_CHUNK: u8 = 0;
const TIME: u8 = 5;
const LONG: u8 = u8::MAX;
/// With its time.
const MAX_EVENT_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Fields(pub Vec<u8>);

impl Fields {
    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    #[inline(always)]
    pub fn plain(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    #[inline(always)]
    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.u64(if value == u32::MAX { u64::MAX } else { value.into() })
    }

    #[inline(always)]
    pub fn u64(&mut self, value: u64) -> &mut Self {
        if value == u64::MAX {
            return self.bytes(&[LONG]);
        }
        let unused = value.leading_zeros() as usize / 8;
        self.bytes(&[8 - unused as u8]).plain(value);
        self.0.truncate(self.0.len() - unused);
        self
    }

    /// A record must fit in a chunk, so a very long text is cut.
    pub fn text(&mut self, text: &str) -> &mut Self {
        let kept = text.char_indices().take_while(|(place, _)| *place < MAX_TEXT_BYTES);
        let text = String::from_iter(kept.map(|(_, it)| if it == '\0' { ' ' } else { it }));
        self.bytes(text.as_bytes()).bytes(&[0])
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "a share of the export is damaged")
}

/// Takes a number off the front.
pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    match *bytes.split_off_first()? {
        LONG => Some(u64::MAX),
        count => {
            let digits = bytes.split_off(..usize::from(count))?;
            Some(digits.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
        }
    }
}

/// A file that is open only while it is added to, since a rank may have thousands of threads.
pub struct Appender {
    path: PathBuf,
    /// The first error. Nothing is written after it.
    result: io::Result<()>,
}

impl Appender {
    pub fn new(path: PathBuf) -> Self {
        Self { path, result: Ok(()) }
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if self.result.is_ok() {
            let file = File::options().append(true).create(true).open(&self.path);
            self.result = file.and_then(|mut it| it.write_all(bytes).and(durable::commit(it)));
        }
    }

    pub fn finish(self) -> io::Result<()> {
        self.result
    }
}

/// A file of events, or one of definitions.
pub struct ChunkedFile {
    file: Appender,
    chunk_size: usize,
    chunk: Fields,
    /// How many events it has.
    events: u64,
    /// Of the chunk's latest event.
    time: Option<u64>,
}

impl ChunkedFile {
    pub fn new(path: PathBuf, chunk_size: usize) -> Self {
        let (file, chunk) = (Appender::new(path), Fields::default());
        let mut new = Self { file, chunk_size, chunk, events: 0, time: None };
        new.start_chunk();
        new
    }

    fn start_chunk(&mut self) {
        self.chunk.0.clear();
        self.chunk.bytes(&START).plain(self.events + 1).plain(0);
        self.time = None;
    }

    fn write_chunk(&mut self) {
        self.chunk.0[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&self.events.to_le_bytes());
        self.file.append(&self.chunk.0);
    }

    #[inline(always)]
    fn make_room(&mut self, bytes: usize) {
        if self.chunk.0.len() + bytes + END.len() > self.chunk_size {
            self.chunk.0.resize(self.chunk_size, END_OF_CHUNK);
            self.write_chunk();
            self.start_chunk();
        }
    }

    /// Times must not go back.
    #[inline(always)]
    pub fn event(&mut self, time: u64, id: u8, fill: impl FnOnce(&mut Fields) -> &mut Fields) {
        self.make_room(MAX_EVENT_BYTES);
        if self.time.replace(time) != Some(time) {
            self.chunk.bytes(&[TIME]).plain(time);
        }
        self.events += 1;
        if !has_length(id) {
            fill(self.chunk.bytes(&[id]));
            return;
        }
        let start = self.chunk.bytes(&[id, 0]).0.len();
        let length = fill(&mut self.chunk).0.len() - start;
        self.chunk.0[start - 1] = length as u8;
    }

    /// It must fit in a chunk.
    pub fn definition(&mut self, id: u8, fill: impl FnOnce(&mut Fields) -> &mut Fields) {
        let (mut head, mut fields) = (Fields(vec![id]), Fields::default());
        match fill(&mut fields).0.len() {
            length if length < LONG.into() => head.bytes(&[length as u8]),
            length => head.bytes(&[LONG]).plain(length as u64),
        };
        self.make_room(head.0.len() + fields.0.len());
        self.chunk.bytes(&head.0).bytes(&fields.0);
    }

    /// Returns the number of events.
    pub fn finish(mut self) -> io::Result<u64> {
        self.chunk.bytes(&END);
        self.write_chunk();
        self.file.finish().map(|()| self.events)
    }
}

/// Gives `take` the time, the id and the fields of each event that a [`ChunkedFile`] has written.
pub fn read_events(
    path: &Path,
    mut take: impl FnMut(u64, u8, &[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (file, mut chunk, mut time) = (File::open(path)?, Vec::new(), 0);
    loop {
        chunk.clear();
        (&file).take(MIN_CHUNK as u64).read_to_end(&mut chunk)?;
        let mut rest = chunk.get(HEADER_BYTES..).ok_or_else(damaged)?;
        while rest.first() != Some(&END_OF_CHUNK) {
            if rest == END {
                return Ok(());
            }
            match take_record(&mut rest).ok_or_else(damaged)? {
                (TIME, fields) => {
                    time = u64::from_le_bytes(fields.try_into().map_err(|_| damaged())?)
                }
                (id, fields) => take(time, id, fields)?,
            }
        }
    }
}

fn take_record<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let id = *bytes.split_off_first()?;
    let length = match (id, *bytes.first()?) {
        (TIME, _) => 8,
        _ if has_length(id) => *bytes.split_off_first()?,
        (_, LONG) => 1,
        (_, count) => 1 + count,
    };
    Some((id, bytes.split_off(..usize::from(length))?))
}
