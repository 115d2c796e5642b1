//! The source code, with each line's time.

use maud::{Markup, html};
use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::code::{Listing, SourceLine};

use super::widgets::{absent, meter, shortened};

/// The files that start unfolded.
const FILES_AT_FIRST: usize = 2;

pub fn section(listings: &[Listing], has_ranks: bool) -> Markup {
    html! {
        @if listings.is_empty() {
            (absent("No line has any time: the program has no debug information (-g), or ran too briefly."))
        } @else {
            p.hint { "A line's time includes what it calls. Waits are the part of it in MPI, at locks and for other threads." }
        }
        @for (place, listing) in listings.iter().enumerate() {
            details.source open[place < FILES_AT_FIRST] {
                summary { code { (shortened(&listing.file)) } " " (duration(listing.seconds)) }
                @if let Some(problem) = &listing.problem { (absent(problem)) }
                div.listing { table {
                    thead { tr {
                        th { "Time" } th colspan="2" { "Share" } th { "Self" } th { "Waits" }
                        @if has_ranks { th { "Least" } th { "Most" } }
                        th { "Line" } th.name {}
                    } }
                    @for stretch in listing.lines.chunk_by(|a, b| a.number + 1 == b.number) {
                        tbody { @for line in stretch { (row(line, has_ranks)) } }
                    }
                } }
            }
        }
    }
}

fn row(line: &SourceLine, has_ranks: bool) -> Markup {
    let some = |seconds: f64| if seconds > 0.0 { duration(seconds) } else { String::new() };
    html! {
        tr {
            @if let Some(time) = &line.time {
                td { (duration(time.seconds)) } td { (percent(time.share)) } td { (meter(time.share)) }
                td { (some(time.self_seconds)) } td { (some(time.wait_seconds)) }
                @if has_ranks {
                    td { (duration(time.spread.min)) small { "rank " (time.spread.min_rank) } }
                    td { (duration(time.spread.max)) small { "rank " (time.spread.max_rank) } }
                }
            } @else {
                td colspan=(if has_ranks { 7 } else { 5 }) {}
            }
            td.hint { (line.number) }
            td.name { code { (shortened(&line.text)) } }
        }
    }
}
