//! The tracks of a process's streams.

use rexec_analysis::recording::Stream;
use rexec_analysis::recording::devices::stream_name;
use rustc_hash::FxHashMap;

use super::output::Output;
use super::schema::TrackDescriptor;

const MAX_ROWS: usize = 256;

/// Slices on a track must nest, so work that overlaps goes on further tracks. The UI shows those
/// of one name as rows of one.
#[derive(Default)]
pub struct Streams {
    /// When each row's last slice ends, by process and stream.
    rows: FxHashMap<(u64, u32), Vec<u64>>,
}

impl Streams {
    /// The uuid of a track that is free from `start` on. `process` is the uuid of the process's
    /// track.
    pub fn track(
        &mut self,
        process: u64,
        (place, stream): (u32, &Stream),
        [start, end]: [u64; 2],
        output: &mut Output,
    ) -> u64 {
        let rows = self.rows.entry((process, place)).or_default();
        let free = rows.iter().position(|busy_until| *busy_until <= start);
        let row = free.unwrap_or(rows.len().min(MAX_ROWS - 1));
        let uuid = 1 << 62 | u64::from(place) << 40 | (row as u64) << 32 | process;
        if row == rows.len() {
            rows.push(0);
            let (name, parent_uuid) = (stream_name(stream), process);
            output.describe(TrackDescriptor { uuid, name, parent_uuid, ..Default::default() });
        }
        rows[row] = end;
        uuid
    }
}

/// Joins a call to its work. All of a graph's work has one, so those arrows form a chain.
pub fn flow_id(process: u64, launch: u64) -> u64 {
    process.reverse_bits() ^ launch
}
