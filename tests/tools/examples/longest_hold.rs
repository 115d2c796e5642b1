//! Prints the longest that a collector has kept a rank from the core that they share.
//!
//!     longest_hold rexec.data/latest

use std::path::PathBuf;

use anyhow::{Context, Result};
use rexec_analysis::trace::{EventKind, Trace};
use rexec_analysis::{Job, Progress};

fn main() -> Result<()> {
    let run = PathBuf::from(std::env::args_os().nth(1).context("usage: longest_hold RUN")?);
    let mut longest_ns = 0;
    for recording in Job::open(&run, Progress::NONE)?.recordings {
        for event in Trace::whole(&recording, Progress::NONE)? {
            if let EventKind::Stall { ns } = event.kind {
                longest_ns = longest_ns.max(ns);
            }
        }
    }
    println!("{} µs", longest_ns / 1000);
    Ok(())
}
