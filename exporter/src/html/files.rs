//! What the program did with each file.

use maud::{Markup, html};
use rexec_analysis::humanize::duration;
use rexec_analysis::report::{FileUse, Report};

use super::widgets::{bytes, grouped, shortened, table};

pub fn section(report: &Report) -> Option<Markup> {
    let headings = html! {
        th.name { "File" } th { "Time" } th { "Ranks" } th { "Reads" } th { "Read" }
        th { "Writes" } th { "Written" } th { "Other calls" }
    };
    let cells = |it: &FileUse| {
        html! {
            td.name {
                code { (shortened(&it.name)) }
                small { @if it.file_count > 1 { (grouped(it.file_count)) " files; " } (shortened(&it.site)) }
            }
            td { (duration(it.seconds)) } td { (it.rank_count) }
            td { (grouped(it.reads)) } td { (bytes(it.read_bytes)) }
            td { (grouped(it.writes)) } td { (bytes(it.written_bytes)) }
            td { (grouped(it.other_calls)) }
        }
    };
    (!report.files.is_empty()).then(|| table(headings, &report.files, cells))
}
