//! Parquet: a folder for each table, with a file for each run of neighbouring ranks.

mod writer;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use rexec_analysis::{Progress, RankRecording, parallel};
use rexec_tables::Table;

use self::writer::Writer;
use crate::format::{Entries, Format, Info, Options, Output, Request, Timeline, Written};

fn is_own_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let rank = name.strip_prefix("ranks-").and_then(|it| it.strip_suffix(".parquet"));
    rank.is_some_and(|rank| rank.len() >= 6 && rank.parse::<u32>().is_ok())
}

fn start(folder: &Path, table: Table, first_rank: u32) -> io::Result<Writer> {
    Writer::create(&folder.join(table.name()).join(format!("ranks-{first_rank:06}.parquet")), table)
}

pub struct Parquet;

impl Format for Parquet {
    fn info(&self) -> Info {
        let entries = Entries { names: Table::NAMES, is_own_file };
        let output = Output::Folder { name: Some("rexec.parquet"), entries };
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
                    writer.add(batch)
                };
                if rexec_tables::read(job, recording, Table::ALL, excerpt, progress, &mut take)? {
                    gaps.push(recording.rank());
                }
            }
            writers.into_iter().flatten().try_for_each(Writer::commit).map(|()| gaps)
        };
        let mut written = Written::default();
        let take = |gaps: io::Result<_>| gaps.map(|ranks| written.gaps.extend(ranks));
        parallel::try_each("writing tables", groups.len(), progress, write_group, take)?;
        Ok(written)
    }

    /// Gives each table that has no rows a file, from which readers get its columns.
    fn finish(&self, _: &Request, folder: &Path, _: &mut Written) -> io::Result<()> {
        for &table in Table::ALL {
            if folder.join(table.name()).read_dir()?.next().is_none() {
                start(folder, table, 0)?.commit()?;
            }
        }
        Ok(())
    }

    fn summary(&self, _: &Request, path: &Path, _: &Written) -> String {
        format!("tables: {} (for DuckDB, Polars, Dask or Spark)", path.join("TABLE").display())
    }
}
