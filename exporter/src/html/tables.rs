//! The report's lists: hot code, the critical path and call sites.

use maud::{Markup, html};
use rexec_analysis::humanize::{duration, percent};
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

pub fn hot_code(report: &Report) -> Markup {
    // Without debug information, lines only repeat the functions.
    let is_function = |line: &Hot| report.functions.iter().any(|it| it.name == line.name);
    let has_lines = !report.lines.iter().take(LINES_COMPARED).all(is_function);
    html! {
        @if !report.functions.is_empty() {
            h3 { "Hottest code" }
            p.hint { "Sampled time outside MPI and waits." }
            div.pair { (hot("Function", &report.functions)) @if has_lines { (hot("Line", &report.lines)) } }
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
    let cells = |CallSite { call, site, calls, bytes: size, seconds, spread, .. }: &CallSite| {
        html! {
            td.name { code { b { (shortened(call)) } " " (shortened(site)) } }
            td { (grouped(*calls)) } td { @if *size > 0 { (bytes(*size)) } } td { (duration(*seconds)) }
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
            (table(headings, sites, cells))
        }
    })
}
