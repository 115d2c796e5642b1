//! `rexec diff`: what got slower or faster between two runs.

use std::path::PathBuf;

use anyhow::Result;
use rexec_analysis::report::diff::Diff;
use rexec_exporter::text;

use crate::commands::reading;
use crate::settings::Settings;
use crate::terminal::{self, Refusal, print, print_json};

/// Lets a script tell a slower run from one that cannot be read.
const GATE_STATUS: i32 = 3;

pub fn diff(
    settings: &Settings,
    [before, after]: &[PathBuf; 2],
    is_json: bool,
    limit_percent: Option<f64>,
) -> Result<()> {
    let open = |run: &PathBuf| reading::open_either(settings, Some(run));
    let diff = Diff::of(&open(before)?, &open(after)?);
    let layout = terminal::layout();
    if is_json { print_json(&diff) } else { print(&text::diff(&diff, layout)) }?;
    let message = match (limit_percent, diff.change_percent) {
        (Some(_), _) if !diff.after.is_complete => "the second run did not run to its end".into(),
        (Some(_), _) if !diff.before.is_complete => "the first run did not run to its end".into(),
        (Some(limit), change) if change > limit => {
            format!("the second run takes {change:.1}% more time, and the limit is {limit}%")
        }
        _ => return Ok(()),
    };
    Err(Refusal { status: GATE_STATUS, message }.into())
}
