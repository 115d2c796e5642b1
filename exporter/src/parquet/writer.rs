//! Writing one table's batches as a Parquet file.
//!
//! `parquet`'s own Arrow writer would add a minute to a build, and the tables have only four flat types.

use std::fs::File;
use std::io;
use std::path::Path;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_schema::{DataType, FieldRef};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::{ColumnWriter, ColumnWriterImpl};
use parquet::data_type::{self, ByteArray};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rexec_analysis::durable;
use rexec_tables::{RecordBatch, Table};

/// A row group is held in memory until it is so large.
const GROUP_BYTES: usize = 32 << 20;

pub struct Writer {
    file: SerializedFileWriter<File>,
    group: Vec<RecordBatch>,
    group_bytes: usize,
}

/// Unwraps an I/O error, so that a full disk is reported as such.
fn plain(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => other.into(),
    }
}

/// In Parquet's schema language.
fn declaration(field: &FieldRef) -> String {
    let (repetition, name) =
        (if field.is_nullable() { "optional" } else { "required" }, field.name());
    match field.data_type() {
        DataType::Int32 => format!("{repetition} int32 {name};"),
        DataType::Int64 => format!("{repetition} int64 {name};"),
        DataType::Float64 => format!("{repetition} double {name};"),
        _ => format!("{repetition} binary {name} (STRING);"),
    }
}

/// Parquet takes the values that are not null, and a level for each row that says which those are.
fn write_values<T: data_type::DataType>(
    column: &mut ColumnWriterImpl<T>,
    array: &dyn Array,
    value_at: impl Fn(usize) -> T::T,
) -> Result<usize> {
    let (nulls, rows) = (array.nulls(), 0..array.len());
    let is_valid = |row: &usize| nulls.is_none_or(|nulls| nulls.is_valid(*row));
    let is_optional = column.get_descriptor().max_def_level() > 0;
    let levels = is_optional.then(|| Vec::from_iter(rows.clone().map(|row| is_valid(&row).into())));
    column.write_batch(
        &Vec::from_iter(rows.filter(is_valid).map(value_at)),
        levels.as_deref(),
        None,
    )
}

fn write_array(column: &mut ColumnWriter, array: &dyn Array) -> Result<usize> {
    match column {
        ColumnWriter::Int32ColumnWriter(column) => {
            let values = array.as_primitive::<Int32Type>().values();
            write_values(column, array, |row| values[row])
        }
        ColumnWriter::Int64ColumnWriter(column) => {
            let values = array.as_primitive::<Int64Type>().values();
            write_values(column, array, |row| values[row])
        }
        ColumnWriter::DoubleColumnWriter(column) => {
            let values = array.as_primitive::<Float64Type>().values();
            write_values(column, array, |row| values[row])
        }
        ColumnWriter::ByteArrayColumnWriter(column) => {
            let texts = array.as_string::<i32>();
            let (all, starts) =
                (ByteArray::from(texts.value_data().to_vec()), texts.value_offsets());
            write_values(column, array, |row| {
                all.slice(starts[row] as usize, (starts[row + 1] - starts[row]) as usize)
            })
        }
        _ => unreachable!("no column is declared with another type"),
    }
}

impl Writer {
    pub fn create(path: &Path, table: Table) -> io::Result<Self> {
        let mut properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
        for name in ["start_ns", "time_ns", "duration_ns", "id"] {
            let encoding =
                if name == "id" { Encoding::PLAIN } else { Encoding::DELTA_BINARY_PACKED };
            properties = properties.set_column_dictionary_enabled(name.into(), false);
            properties = properties.set_column_encoding(name.into(), encoding);
        }
        let columns = String::from_iter(table.schema().fields.iter().map(declaration));
        let schema = parse_message_type(&format!("message rexec {{ {columns} }}"))?;
        let file = SerializedFileWriter::new(
            File::create(path)?,
            schema.into(),
            properties.build().into(),
        );
        Ok(Self { file: file.map_err(plain)?, group: Vec::new(), group_bytes: 0 })
    }

    pub fn add(&mut self, batch: RecordBatch) -> io::Result<()> {
        self.group_bytes += batch.get_array_memory_size();
        self.group.push(batch);
        if self.group_bytes < GROUP_BYTES { Ok(()) } else { self.write_group().map_err(plain) }
    }

    fn write_group(&mut self) -> Result<()> {
        let Some(first) = self.group.first() else { return Ok(()) };
        let mut group = self.file.next_row_group()?;
        for index in 0..first.num_columns() {
            let mut column = group.next_column()?.expect("a batch has its table's columns");
            for batch in &self.group {
                write_array(column.untyped(), batch.column(index))?;
            }
            column.close()?;
        }
        (self.group, self.group_bytes) = (Vec::new(), 0);
        group.close().map(drop)
    }

    pub fn commit(mut self) -> io::Result<()> {
        self.write_group().map_err(plain)?;
        durable::commit(self.file.into_inner().map_err(plain)?)
    }
}
