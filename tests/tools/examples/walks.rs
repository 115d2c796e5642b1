//! Prints the order of each thread's waits on an array of semaphores, in a line for each stretch:
//! `THREAD ADDRESS COUNT`. A wait that names no semaphore has the address 0, and a gap is `gap`.
//!
//!     walks rexec.data/latest

use anyhow::{Context, Result};
use rexec_analysis::trace::{Event, EventKind, Excerpt, Window};
use rexec_analysis::{Job, Progress};

const SEMAPHORE_BYTES: u64 = 32;

struct Walks {
    /// Each thread's latest stretch.
    stretches: Vec<(u64, u64)>,
    /// The calls that end by then are only the long ones of a gap.
    gap_end: u64,
}

impl Walks {
    fn print(&mut self, thread: usize) {
        if let (address, count @ 1..) = std::mem::take(&mut self.stretches[thread]) {
            println!("{thread} {address} {count}");
        }
    }

    fn print_all(&mut self) {
        (0..self.stretches.len()).for_each(|thread| self.print(thread));
    }

    fn wait(&mut self, thread: usize, details: &[EventKind]) {
        let address = if let [EventKind::Object { address }] = details { *address } else { 0 };
        let (first, count) = self.stretches[thread];
        if address != first + count * SEMAPHORE_BYTES {
            self.print(thread);
            self.stretches[thread].0 = address;
        }
        self.stretches[thread].1 += 1;
    }

    fn gap(&mut self, end: u64) {
        self.gap_end = end;
        self.print_all();
        println!("gap");
    }
}

fn main() -> Result<()> {
    let run = std::env::args_os().nth(1).context("usage: walks RUN")?;
    let excerpt = Excerpt::default();
    for recording in &Job::open(run.as_ref(), Progress::NONE)?.recordings {
        let mut walks = Walks { stretches: vec![(0, 0); recording.threads().count()], gap_end: 0 };
        let mut window = Window::new(recording, &excerpt, Progress::NONE)?;
        while let Some((&Event { time, thread, ref kind }, details)) = window.next_with_details() {
            match *kind {
                EventKind::Leave { site, .. }
                    if recording.site(site).function == "sem_wait" && time > walks.gap_end =>
                {
                    walks.wait(thread, details)
                }
                EventKind::Gap { until, .. } if thread == 0 => walks.gap(until),
                EventKind::Lost { .. } => walks.gap(time),
                _ => {}
            }
        }
        walks.print_all();
    }
    Ok(())
}
