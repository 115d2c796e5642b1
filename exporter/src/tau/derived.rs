//! The end of `tauprofile.xml`: each timer's and event's statistics over all threads.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::Number;

/// Of one number of a row, over the threads that have the row.
#[derive(Clone, Copy, Default)]
struct Column {
    threads: f64,
    total: f64,
    mean: f64,
    /// From the mean. A plain sum of squares would lose small differences between long times.
    squared_distances: f64,
    min: f64,
    max: f64,
}

impl Column {
    fn add(&mut self, value: f64) {
        if self.threads == 0.0 {
            (self.min, self.max) = (value, value);
        }
        let distance = value - self.mean;
        self.threads += 1.0;
        self.total += value;
        self.mean += distance / self.threads;
        self.squared_distances += distance * (value - self.mean);
        (self.min, self.max) = (self.min.min(value), self.max.max(value));
    }

    /// Over so many threads, of which those without the row count as 0.
    fn deviation(self, threads: f64) -> f64 {
        let of_absent = self.mean * self.total * (threads - self.threads) / threads;
        ((self.squared_distances + of_absent) / threads).sqrt()
    }
}

/// It is also given the number of all threads.
type Statistic = fn(Column, f64) -> f64;

/// Each with its id and its element.
const STATISTICS: [(&str, &str, Statistic); 7] = [
    ("total", "derivedprofile", |it, _| it.total),
    ("mean_all", "derivedprofile", |it, all| it.total / all),
    ("mean_no_null", "derivedprofile", |it, _| it.total / it.threads),
    ("stddev_all", "derivedprofile", Column::deviation),
    ("stddev_no_null", "derivedprofile", |it, _| it.deviation(it.threads)),
    ("min_no_null", "min_no_null_derivedprofile", |it, _| it.min),
    ("max_no_null", "max_no_null_derivedprofile", |it, _| it.max),
];

/// One thread's rows, each as its id and its numbers.
#[derive(Default)]
pub struct Rows {
    pub timers: Vec<(usize, Vec<f64>)>,
    pub events: Vec<(usize, Vec<f64>)>,
}

type Table = BTreeMap<usize, Vec<Column>>;

#[derive(Default)]
pub struct Derived {
    threads: f64,
    timers: Table,
    events: Table,
}

impl Derived {
    pub fn add(&mut self, thread: Rows) {
        self.threads += 1.0;
        for (table, rows) in [(&mut self.timers, thread.timers), (&mut self.events, thread.events)]
        {
            for (id, numbers) in rows {
                let columns =
                    table.entry(id).or_insert_with(|| vec![Column::default(); numbers.len()]);
                columns.iter_mut().zip(numbers).for_each(|(column, number)| column.add(number));
            }
        }
    }

    pub fn write(&self, metric_ids: &str, out: &mut dyn Write) -> io::Result<()> {
        for (id, element, statistic) in STATISTICS {
            writeln!(out, "<profile_xml>\n<derivedentity id=\"{id}\">\n</derivedentity>")?;
            writeln!(out, "<{element} derivedentity=\"{id}\">")?;
            writeln!(out, "<derivedinterval_data metrics=\"{metric_ids}\">")?;
            self.write_table(&self.timers, statistic, out)?;
            writeln!(out, "</derivedinterval_data>")?;
            // A sum of minima or of means says nothing.
            if id != "total" {
                writeln!(out, "<derivedatomic_data>")?;
                self.write_table(&self.events, statistic, out)?;
                writeln!(out, "</derivedatomic_data>")?;
            }
            writeln!(out, "</{element}>\n</profile_xml>")?;
        }
        Ok(())
    }

    fn write_table(
        &self,
        table: &Table,
        statistic: Statistic,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        for (id, columns) in table {
            write!(out, "{id}")?;
            for column in columns {
                write!(out, " {}", Number(statistic(*column, self.threads)))?;
            }
            writeln!(out)?;
        }
        Ok(())
    }
}
