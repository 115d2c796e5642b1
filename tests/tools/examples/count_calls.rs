//! Reads a whole timeline as any export does, and prints how many calls it has.
//!
//!     count_calls rexec.data/latest

use std::hint::black_box;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rexec_analysis::trace::{EventKind, Trace};
use rexec_analysis::{Job, Progress, parallel};

fn main() -> Result<()> {
    let run = PathBuf::from(std::env::args_os().nth(1).context("usage: count_calls RUN")?);
    let (job, mut calls) = (Job::open(&run, Progress::NONE)?, 0);
    let read = |place: usize, progress: Progress| {
        let trace = Trace::whole(&job.recordings[place], progress)?;
        let calls = trace.filter(|event| matches!(black_box(event).kind, EventKind::Enter { .. }));
        std::io::Result::Ok(calls.count())
    };
    parallel::try_each("reading", job.recordings.len(), Progress::NONE, read, |count| {
        count.map(|it| calls += it)
    })?;
    println!("{calls} calls");
    Ok(())
}
