//! A job's tables and report, for `rexec.load`.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatchIterator;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rexec_analysis::report::Report;
use rexec_analysis::symbols::{self, Search};
use rexec_analysis::{Excerpt, Job, Ranks, degradations, find, parallel, tau};
use rexec_tables::{RecordBatch, Table};

fn refusal(error: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("{error:#}"))
}

fn open(path: &Path, ranks: Option<Ranks>) -> Result<Job> {
    let Some(run) = find::recording(Some(path), Path::new("")) else {
        let job = tau::open(path)?;
        let mut job = job.with_context(|| {
            format!("there is no recording at {}, and no profiles of TAU's either", path.display())
        })?;
        ranks.inspect(|ranks| job.keep_ranks(ranks));
        ensure!(!job.parts.is_empty(), "{} has none of those ranks", job.name);
        return Ok(job);
    };
    let mut job = ranks
        .map_or_else(|| Job::open(&run, &|| {}), |ranks| Job::open_ranks(&run, &ranks, |_| {}))?;
    symbols::name_all(
        &mut job,
        &run,
        &Search { debug_folders: &[], open_files: &[], progress: &|| {} },
    );
    Ok(job)
}

#[pyclass(frozen, module = "rexec._native")]
pub struct Recording {
    job: Job,
    bounds: Range<u64>,
}

#[pymethods]
impl Recording {
    #[new]
    fn new(
        python: Python,
        path: PathBuf,
        ranks: Option<Vec<u32>>,
        start: Option<f64>,
        end: Option<f64>,
    ) -> PyResult<Self> {
        let ranks =
            ranks.map(|ranks| Ranks::new(ranks.into_iter().map(|rank| rank..=rank).collect()));
        let [start, end] =
            [start, end].map(|seconds| seconds.map(Duration::try_from_secs_f64).transpose());
        let job = python.detach(|| open(&path, ranks)).map_err(refusal)?;
        let bounds = job
            .bounds(start.map_err(refusal)?, end.map_err(refusal)?)
            .context("start is past the end");
        let bounds = Some(bounds.map_err(refusal)?).filter(|bounds| !bounds.is_empty());
        Ok(Self { job, bounds: bounds.ok_or_else(|| refusal("end must be later than start"))? })
    }

    fn name(&self) -> &str {
        &self.job.name
    }

    fn ranks(&self) -> Vec<u32> {
        self.job.processes().map(|(_, process)| process.rank).collect()
    }

    fn problems(&self) -> Vec<String> {
        let failure = self.job.failure().map(|it| format!("the run failed: {it}"));
        failure.into_iter().chain(degradations(&self.job, &[], None)).collect()
    }

    /// As JSON.
    fn report(&self, python: Python) -> PyResult<String> {
        let report = || match self.bounds == Excerpt::ALL_TIME {
            true => anyhow::Ok(Report::of(&self.job)),
            false => Ok(Report::of(&self.job.within(self.bounds.clone())?)),
        };
        python.detach(|| anyhow::Ok(serde_json::to_string(&report()?)?)).map_err(refusal)
    }

    /// With the ranks whose timelines have gaps.
    fn rows(&self, python: Python, name: &str) -> PyResult<(Rows, Vec<u32>)> {
        let names = || Vec::from_iter(Table::ALL.iter().map(|table| table.name())).join(", ");
        let table =
            Table::ALL.iter().copied().find(|table| table.name().eq_ignore_ascii_case(name.trim()));
        let table = table
            .ok_or_else(|| refusal(format!("there is no table '{name}'; there are {}", names())))?;
        let (job, mut all, mut gaps) = (&self.job, Vec::new(), Vec::new());
        let read = |place: usize, progress: &dyn Fn()| {
            let (part, mut batches) = (&job.parts[place], Vec::new());
            let mut take = |_, batch| {
                batches.push(batch);
                Ok(())
            };
            let has_gaps =
                rexec_tables::read(job, part, &[table], self.bounds.clone(), progress, &mut take)?;
            std::io::Result::Ok((batches, has_gaps.then(|| part.rank())))
        };
        let take = |read: std::io::Result<(Vec<_>, _)>| {
            read.map(|(batches, rank)| (all.extend(batches), gaps.extend(rank)).1)
        };
        python.detach(|| parallel::try_each("reading", job.parts.len(), &|| {}, read, take))?;
        Ok((Rows { table, batches: all }, gaps))
    }
}

/// Any library that takes Arrow's C interface shares its memory.
#[pyclass(frozen, module = "rexec._native")]
pub struct Rows {
    table: Table,
    batches: Vec<RecordBatch>,
}

#[pymethods]
impl Rows {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        python: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface leaves any cast to the one who asks.
        drop(requested_schema);
        let reader =
            RecordBatchIterator::new(self.batches.clone().into_iter().map(Ok), self.table.schema());
        PyCapsule::new_with_value(
            python,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}
