//! Putting Parquet tables in place of earlier ones, and of nothing else.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Result, ensure};
use rexec_exporter::parquet::{self, Table};

use crate::messages::summary::{cannot_write, shown};
use crate::results::files;
use crate::results::outputs::writable;

pub fn prepare(folder: &Path) -> Result<PathBuf> {
    for path in
        Table::ALL.iter().map(|table| folder.join(table.name())).filter(|path| path.exists())
    {
        let is_rexecs =
            |entry: fs::DirEntry| entry.file_name().to_str().is_some_and(parquet::is_file_name);
        let is_free = path.read_dir().is_ok_and(|entries| entries.flatten().all(is_rexecs));
        ensure!(
            is_free,
            "{}: {} has something that rexec did not write",
            cannot_write(folder),
            shown(&path)
        );
    }
    writable(folder)
}

/// Each table comes whole, and none before all earlier ones are gone.
pub fn publish(draft: &Path, folder: &Path) -> io::Result<()> {
    parquet::complete(draft)?;
    let (earlier, names) =
        (files::draft_folder(folder)?, Table::ALL.iter().map(|table| table.name()));
    for name in names.clone().filter(|name| folder.join(name).exists()) {
        fs::rename(folder.join(name), earlier.path().join(name))?;
    }
    { names }.try_for_each(|name| fs::rename(draft.join(name), folder.join(name)))
}

pub fn line(folder: &Path) -> String {
    format!("tables: {} (for DuckDB, Polars, Dask or Spark)", shown(&folder.join("TABLE")))
}
