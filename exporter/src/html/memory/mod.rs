//! Memory over time: a line for each of a few ranks, or percentiles of many.

mod levels;

use std::io;

use maud::{Markup, html};
use rexec_analysis::report::{Report, Spread};
use rexec_analysis::{Job, Progress};
use serde::Serialize;

use self::levels::{GAUGES, Levels, STEPS};
use super::widgets::{absent, bytes, chart};

const MAX_LINES: usize = 8;
const PERCENTILES: [usize; 5] = [0, 10, 50, 90, 100];

#[derive(Serialize)]
struct Chart {
    step_seconds: f64,
    #[serde(flatten)]
    shape: Shape,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Shape {
    /// Each rank, and its level in each step.
    Lines(Vec<(u32, Vec<Option<u64>>)>),
    /// For each step: the [`PERCENTILES`], and the rank with the most.
    Bands(Vec<Option<([u64; PERCENTILES.len()], u32)>>),
}

impl Shape {
    fn of(ranks: Vec<Levels>) -> Self {
        if ranks.len() <= MAX_LINES {
            return Self::Lines(ranks.into_iter().map(|it| (it.rank, it.steps)).collect());
        }
        let band = |step: usize| {
            let mut levels: Vec<_> =
                ranks.iter().filter_map(|it| Some((it.steps[step]?, it.rank))).collect();
            levels.sort_unstable();
            let (_, fullest) = *levels.last()?;
            Some((PERCENTILES.map(|it| levels[((levels.len() - 1) * it + 50) / 100].0), fullest))
        };
        Self::Bands((0..STEPS).map(band).collect())
    }
}

pub fn section(job: &Job, report: &Report, progress: Progress) -> io::Result<Markup> {
    let mut levels: [Vec<Levels>; GAUGES.len()] = Default::default();
    for recording in &job.recordings {
        for (all, more) in levels.iter_mut().zip(levels::read(recording, &job.span_ns, progress)?) {
            all.extend(more);
        }
    }
    let step_seconds = job.seconds() / STEPS as f64;
    let has_readings = levels.iter().any(|ranks| !ranks.is_empty());
    let panel = |title: &str, peaks: &Spread, ranks: Vec<Levels>| {
        html! {
            @if peaks.max > 0.0 || !ranks.is_empty() {
                div {
                    h3 { (title) }
                    p.hint { (peak_sentence(peaks)) }
                    @if !ranks.is_empty() {
                        (chart("memory", &Chart { step_seconds, shape: Shape::of(ranks) }))
                    }
                }
            }
        }
    };
    let [resident, heap] = levels;
    Ok(html! {
        div.pair {
            (panel("Resident", &report.memory.resident, resident))
            (panel("Heap in use", &report.memory.heap, heap))
        }
        @if has_readings {
            p.hint { "Resident memory is read four times a second, so its curve can miss a brief peak." }
        } @else {
            (absent("Memory over time needs a timeline, and this recording has none."))
        }
    })
}

fn peak_sentence(peaks: &Spread) -> String {
    let [min, mean, max] = [peaks.min, peaks.mean, peaks.max].map(|it| bytes(it as u64));
    match peaks.rank_count {
        0 | 1 => format!("Peak: {max}"),
        _ => format!(
            "Peak: {max} on rank {}; mean {mean}; least {min} on rank {}",
            peaks.max_rank, peaks.min_rank
        ),
    }
}
