//! Prints each recorded function with the module and the file offset that its calls return to.
//!
//!     call_sites rexec.data/latest

use anyhow::{Context, Result};
use rexec_analysis::{Job, Progress};

fn main() -> Result<()> {
    let run = std::env::args_os().nth(1).context("usage: call_sites RUN")?;
    for recording in Job::open(run.as_ref(), Progress::NONE)?.recordings {
        for site in &recording.sites {
            let module = recording.places(site.code).swap_remove(0).module;
            println!("{}\t{module}\t{}", site.function, site.code.offset);
        }
    }
    Ok(())
}
