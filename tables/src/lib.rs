//! A job as Arrow tables, one part at a time. `docs/tables.md` says what the columns mean.

mod rows;
mod schema;
mod timeline;
mod totals;

use std::io;
use std::ops::Range;

pub use arrow_array::RecordBatch;
use rexec_analysis::{Excerpt, Job, RankRecording, replay_excerpt};

use self::rows::Sheets;
pub use self::schema::Table;

/// Gives `take` the rows of the `wanted` tables, in batches, up to its first error. `bounds` apply
/// to those with times. Tells whether the timeline has gaps.
pub fn read(
    job: &Job,
    part: &RankRecording,
    wanted: &[Table],
    bounds: Range<u64>,
    progress: &dyn Fn(),
    take: &mut dyn FnMut(Table, RecordBatch) -> io::Result<()>,
) -> io::Result<bool> {
    let mut sheets = Sheets::new(wanted, take);
    totals::add(part, &mut sheets);
    let has_gaps =
        part.checkpoint.launch.traced && wanted.iter().any(|table| table.has_times()) && {
            let mut reader = timeline::Reader::new(job, part, &mut sheets, progress);
            replay_excerpt(part, &Excerpt { bounds, left_out: None }, &mut reader)?
        };
    sheets.finish().map(|()| has_gaps)
}
