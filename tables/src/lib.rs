//! A job as Arrow tables, one rank at a time. `docs/tables.md` says what the columns mean.

mod columns;
mod rows;
mod schema;
mod timeline;
mod totals;

use std::io;

pub use arrow_array::RecordBatch;
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress, RankRecording};

use self::rows::Batcher;
pub use self::schema::Table;

/// Gives `take` the rows of the `wanted` tables, in batches, up to its first error. `excerpt`
/// applies to those with times. Returns whether the timeline has gaps.
pub fn read(
    job: &Job,
    recording: &RankRecording,
    wanted: &[Table],
    excerpt: &Excerpt,
    progress: Progress,
    take: &mut dyn FnMut(Table, RecordBatch) -> io::Result<()>,
) -> io::Result<bool> {
    let mut batcher = Batcher::new(wanted, take);
    totals::add(recording, &mut batcher);
    let has_times = recording.launch.traced && wanted.iter().any(|table| table.has_times());
    let has_gaps = has_times && timeline::add(job, recording, excerpt, &mut batcher, progress)?;
    batcher.finish().map(|()| has_gaps)
}
