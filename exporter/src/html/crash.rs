//! The stack of the process that crashed first.

use maud::{Markup, html};
use rexec_analysis::Job;
use rexec_analysis::humanize::file_name;

use super::widgets::shortened;

const MAX_FRAMES: usize = 24;

pub fn section(job: &Job) -> Option<Markup> {
    let crashed = job.processes().filter(|(_, process)| process.crash.is_some());
    let (recording, process) =
        crashed.min_by_key(|(recording, it)| recording.timebase.wall_ns(it.ended))?;
    let stack = recording.crash_stack(process);
    let program = file_name(process.metadata("Executable").unwrap_or("A process"));
    Some(html! {
        p {
            code { (shortened(program)) } " " (process.ending())
            @if job.size() > 1 { " on rank " (process.rank) } "."
            @if !stack.is_empty() { " Its stack, innermost first:" }
        }
        ol.stack {
            @for place in stack.iter().take(MAX_FRAMES) {
                li { code { (shortened(&place.to_string())) } " " (file_name(&place.module)) }
            }
        }
        @if stack.len() > MAX_FRAMES {
            p.hint { "Another " (stack.len() - MAX_FRAMES) " frames are left out." }
        }
    })
}
