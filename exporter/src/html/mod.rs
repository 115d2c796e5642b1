//! A report as one page that needs nothing else.
//!
//! Text and tables are written here, so they show where scripts do not run. Each chart is a
//! `figure` that holds its data, for the script of the same name in `assets/` to draw.

mod activity;
mod crash;
mod files;
mod findings;
mod flames;
mod gpu;
mod libraries;
mod memory;
mod overview;
mod ranks;
mod source;
mod steps;
mod tables;
mod traffic;
mod user_code;
mod whatif;
mod widgets;

use std::io::{self, Write};

use maud::{DOCTYPE, Markup, PreEscaped, html};
use rexec_analysis::report::Report;
use rexec_analysis::{Job, Progress};

/// Nothing can be fetched or sent. The one image is the empty icon.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; \
    img-src data:; base-uri 'none'; form-action 'none'";

const STYLE: &str = include_str!("assets/page.css");
const SCRIPT: &str = concat!(
    include_str!("assets/common.js"),
    include_str!("assets/activity.js"),
    include_str!("assets/ranks.js"),
    include_str!("assets/steps.js"),
    include_str!("assets/traffic.js"),
    include_str!("assets/flames.js"),
    include_str!("assets/memory.js"),
    include_str!("assets/whatif.js"),
    include_str!("assets/page.js"),
);

/// For a page that a server sends: a button that fetches the trace, and hands it to Perfetto.
#[derive(Clone, Copy)]
pub struct TraceButton<'a> {
    /// The address of Perfetto's UI. It may be relative to the page, like the next.
    pub ui: &'a str,
    /// The address of the trace.
    pub file: &'a str,
}

/// Writes the page. It reads the job's timelines for the charts over time.
pub fn write(
    job: &Job,
    report: &Report,
    out: &mut dyn Write,
    progress: Progress,
) -> io::Result<()> {
    write_with_button(job, report, None, out, progress)
}

/// With a button, the page may fetch from its own server, and from nowhere else.
pub fn write_with_button(
    job: &Job,
    report: &Report,
    button: Option<TraceButton>,
    out: &mut dyn Write,
    progress: Progress,
) -> io::Result<()> {
    let source = report.code.source.as_ref().map(|it| source::section(it, report.rank_count > 1));
    let sections = [
        ("crash", "Crash", crash::section(job)),
        ("activity", "Over time", Some(activity::section(job, progress))),
        ("findings", "Findings", Some(findings::section(report))),
        ("steps", "Steps", steps::section(report)),
        ("whatif", "What if", whatif::section(job, progress)),
        ("ranks", "Time per rank", ranks::section(report)),
        ("critical-path", "Critical path", tables::critical_path(report)),
        (
            "code",
            "Code",
            Some(
                html! { (flames::section(job, report)) (tables::inclusive(report)) (tables::hot_code(report)) },
            ),
        ),
        ("source", "Source", source),
        ("timers", "Timers", user_code::section(report)),
        ("openmp", "OpenMP", user_code::openmp(report)),
        ("gpu", "GPU", gpu::section(report)),
        ("communication", "Communication", communication(job, report)),
        ("files", "Files", files::section(report)),
        ("memory", "Memory", Some(memory::section(job, report, progress)?)),
    ];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content={ (POLICY) @if button.is_some() { "; connect-src 'self'" } };
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (widgets::shortened(&report.command)) " · rexec report" }
                // Otherwise a browser asks the server for one.
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                nav { div {
                    a.brand href="#" { "rexec report" }
                    @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } }
                } }
                main {
                    @if let Some(button) = button { (trace_bar(button, report)) }
                    (overview::header(report))
                    @for (id, title, body) in &sections {
                        section #(id) { h2 { (title) } (body) }
                    }
                    footer {
                        "Made by rexec " (env!("CARGO_PKG_VERSION")) ". " (libraries::notices())
                    }
                }
                (libraries::scripts())
                script { (PreEscaped(SCRIPT)) }
                @if button.is_some() { script { (PreEscaped(include_str!("assets/perfetto.js"))) } }
            }
        }
    };
    out.write_all(page.0.as_bytes())
}

fn communication(job: &Job, report: &Report) -> Option<Markup> {
    let sites = tables::call_sites("MPI calls", &report.mpi)?;
    Some(html! { (traffic::heat_map(job)) (sites) })
}

fn trace_bar(TraceButton { ui, file }: TraceButton, report: &Report) -> Markup {
    html! {
        div.controls.trace {
            output #trace-status .hint {}
            a.hint href=(file) download { "Save the trace" }
            button #open-trace data-ui=(ui) data-trace=(file) data-title=(report.run) { "Open the trace in Perfetto" }
        }
    }
}
