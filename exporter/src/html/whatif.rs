//! What each change would gain, with a curve for each hot function.

use maud::{Markup, html};
use rexec_analysis::humanize::percent;
use rexec_analysis::locations::Locations;
use rexec_analysis::whatif::{Answers, MAX_CALLS_IN_REPORT, Scenario, Simulator};
use rexec_analysis::{Job, Progress};
use serde::Serialize;

use super::widgets::{absent, chart, shortened, table};

#[derive(Serialize)]
struct Curve<'a> {
    name: std::borrow::Cow<'a, str>,
    /// The share of the function's time that goes, and that of the job's.
    points: Vec<[f64; 2]>,
}

/// `None` without a timeline.
pub fn section(job: &Job, progress: Progress) -> Option<Markup> {
    let locations = Locations::of(job);
    let simulator =
        job.is_traced().then(|| Simulator::new(&locations, Some(MAX_CALLS_IN_REPORT), progress))?;
    Some(match simulator.and_then(|it| it.rank(progress)) {
        Ok(answers) => ranking(&answers),
        Err(error) => absent(&format!("{error:#}")),
    })
}

fn ranking(answers: &Answers) -> Markup {
    let curves = answers.scenarios.iter().filter(|it| !it.curve.is_empty()).map(|it| Curve {
        name: shortened(it.name.as_deref().unwrap_or_default()),
        points: it.curve.iter().map(|at| [at.faster, 1.0 - at.seconds / answers.seconds]).collect(),
    });
    let curves = Vec::from_iter(curves);
    let rows =
        answers.scenarios.iter().filter_map(|it| Some((it, it.percentages(answers.seconds)?)));
    let rows = Vec::from_iter(rows);
    let headings = html! {
        th { "Gain" } th { "Interval" } th.name { "With" }
        th { "Stops helping at" } th.name { "Then limited by" }
    };
    let cells = |(scenario, [gain, interval]): &(&Scenario, [String; 2])| {
        html! {
            td { (gain) } td { (interval) } td.name { (shortened(&scenario.change)) }
            td { (scenario.stops_at.map(percent).unwrap_or_default()) }
            td.name { code { (shortened(scenario.limited_by.as_deref().unwrap_or_default())) } }
        }
    };
    html! {
        @if !curves.is_empty() { (chart("whatif", &curves)) }
        @if !rows.is_empty() { (table(headings, &rows, cells)) }
        @for sentence in answers.refusals() { (absent(&sentence)) }
        @for note in &answers.notes { p.hint { (note) } }
    }
}
