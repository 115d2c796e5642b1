//! Gathering rows into batches.

use std::io;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, Int32Builder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use rexec_analysis::Process;

use crate::schema::Table;

const BATCH_ROWS: usize = 1 << 15;
const BATCH_TEXT_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Whole(i64),
    Real(f64),
    Text(&'a str),
}

macro_rules! conversions {
    ($($type:ty => $kind:ident($cast:ty),)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            #[inline(always)]
            fn from(value: $type) -> Self {
                Self::$kind(value as $cast)
            }
        }
    )*};
}

conversions! { u64 => Whole(i64), u32 => Whole(i64), i32 => Whole(i64), usize => Whole(i64), f64 => Real(f64), &'a str => Text(&str), }

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline(always)]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of cells, from values of any of those types.
macro_rules! cells {
    ($($value:expr),*) => { [$($crate::rows::Cell::from($value)),*] };
}
pub(crate) use cells;

enum Column {
    Narrow(Int32Builder),
    Wide(Int64Builder),
    Real(Float64Builder),
    Text(StringBuilder),
}

impl Column {
    fn new(kind: &DataType) -> Self {
        match kind {
            DataType::Int32 => Self::Narrow(Int32Builder::new()),
            DataType::Int64 => Self::Wide(Int64Builder::new()),
            DataType::Float64 => Self::Real(Float64Builder::new()),
            _ => Self::Text(StringBuilder::new()),
        }
    }

    /// Returns the bytes of text. A cell of the wrong kind is null, which the schema then refuses.
    #[inline(always)]
    fn add(&mut self, cell: Cell) -> usize {
        match (self, cell) {
            (Self::Narrow(column), Cell::Whole(value)) => column.append_value(value as i32),
            (Self::Wide(column), Cell::Whole(value)) => column.append_value(value),
            (Self::Real(column), Cell::Real(value)) => column.append_value(value),
            (Self::Text(column), Cell::Text(text)) => column.append_value(text),
            (Self::Narrow(column), _) => column.append_null(),
            (Self::Wide(column), _) => column.append_null(),
            (Self::Real(column), _) => column.append_null(),
            (Self::Text(column), _) => column.append_null(),
        }
        if let Cell::Text(text) = cell { text.len() } else { 0 }
    }

    fn take(&mut self) -> ArrayRef {
        match self {
            Self::Narrow(column) => Arc::new(column.finish()),
            Self::Wide(column) => Arc::new(column.finish()),
            Self::Real(column) => Arc::new(column.finish()),
            Self::Text(column) => Arc::new(column.finish()),
        }
    }
}

#[derive(Default)]
struct Batch {
    /// Empty if the table is not wanted.
    columns: Vec<Column>,
    rows: usize,
    text_bytes: usize,
}

pub struct Batcher<'a> {
    /// By table.
    batches: Vec<Batch>,
    take: &'a mut dyn FnMut(Table, RecordBatch) -> io::Result<()>,
    /// The first error. Nothing is wanted after it.
    result: io::Result<()>,
}

impl<'a> Batcher<'a> {
    pub fn new(
        wanted: &[Table],
        take: &'a mut dyn FnMut(Table, RecordBatch) -> io::Result<()>,
    ) -> Self {
        let mut batches: Vec<_> = Table::ALL.iter().map(|_| Batch::default()).collect();
        for &table in wanted {
            batches[table as usize].columns =
                table.schema().fields.iter().map(|it| Column::new(it.data_type())).collect();
        }
        Self { batches, take, result: Ok(()) }
    }

    #[inline]
    pub fn wants(&self, table: Table) -> bool {
        !self.batches[table as usize].columns.is_empty() && self.result.is_ok()
    }

    /// Adds a row, if the table is wanted. Its cells follow `rank` and `process`, in `groups`.
    #[inline(always)]
    pub fn add(&mut self, table: Table, process: &Process, groups: &[&[Cell]]) {
        if !self.wants(table) {
            return;
        }
        let (batch, owner) =
            (&mut self.batches[table as usize], [process.rank.into(), process.number.into()]);
        let mut columns = batch.columns.iter_mut();
        for group in std::iter::once(&owner[..]).chain(groups.iter().copied()) {
            for (cell, column) in group.iter().zip(&mut columns) {
                batch.text_bytes += column.add(*cell);
            }
        }
        batch.rows += 1;
        if batch.rows >= BATCH_ROWS || batch.text_bytes >= BATCH_TEXT_BYTES {
            self.flush(table);
        }
    }

    fn flush(&mut self, table: Table) {
        let batch = &mut self.batches[table as usize];
        if std::mem::take(&mut batch.rows) > 0 && self.result.is_ok() {
            batch.text_bytes = 0;
            let columns = batch.columns.iter_mut().map(Column::take).collect();
            let batch = RecordBatch::try_new(table.schema(), columns);
            self.result =
                batch.map_err(io::Error::other).and_then(|batch| (self.take)(table, batch));
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        Table::ALL.iter().for_each(|table| self.flush(*table));
        self.result
    }
}
