//! Prints the longest that a collector has kept a rank from the core that they share.
//!
//!     longest_hold rexec.data/latest

use std::path::PathBuf;

use anyhow::{Context, Result};
use rexec_analysis::{Arrival, Job, MessageId, Observer, replay};
use rexec_record::stored::schema::Outcome;
use rexec_record::stored::timeline::Event;

/// Its end and its length, in ticks.
#[derive(Default)]
struct Longest(u64, u64);

impl Observer for Longest {
    fn aside(&mut self, _: usize, time: u64, event: Event) {
        if let Event::Stall { ticks } = event
            && ticks > self.1
        {
            *self = Self(time, ticks);
        }
    }

    fn begin(&mut self, _: usize, _: u64, _: u32, _: &[MessageId]) {}
    fn end(&mut self, _: usize, _: u64, _: u32, _: Outcome, _: &[Event]) {}
    fn arrival(&mut self, _: Arrival, _: Option<MessageId>) {}
    fn lost(&mut self, _: usize, _: u64, _: u64) {}
    fn gap(&mut self, _: u64, _: u64) {}
    fn block_done(&mut self) {}
}

fn main() -> Result<()> {
    let run = PathBuf::from(std::env::args_os().nth(1).context("usage: longest_hold RUN")?);
    let mut longest_ns = 0;
    for part in Job::open(&run, &|| {})?.parts {
        let mut longest = Longest::default();
        replay(&part, &mut longest)?;
        let Longest(end, ticks) = longest;
        let wall_ns = |tick| part.own_timebase().wall_ns(tick);
        longest_ns = longest_ns.max(wall_ns(end) - wall_ns(end.saturating_sub(ticks)));
    }
    println!("{} µs", longest_ns / 1000);
    Ok(())
}
