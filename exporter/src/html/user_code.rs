//! The program's own timers, counters and metadata, and its OpenMP regions.

use maud::{Markup, html};
use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::report::{Counter, ParallelRegion, Report, Timer};

use super::widgets::{grouped, meter, shortened, table};

pub fn section(report: &Report) -> Option<Markup> {
    let Report { counters, metadata, .. } = report;
    let pairs: Vec<_> = metadata.iter().collect();
    let pair = |(key, value): &(&String, &String)| html! { td.name { (shortened(key)) } td.name { (shortened(value)) } };
    (!report.timers.is_empty() || !counters.is_empty() || !pairs.is_empty()).then(|| html! {
        @if !report.timers.is_empty() {
            p.hint { "Exact totals of all threads. Own time leaves out the recorded calls and regions inside." }
            (timers(report))
        }
        @if !counters.is_empty() { h3 { "Counters" } (self::counters(counters)) }
        @if !pairs.is_empty() { h3 { "Metadata" } (table(html! { th.name { "Key" } th.name { "Value" } }, &pairs, pair)) }
    })
}

fn timers(report: &Report) -> Markup {
    let has_ranks = report.rank_count > 1;
    let headings = html! {
        th.name { "Function or region" } th { "Calls" } th { "Own time" } th { "In all" } th { "Per call" }
        @if has_ranks { th { "Least" } th { "Most" } }
    };
    let cells = |Timer { name, calls, seconds, own_seconds, spread, .. }: &Timer| {
        html! {
            td.name { code { (shortened(name)) } } td { (grouped(*calls)) } td { (duration(*own_seconds)) }
            td { (duration(*seconds)) } td { (duration(seconds / (*calls).max(1) as f64)) }
            @if has_ranks {
                td { (duration(spread.min)) small { "rank " (spread.min_rank) } }
                td { (duration(spread.max)) small { "rank " (spread.max_rank) } }
            }
        }
    };
    table(headings, &report.timers, cells)
}

fn number(value: f64) -> String {
    match value.abs() {
        0.0 | 1e-2..1e9 => ((value * 1e4).round() / 1e4).to_string(),
        _ => format!("{value:.3e}"),
    }
}

fn counters(counters: &[Counter]) -> Markup {
    let headings = html! { th.name { "Counter" } th { "Values" } th { "Least" } th { "Mean" } th { "Most" } th { "Sum" } };
    table(headings, counters, |Counter { name, count, min, mean, max, sum }| {
        html! {
            td.name { (shortened(name)) } td { (grouped(*count)) }
            @for value in [min, mean, max, sum] { td { (number(*value)) } }
        }
    })
}

pub fn openmp(report: &Report) -> Option<Markup> {
    let headings = html! {
        th.name { "Parallel region" } th { "Calls" } th { "Threads" } th { "Time" }
        th { "Least work" } th { "Most work" } th colspan="2" { "At barriers" }
    };
    let cells = |it: &ParallelRegion| {
        html! {
            td.name { code { (shortened(&it.site)) } } td { (grouped(it.calls)) } td { (it.threads) }
            @for seconds in [it.seconds, it.least_work_seconds, it.most_work_seconds] { td { (duration(seconds)) } }
            td { (percent(it.barrier_share)) } td { (meter(it.barrier_share)) }
        }
    };
    (!report.openmp.is_empty()).then(|| {
        html! {
            p.hint { "Time is added up over threads. Work is one thread's time outside barriers." }
            (table(headings, &report.openmp, cells))
        }
    })
}
