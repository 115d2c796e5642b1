//! `--dry-run`: what would be instrumented, and what skipped.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result};
use rexec_analysis::humanize::{counted, printable};
use rexec_collector::Patcher;
use rexec_patcher::{Module, Verdict};

use crate::launch::instrument::Instrumenter;
use crate::messages::user_code;
use crate::terminal::{print, warn};

pub fn list(instrumenter: &Instrumenter, program: &Path) -> Result<()> {
    let modules = rexec_patcher::modules_of(program);
    let modules =
        modules.with_context(|| format!("cannot list the functions of {}", program.display()))?;
    let mut text = String::new();
    for (index, path) in modules.iter().enumerate() {
        let outcome =
            instrumenter.examine(&Module { source: path, path, is_executable: index == 0 });
        if !outcome.functions.is_empty() {
            writeln!(text, "{}:", printable(&path.to_string_lossy()))?;
        }
        for (name, verdict) in outcome.functions {
            let (how, why) = match verdict {
                Verdict::Patched => ("patched", String::new()),
                Verdict::Padded => ("padded", String::new()),
                Verdict::Hooked => ("hooked", String::new()),
                Verdict::Skipped(reason) => ("skipped", format!(": {reason}")),
            };
            writeln!(text, "  {how:7}  {}{why}", printable(&name))?;
        }
    }
    let totals = instrumenter.outcome();
    writeln!(
        text,
        "{} to instrument, and {} to skip",
        counted(totals.count, "function"),
        totals.skipped_count
    )?;
    print(&text)?;
    user_code::about_patterns(&[&totals]).into_iter().for_each(warn);
    Ok(())
}
