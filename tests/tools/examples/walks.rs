//! Prints the order of each thread's waits on an array of semaphores, in a line for each stretch:
//! `THREAD ADDRESS COUNT`. A wait that names no semaphore has the address 0, and a gap is `gap`.
//!
//!     walks rexec.data/latest

use anyhow::{Context, Result};
use rexec_analysis::{Arrival, Job, MessageId, Observer, RankRecording, replay};
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

const SEMAPHORE_BYTES: u64 = 32;

struct Walks<'a> {
    part: &'a RankRecording,
    /// Each thread's latest stretch.
    stretches: Vec<(u64, u64)>,
    /// The calls that end by then are only the long ones of a gap.
    gap_end: u64,
}

impl Walks<'_> {
    fn print(&mut self, thread: usize) {
        if let (address, count @ 1..) = std::mem::take(&mut self.stretches[thread]) {
            println!("{thread} {address} {count}");
        }
    }

    fn print_all(&mut self) {
        (0..self.stretches.len()).for_each(|thread| self.print(thread));
    }
}

impl Observer for Walks<'_> {
    fn end(&mut self, thread: usize, time: u64, site: u32, _: Outcome, details: &[Event]) {
        if self.part.checkpoint.sites[site as usize].function == "sem_wait" && time > self.gap_end {
            let address = if let [Event::Object { address }] = details { *address } else { 0 };
            let (first, count) = self.stretches[thread];
            if address != first + count * SEMAPHORE_BYTES {
                self.print(thread);
                self.stretches[thread].0 = address;
            }
            self.stretches[thread].1 += 1;
        }
    }

    fn gap(&mut self, _: u64, to: u64) {
        self.gap_end = to;
        self.print_all();
        println!("gap");
    }

    fn lost(&mut self, _: usize, time: u64, _: u64) {
        self.gap(time, time);
    }

    fn begin(&mut self, _: usize, _: u64, _: u32, _: &[MessageId]) {}
    fn arrival(&mut self, _: Arrival, _: Option<MessageId>) {}
    fn block_done(&mut self) {}
}

fn main() -> Result<()> {
    let run = std::env::args_os().nth(1).context("usage: walks RUN")?;
    for part in &Job::open(run.as_ref(), &|| {})?.parts {
        let mut walks = Walks { part, stretches: vec![(0, 0); part.threads().count()], gap_end: 0 };
        replay(part, &mut walks)?;
        walks.print_all();
    }
    Ok(())
}
