//! What a shard leaves for the join, in a folder that does not outlast it.
//!
//! | File | Holds |
//! |---|---|
//! | `K.json` | A [`Part`] for each process of shard K |
//! | `RANK.PROCESS.N.evt` | A location's events. Ids are its process's own, and ranks the job's |
//! | `RANK.PROCESS.N.marks` | A [`Mark`] for each of those that needs another rank's |

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::schema::event::*;

pub const FOLDER: &str = "parts";

/// One process. An id in its events is an index into one of these lists.
#[derive(Default, Serialize, Deserialize)]
pub struct Part {
    pub rank: u32,
    pub number: u32,
    pub host: String,
    pub uses_mpi: bool,
    pub sample_period_ns: u64,
    /// The main thread comes first.
    pub locations: Vec<Location>,
    pub regions: Vec<Region>,
    /// Parents come first.
    pub contexts: Vec<Context>,
    pub metrics: Vec<Metric>,
    pub communicators: Vec<Communicator>,
    /// A hash of each send's id is added, and each receive's taken away. So the sum over a job
    /// is 0 if every message has both ends.
    pub balance: u64,
    /// How many sends, receives and collectives are known to lack their partners.
    pub left_out: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Location {
    /// Its files' names, without their extensions.
    pub stem: String,
    pub name: String,
    pub is_stream: bool,
    pub events: u64,
    pub has_marks: bool,
    /// The times of its first and its last event.
    pub span: Range<u64>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub role: u8,
    pub paradigm: u8,
    pub file: String,
    pub line: u32,
}

/// A region, with those that it is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Context {
    pub region: u32,
    pub parent: Option<u32>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    pub mode: u8,
    pub value_type: u8,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Communicator {
    pub name: u64,
    /// The first, the stride and the count of each range of ranks. A recording has the members only
    /// if the communicator had a collective, or was never freed.
    pub members: Option<Vec<(i32, i32, u32)>>,
    /// The ordinals of the collectives in which this member has done its part.
    pub collectives: Vec<Range<u64>>,
    /// A collective has begun in the events, and has no end there.
    pub has_cut_collective: bool,
}

/// What an event's partners know it by, for which OTF2 has no field.
#[derive(Clone, Copy)]
pub struct Mark {
    pub event: u8,
    pub communicator: u32,
    /// A message's id, or a collective's ordinal.
    pub key: u64,
}

impl Mark {
    const BYTES: usize = 13;

    pub fn is_given_to(event: u8) -> bool {
        Self::is_message_end(event)
            || matches!(event, MPI_ISEND_COMPLETE | MPI_COLLECTIVE_BEGIN | MPI_COLLECTIVE_END)
    }

    pub fn is_message_end(event: u8) -> bool {
        matches!(event, MPI_SEND | MPI_ISEND | MPI_RECV | MPI_IRECV)
    }

    #[inline(always)]
    pub fn write(self, bytes: &mut Vec<u8>) {
        let packed = u128::from(self.event)
            | u128::from(self.communicator) << 8
            | u128::from(self.key) << 40;
        bytes.extend_from_slice(&packed.to_le_bytes()[..Self::BYTES]);
    }

    /// `None` at the file's end.
    fn read(file: &mut impl Read) -> Option<io::Result<Self>> {
        let mut bytes = [0; 16];
        let result = file.read_exact(&mut bytes[..Self::BYTES]).map(|()| {
            let packed = u128::from_le_bytes(bytes);
            Self {
                event: packed as u8,
                communicator: (packed >> 8) as u32,
                key: (packed >> 40) as u64,
            }
        });
        Some(result)
            .filter(|it| !it.as_ref().is_err_and(|it| it.kind() == ErrorKind::UnexpectedEof))
    }
}

impl Location {
    pub fn events_file(&self, parts: &Path) -> PathBuf {
        parts.join(format!("{}.evt", self.stem))
    }

    pub fn marks_file(&self, parts: &Path) -> PathBuf {
        parts.join(format!("{}.marks", self.stem))
    }

    pub fn marks(
        &self,
        parts: &Path,
    ) -> io::Result<impl Iterator<Item = io::Result<Mark>> + use<>> {
        let file = self.has_marks.then(|| File::open(self.marks_file(parts))).transpose()?;
        let mut file = file.map(BufReader::new);
        Ok(std::iter::from_fn(move || Mark::read(file.as_mut()?)))
    }
}

pub fn list_file(parts: &Path, shard: u32) -> PathBuf {
    parts.join(format!("{shard}.json"))
}
