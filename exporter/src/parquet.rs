//! Parquet: a folder for each table, with a file for each run of neighbouring ranks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use rexec_analysis::{Progress, RankRecording, durable, parallel};
use rexec_tables::Table;

use crate::format::{Format, Info, Options, Output, Request, Timeline, Written};

/// A writer holds a row group in memory until it is whole.
const GROUP_ROWS: usize = 1 << 19;
const GROUP_BYTES: usize = 16 << 20;

fn is_own_file(name: &str) -> bool {
    let rank = name.strip_prefix("ranks-").and_then(|it| it.strip_suffix(".parquet"));
    rank.is_some_and(|rank| rank.len() >= 6 && rank.parse::<u32>().is_ok())
}

/// Unwraps an I/O error, so that a full disk is reported as such.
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
        properties = properties.set_column_dictionary_enabled(name.into(), false);
        properties = properties.set_column_encoding(name.into(), encoding);
    }
    let file =
        File::create(folder.join(table.name()).join(format!("ranks-{first_rank:06}.parquet")))?;
    ArrowWriter::try_new(file, table.schema(), Some(properties.build())).map_err(plain)
}

fn commit(writer: ArrowWriter<File>) -> io::Result<()> {
    durable::commit(writer.into_inner().map_err(plain)?)
}

pub struct Parquet;

impl Format for Parquet {
    fn info(&self) -> Info {
        let output = Output::Folder { name: "rexec.parquet", entries: Table::NAMES, is_own_file };
        Info { name: "parquet", output, timeline: Timeline::Optional }
    }

    fn is_sharded(&self, _: &Options) -> bool {
        true
    }

    fn write(&self, request: &Request, folder: &Path, _: &mut dyn Write) -> io::Result<Written> {
        let &Request { job, excerpt, group_size, progress, .. } = request;
        Table::NAMES.iter().try_for_each(|name| fs::create_dir(folder.join(name)))?;
        let first_rank = |it: &RankRecording| it.rank() - it.rank() % group_size;
        let groups = Vec::from_iter(job.recordings.chunk_by(|a, b| first_rank(a) == first_rank(b)));
        let write_group = |index: usize, progress: Progress| {
            let (mut writers, mut gaps) =
                (Vec::from_iter(Table::ALL.iter().map(|_| None)), Vec::new());
            for recording in groups[index] {
                let mut take = |table: Table, batch| {
                    let writer = match &mut writers[table as usize] {
                        Some(writer) => writer,
                        absent => absent.insert(start(folder, table, first_rank(recording))?),
                    };
                    writer.write(&batch).map_err(plain)?;
                    let (rows, bytes) = (writer.in_progress_rows(), writer.memory_size());
                    let is_full = rows >= GROUP_ROWS || bytes >= GROUP_BYTES;
                    if is_full { writer.flush().map_err(plain) } else { Ok(()) }
                };
                if rexec_tables::read(job, recording, Table::ALL, excerpt, progress, &mut take)? {
                    gaps.push(recording.rank());
                }
            }
            writers.into_iter().flatten().try_for_each(commit).map(|()| gaps)
        };
        let mut written = Written::default();
        let take = |gaps: io::Result<_>| gaps.map(|ranks| written.gaps.extend(ranks));
        parallel::try_each("writing tables", groups.len(), progress, write_group, take)?;
        Ok(written)
    }

    /// Gives each table that has no rows a file, from which readers get its columns.
    fn finish(&self, _: &Request, folder: &Path) -> io::Result<()> {
        for &table in Table::ALL {
            if folder.join(table.name()).read_dir()?.next().is_none() {
                commit(start(folder, table, 0)?)?;
            }
        }
        Ok(())
    }

    fn summary(&self, _: &Request, path: &Path, _: &Written) -> String {
        format!("tables: {} (for DuckDB, Polars, Dask or Spark)", path.join("TABLE").display())
    }
}
