//! The report's lists: hot code, the critical path and call sites.

use maud::{Markup, html};
use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::code::{FunctionTime, TreeRow};
use rexec_analysis::report::{CallSite, Hot, Report};

use super::widgets::{bytes, grouped, meter, shortened, table};

const LINES_COMPARED: usize = 3;

fn hot(heading: &str, items: &[Hot]) -> Markup {
    let headings = html! { th.name { (heading) } th { "Time" } th colspan="2" { "Share" } };
    let cells = |item: &Hot| {
        html! {
            td.name { code { (shortened(&item.name)) } }
            td { (duration(item.seconds)) } td { (percent(item.share)) } td { (meter(item.share)) }
        }
    };
    html! { @if !items.is_empty() { (table(headings, items, cells)) } }
}

pub fn inclusive(report: &Report) -> Markup {
    let headings =
        html! { th.name { "Function or call" } th { "Inclusive" } th { "Share" } th { "Self" } };
    let cells = |it: &FunctionTime| {
        html! {
            td.name { code { (shortened(&it.name)) } }
            td { (duration(it.seconds)) } td { (percent(it.share)) } td { (duration(it.self_seconds)) }
        }
    };
    let code = &report.code;
    html! {
        @if !report.functions.is_empty() {
            h3 { "With callees, and by library" }
            div.pair { (table(headings, &code.inclusive, cells)) (hot("Library", &code.libraries)) }
        }
        @if let Some(rows) = &code.tree { (tree("Call tree", rows)) }
        @if let Some(rows) = &code.callers { (tree("Callers, innermost first", rows)) }
    }
}

fn tree(title: &str, rows: &[TreeRow]) -> Markup {
    html! {
        h3 { (title) }
        div.listing { table {
            @for row in rows { tr {
                td.name style={ "padding-left:" (row.depth) "em" } { code { (shortened(&row.name)) } }
                td { (duration(row.seconds)) } td { (percent(row.share)) } td { (meter(row.share)) }
            } }
        } }
    }
}

pub fn hot_code(report: &Report) -> Markup {
    // Without debug information, lines only repeat the functions.
    let is_function = |line: &Hot| report.functions.iter().any(|it| it.name == line.name);
    let has_lines = !report.lines.iter().take(LINES_COMPARED).all(is_function);
    html! {
        @if !report.functions.is_empty() {
            h3 { "Hottest code" }
            p.hint { "Sampled time outside MPI and waits." }
            div.pair { (hot("Function", &report.functions)) @if has_lines { (hot("Line", &report.lines)) }
            }
        }
    }
}

pub fn critical_path(report: &Report) -> Option<Markup> {
    let path = report.critical_path.as_ref()?;
    Some(html! {
        p.hint {
            "The chain of work, " (duration(path.seconds)) " long, that sets the run's length. "
            "Only what is on it is worth making faster."
        }
        div.pair { (hot("Where", &path.ranks)) (hot("Function", &path.functions)) }
    })
}

pub fn call_sites(title: &str, sites: &[CallSite]) -> Option<Markup> {
    let headings = html! {
        th.name { "Call and site" } th { "Calls" } th { "Bytes" } th { "Time" } th { "Ranks" }
        th { "Least" } th { "Mean" } th { "Most" }
    };
    let cells = |&site: &&CallSite| {
        let CallSite { call, calls, bytes: size, seconds, spread, .. } = site;
        html! {
            td.name { code { b { (shortened(call)) } " " (shortened(&site.place())) } }
            td { @if site.is_estimated { "~" } (grouped(*calls)) } td { @if *size > 0 { (bytes(*size)) } } td { (duration(*seconds)) }
            td { (spread.rank_count) }
            td { (duration(spread.min)) small { "rank " (spread.min_rank) } }
            td { (duration(spread.mean)) }
            td { (duration(spread.max)) small { "rank " (spread.max_rank) } }
        }
    };
    (!sites.is_empty()).then(|| {
        html! {
            h3 { (title) }
            p.hint { "Totals of all ranks, and how the time is spread over those that make the call." }
            (table(headings, &CallSite::told_apart(sites), cells))
        }
    })
}
