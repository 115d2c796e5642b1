//! Parquet: a folder for each table, with a file for each run of neighbouring ranks.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::Path;

use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use rexec_analysis::{Job, RankRecording, Ranks, parallel};
use rexec_record::stored::schema::Index;
pub use rexec_tables::Table;

const MAX_FILES: usize = 1024;
/// A writer holds a row group in memory until it is whole.
const GROUP_ROWS: usize = 1 << 19;
const GROUP_BYTES: usize = 16 << 20;

/// Which ranks share a file. It depends only on the job, so that any split of the work gives the
/// same files.
#[derive(Clone, Copy)]
pub struct Layout(u32);

impl Layout {
    pub fn of(index: &Index) -> Self {
        Self(Ranks::all().expected_in(index).len().div_ceil(MAX_FILES).max(1) as u32)
    }

    pub fn first_rank_beside(self, rank: u32) -> u32 {
        rank - rank % self.0
    }
}

pub fn is_file_name(name: &str) -> bool {
    let rank = name.strip_prefix("ranks-").and_then(|it| it.strip_suffix(".parquet"));
    rank.is_some_and(|rank| rank.len() >= 6 && rank.parse::<u32>().is_ok())
}

/// It keeps a full disk's own error.
fn plain(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => other.into(),
    }
}

fn start(folder: &Path, table: Table, first_rank: u32) -> io::Result<ArrowWriter<File>> {
    let mut properties =
        WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    for name in ["start_ns", "time_ns", "duration_ns", "id"] {
        let encoding = if name == "id" { Encoding::PLAIN } else { Encoding::DELTA_BINARY_PACKED };
        properties = properties
            .set_column_dictionary_enabled(name.into(), false)
            .set_column_encoding(name.into(), encoding);
    }
    let file =
        File::create(folder.join(table.name()).join(format!("ranks-{first_rank:06}.parquet")))?;
    ArrowWriter::try_new(file, table.schema(), Some(properties.build())).map_err(plain)
}

fn finish(writer: ArrowWriter<File>) -> io::Result<()> {
    rexec_record::durable::commit(writer.into_inner().map_err(plain)?)
}

/// Into an empty folder. Returns the ranks whose timelines have gaps.
pub fn write(job: &Job, bounds: Range<u64>, layout: Layout, folder: &Path) -> io::Result<Vec<u32>> {
    Table::ALL.iter().try_for_each(|table| fs::create_dir(folder.join(table.name())))?;
    let file_of = |part: &RankRecording| layout.first_rank_beside(part.rank());
    let (groups, mut gaps) =
        (Vec::from_iter(job.parts.chunk_by(|a, b| file_of(a) == file_of(b))), Vec::new());
    let write_group = |place: usize, progress: &dyn Fn()| {
        let (mut writers, mut gaps) = (Vec::from_iter(Table::ALL.iter().map(|_| None)), Vec::new());
        for part in groups[place] {
            let mut take = |table: Table, batch| {
                let writer = match &mut writers[table as usize] {
                    Some(writer) => writer,
                    absent => absent.insert(start(folder, table, file_of(part))?),
                };
                writer.write(&batch).map_err(plain)?;
                let is_full =
                    writer.in_progress_rows() >= GROUP_ROWS || writer.memory_size() >= GROUP_BYTES;
                if is_full { writer.flush().map_err(plain) } else { Ok(()) }
            };
            let has_gaps =
                rexec_tables::read(job, part, Table::ALL, bounds.clone(), progress, &mut take)?;
            gaps.extend(has_gaps.then(|| part.rank()));
        }
        writers.into_iter().flatten().try_for_each(finish)?;
        io::Result::Ok(gaps)
    };
    parallel::try_each("writing tables", groups.len(), &|| {}, write_group, |more| {
        more.map(|it| gaps.extend(it))
    })?;
    Ok(gaps)
}

/// Gives each table that has no rows a file, from which readers get its columns.
pub fn complete(folder: &Path) -> io::Result<()> {
    for &table in Table::ALL {
        fs::create_dir_all(folder.join(table.name()))?;
        if folder.join(table.name()).read_dir()?.next().is_none() {
            finish(start(folder, table, 0)?)?;
        }
    }
    Ok(())
}
