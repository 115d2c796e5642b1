//! The top of the page: what ran, the verdict, the efficiencies and the split of all time.

use maud::{Markup, html};
use rexec_analysis::humanize::{counted, duration, percent};
use rexec_analysis::locations::Split;
use rexec_analysis::report::{Efficiency, Report};

use super::findings::with_code;
use super::widgets::{meter, shortened, width};

const GOOD_EFFICIENCY: f64 = 0.8;
const POOR_EFFICIENCY: f64 = 0.6;

pub fn header(report: &Report) -> Markup {
    html! {
        header {
            p.command { code { (shortened(&report.command)) } }
            p.hint {
                (counted(report.rank_count.into(), "rank")) " on "
                (counted(report.host_count.into(), "host")) " · "
                (duration(report.seconds)) " · run " (report.run)
                @if let Some(overhead) = &report.overhead { " · " (overhead.sentence()) }
            }
            (verdict(report))
            @if !report.notes.is_empty() { ul.notes { @for note in &report.notes { li { (note) } } } }
            @if let Some(it) = report.efficiency.as_ref().filter(|_| is_parallel(report)) { (efficiencies(it)) }
            @if report.time.total() > 0.0 { (split(&report.time)) }
            @for (label, text) in report.wall_time_lines() { p.hint { b { (label) } " " (text) } }
        }
    }
}

/// What follows its first sentence is set smaller.
fn verdict(report: &Report) -> Markup {
    html! {
        h1 {
            @match (report.verdict.split_once(". "), report.findings.first()) {
                (Some((cost, cause)), Some(finding)) => {
                    (cost) ". " small { (with_code(cause, finding)) }
                }
                _ => (shortened(&report.verdict)),
            }
        }
    }
}

fn is_parallel(report: &Report) -> bool {
    report.time_by_rank.len() > 1 || report.time_by_rank.iter().any(|rank| rank.threads > 1)
}

fn efficiencies(efficiency: &Efficiency) -> Markup {
    let Efficiency { parallel, load_balance, communication, across, .. } = *efficiency;
    let parts = efficiency.communication_parts().map(|it| format!(": {it}")).unwrap_or_default();
    let tiles = [
        ("Parallel efficiency", parallel, format!("The share of the {across}' time that is work")),
        ("Load balance", load_balance, format!("The {across}' mean work, against the busiest")),
        (
            "Communication efficiency",
            communication,
            format!("The share of the run in which the busiest works{parts}"),
        ),
    ];
    let grade = |value| match value {
        GOOD_EFFICIENCY.. => "good",
        POOR_EFFICIENCY.. => "fair",
        _ => "poor",
    };
    html! {
        div.tiles {
            @for (name, value, meaning) in tiles {
                div.tile.(grade(value)) {
                    h3 { (name) } strong { (percent(value)) } (meter(value)) p.hint { (meaning) }
                }
            }
        }
    }
}

fn split(time: &Split) -> Markup {
    let parts = time.parts().into_iter().enumerate().filter(|(_, (_, seconds))| *seconds > 0.0);
    let parts = parts.map(|(place, (name, seconds))| {
        (format!("background:var(--part-{place})"), name, seconds, seconds / time.total())
    });
    let parts: Vec<_> = parts.collect();
    html! {
        div.split {
            @for (colour, name, _, share) in &parts {
                span title=(name) style={ (colour) ";width:" (width(*share)) } {}
            }
        }
        ul.legend {
            @for (colour, name, seconds, share) in &parts {
                li {
                    i style=(colour) {} (name) " " b { (percent(*share)) } " "
                    span.hint { (duration(*seconds)) }
                }
            }
        }
    }
}
