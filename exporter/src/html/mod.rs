//! A report as one page that needs nothing else.
//!
//! Text and tables are written here, so they show where scripts do not run. Each chart is a
//! `figure` that holds its data, for the script of the same name in `assets/` to draw.

mod crash;
mod findings;
mod flames;
mod gpu;
mod libraries;
mod memory;
mod overview;
mod ranks;
mod tables;
mod traffic;
mod user_code;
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
    include_str!("assets/ranks.js"),
    include_str!("assets/traffic.js"),
    include_str!("assets/flames.js"),
    include_str!("assets/memory.js"),
    include_str!("assets/page.js"),
);

/// Writes the page. It reads the job's timelines for the chart of memory.
pub fn write(
    job: &Job,
    report: &Report,
    out: &mut dyn Write,
    progress: Progress,
) -> io::Result<()> {
    let sections = [
        ("crash", "Crash", crash::section(job)),
        ("findings", "Findings", Some(findings::section(report))),
        ("ranks", "Time per rank", ranks::section(report)),
        ("critical-path", "Critical path", tables::critical_path(report)),
        ("code", "Code", Some(html! { (flames::section(job, report)) (tables::hot_code(report)) })),
        ("timers", "Timers", user_code::section(report)),
        ("openmp", "OpenMP", user_code::openmp(report)),
        ("gpu", "GPU", gpu::section(report)),
        ("communication", "Communication", communication(job, report)),
        ("memory", "Memory", Some(memory::section(job, report, progress)?)),
    ];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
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
            }
        }
    };
    out.write_all(page.0.as_bytes())
}

fn communication(job: &Job, report: &Report) -> Option<Markup> {
    let sites = tables::call_sites("MPI calls", &report.mpi)?;
    Some(html! { (traffic::heat_map(job)) (sites) })
}
