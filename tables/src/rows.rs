//! Gathering rows into batches.

use std::io;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, Int32Builder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::DataType;
use rexec_analysis::Process;

use crate::Table;

const BATCH_ROWS: usize = 1 << 15;
const BATCH_TEXT_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    Whole(i64),
    Real(f64),
    Text(&'a str),
}

macro_rules! cells {
    ($($type:ty => $kind:ident($cast:ty),)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            #[inline(always)]
            fn from(value: $type) -> Self {
                Self::$kind(value as $cast)
            }
        }
    )*};
}

cells! { u64 => Whole(i64), u32 => Whole(i64), i32 => Whole(i64), usize => Whole(i64), f64 => Real(f64), &'a str => Text(&str), }

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline(always)]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Adds a row to a table, if that is wanted. The cells follow `rank` and `process`.
macro_rules! row {
    ($sheets:expr, $table:ident, $process:expr, $($cell:expr),* $(,)?) => {
        if $sheets.wants($crate::Table::$table) {
            $sheets.add($crate::Table::$table, $process, &[$($cell.into()),*])
        }
    };
}
pub(crate) use row;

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
    #[inline]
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
struct Sheet {
    /// Empty if the table is not wanted.
    columns: Vec<Column>,
    rows: usize,
    text_bytes: usize,
}

pub struct Sheets<'a> {
    /// By table.
    sheets: Vec<Sheet>,
    take: &'a mut dyn FnMut(Table, RecordBatch) -> io::Result<()>,
    /// The first error. Nothing is wanted after it.
    result: io::Result<()>,
}

impl<'a> Sheets<'a> {
    pub fn new(
        wanted: &[Table],
        take: &'a mut dyn FnMut(Table, RecordBatch) -> io::Result<()>,
    ) -> Self {
        let mut sheets: Vec<_> = Table::ALL.iter().map(|_| Sheet::default()).collect();
        for &table in wanted {
            sheets[table as usize].columns =
                table.schema().fields.iter().map(|it| Column::new(it.data_type())).collect();
        }
        Self { sheets, take, result: Ok(()) }
    }

    #[inline]
    pub fn wants(&self, table: Table) -> bool {
        !self.sheets[table as usize].columns.is_empty() && self.result.is_ok()
    }

    pub fn add(&mut self, table: Table, process: &Process, cells: &[Cell]) {
        let (sheet, owner) =
            (&mut self.sheets[table as usize], [process.rank.into(), process.number.into()]);
        for (column, cell) in sheet.columns.iter_mut().zip(owner.iter().chain(cells)) {
            sheet.text_bytes += column.add(*cell);
        }
        sheet.rows += 1;
        if sheet.rows >= BATCH_ROWS || sheet.text_bytes >= BATCH_TEXT_BYTES {
            self.flush(table);
        }
    }

    fn flush(&mut self, table: Table) {
        let sheet = &mut self.sheets[table as usize];
        if std::mem::take(&mut sheet.rows) > 0 && self.result.is_ok() {
            sheet.text_bytes = 0;
            let batch = RecordBatch::try_new(
                table.schema(),
                sheet.columns.iter_mut().map(Column::take).collect(),
            );
            self.result =
                batch.map_err(io::Error::other).and_then(|batch| (self.take)(table, batch));
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        Table::ALL.iter().for_each(|table| self.flush(*table));
        self.result
    }
}
