//! Prints each recorded function with the module and the file offset that its calls return to.
//!
//!     call_sites rexec.data/latest

use anyhow::{Context, Result};
use rexec_analysis::Job;

fn main() -> Result<()> {
    let run = std::env::args_os().nth(1).context("usage: call_sites RUN")?;
    for part in Job::open(run.as_ref(), &|| {})?.parts {
        for site in &part.checkpoint.sites {
            let module = part.places(site.code).swap_remove(0).module;
            println!("{}\t{module}\t{}", site.function, site.code.offset);
        }
    }
    Ok(())
}
