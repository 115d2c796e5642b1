//! Reads a whole timeline as any export does, and prints how many calls it has.
//!
//!     count_calls rexec.data/latest

use std::hint::black_box;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rexec_analysis::{Arrival, Job, MessageId, Observer, parallel, replay};
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

struct Count(u64);

impl Observer for Count {
    fn begin(&mut self, _: usize, _: u64, _: u32, sends: &[MessageId]) {
        black_box(sends);
        self.0 += 1;
    }

    fn end(&mut self, _: usize, time: u64, site: u32, _: Outcome, details: &[Event]) {
        black_box((time, site, details));
    }

    fn arrival(&mut self, arrival: Arrival, id: Option<MessageId>) {
        black_box((arrival.bytes, id));
    }

    fn lost(&mut self, _: usize, _: u64, _: u64) {}
    fn gap(&mut self, _: u64, _: u64) {}
    fn block_done(&mut self) {}
}

fn main() -> Result<()> {
    let run = PathBuf::from(std::env::args_os().nth(1).context("usage: count_calls RUN")?);
    let (job, mut calls) = (Job::open(&run, &|| {})?, 0);
    let read = |place: usize, _: &dyn Fn()| {
        let mut count = Count(0);
        replay(&job.parts[place], &mut count).map(|()| count.0)
    };
    parallel::try_each("reading", job.parts.len(), &|| {}, read, |count| {
        count.map(|it| calls += it)
    })?;
    println!("{calls} calls");
    Ok(())
}
