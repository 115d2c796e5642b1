//! The main loop's steps: a chart of their lengths, and the slow ones.

use maud::{Markup, html};
use rexec_analysis::humanize::duration;
use rexec_analysis::report::{Report, SlowStep, Steps};

use super::widgets::{chart, shortened, table};

fn slow_steps(steps: &Steps) -> Markup {
    let headings =
        html! { th { "Step" } th { "At" } th { "Took" } th { "More work" } th.name { "Where" } };
    table(headings, &steps.slow, |SlowStep { number, start, seconds, work }| {
        html! {
            td { (number) } td { (duration(*start)) } td { (duration(*seconds)) }
            @if let Some(work) = work {
                td { (duration(work.seconds)) small { "rank " (work.rank) } }
                td.name { code { (shortened(&work.frames.join(" ← "))) } }
            } @else {
                td { "none" } td.name { "It waited: for I/O, a sleep or a core." }
            }
        }
    })
}

pub fn section(report: &Report) -> Option<Markup> {
    let steps = report.steps.as_ref()?;
    Some(html! {
        p { (steps.summary()) @if let Some(sentence) = steps.trend() { " " (sentence) } }
        (chart("steps", steps))
        p.hint {
            "Steps are counted from 0, by " code { (shortened(&steps.marker)) } " on rank " (steps.rank) "."
            @if steps.timed_count < steps.count { " The timeline has " (steps.timed_count) " of them." }
        }
        @if !steps.slow.is_empty() { h3 { "Slow steps" } (slow_steps(steps)) }
    })
}
