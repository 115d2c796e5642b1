//! A job's tables and report, for `rexec.load`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use arrow_array::RecordBatchIterator;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use rexec_analysis::recording::symbols::{self, Search};
use rexec_analysis::recording::{ALL_TIME, Ranks, find, tau};
use rexec_analysis::report::selection::Selection;
use rexec_analysis::report::{LIMITS, Report};
use rexec_analysis::trace::Excerpt;
use rexec_analysis::{Job, Progress, parallel};
use rexec_tables::{RecordBatch, Table};

fn refusal(error: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(format!("{error:#}"))
}

/// What `path` means now, which a later run or a change of folder must not alter.
fn run_folder(path: &Path) -> PathBuf {
    find::recording(Some(path), Path::new("")).unwrap_or_else(|| path.into())
}

fn open(path: &Path, ranks: Option<Ranks>) -> Result<Job> {
    let Some(run) = find::recording(Some(path), Path::new("")) else {
        let job = tau::open(path, Progress::NONE)?;
        let mut job = job.with_context(|| {
            format!("there is no recording at {}, and no profiles of TAU's either", path.display())
        })?;
        job.keep_ranks(&ranks.unwrap_or_else(Ranks::all));
        ensure!(!job.recordings.is_empty(), "{} has none of those ranks", job.name);
        return Ok(job);
    };
    let mut job = match ranks {
        Some(ranks) => Job::open_ranks(&run, &ranks, Progress::NONE, |_| {})?,
        None => Job::open(&run, Progress::NONE)?,
    };
    symbols::name_all(&mut job, &run, Search::default(), Progress::NONE);
    Ok(job)
}

#[pyclass(frozen, module = "rexec._native")]
pub struct Recording {
    job: Job,
    excerpt: Excerpt,
    path: PathBuf,
    selection: Selection,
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
        let job = python.detach(|| open(&path, ranks.clone())).map_err(refusal)?;
        let selection =
            Selection { ranks, from: start.map_err(refusal)?, to: end.map_err(refusal)? };
        let bounds = job.bounds(selection.from, selection.to);
        let bounds = bounds.context("start is past the end").map_err(refusal)?;
        if bounds.is_empty() {
            return Err(refusal("end must be later than start"));
        }
        Ok(Self {
            job,
            excerpt: Excerpt::between(bounds),
            path: std::fs::canonicalize(run_folder(&path))?,
            selection,
        })
    }

    fn name(&self) -> &str {
        &self.job.name
    }

    fn ranks(&self) -> Vec<u32> {
        self.job.processes().map(|(_, process)| process.rank).collect()
    }

    fn problems(&self) -> Vec<String> {
        let failure = self.job.failure().map(|it| format!("the run failed: {it}"));
        failure.into_iter().chain(self.job.warnings(&[], None)).collect()
    }

    /// As JSON.
    fn report(&self, python: Python) -> PyResult<String> {
        let bounds = &self.excerpt.bounds;
        let report = || {
            // Some ranks may wait for the others, which have not been read.
            if self.selection.ranks.is_some() {
                let (_, report) =
                    self.selection.report(open(&self.path, None)?, None, Progress::NONE)?;
                return Ok(serde_json::to_string(&report)?);
            }
            let limited =
                (*bounds != ALL_TIME).then(|| self.job.within(bounds.clone(), Progress::NONE));
            let report = Report::of(
                limited.transpose()?.as_ref().unwrap_or(&self.job),
                LIMITS,
                Progress::NONE,
            );
            anyhow::Ok(serde_json::to_string(&report)?)
        };
        python.detach(report).map_err(refusal)
    }

    /// With the ranks whose timelines have gaps.
    fn rows(&self, python: Python, name: &str) -> PyResult<(Rows, Vec<u32>)> {
        let names = || Table::NAMES.join(", ");
        let table =
            Table::ALL.iter().copied().find(|table| table.name().eq_ignore_ascii_case(name.trim()));
        let table = table
            .ok_or_else(|| refusal(format!("there is no table '{name}'; there are {}", names())))?;
        let (job, mut all, mut gaps) = (&self.job, Vec::new(), Vec::new());
        let read = |place: usize, progress: Progress| {
            let (recording, mut batches) = (&job.recordings[place], Vec::new());
            let mut take = |_, batch| {
                batches.push(batch);
                Ok(())
            };
            let has_gaps =
                rexec_tables::read(job, recording, &[table], &self.excerpt, progress, &mut take)?;
            std::io::Result::Ok((batches, has_gaps.then(|| recording.rank())))
        };
        let take = |read: std::io::Result<(Vec<_>, _)>| {
            let (batches, rank) = read?;
            all.extend(batches);
            gaps.extend(rank);
            std::io::Result::Ok(())
        };
        python.detach(|| {
            parallel::try_each("reading", job.recordings.len(), Progress::NONE, read, take)
        })?;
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
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(python, stream, c"arrow_array_stream")
    }
}
