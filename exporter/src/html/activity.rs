//! What all ranks do over time, with the hot code of each moment.

use indexmap::IndexSet;
use maud::{Markup, html};
use rexec_analysis::locations::Split;
use rexec_analysis::report::over_time::{BINS, OverTime, RankGroup};
use rexec_analysis::{Job, Progress};
use serde::Serialize;

use super::widgets::{absent, chart, shortened};

const MAX_ROWS: usize = 32;
/// In each bin of each list.
const MAX_HOT: usize = 12;
/// A row's shares are one digit each, in this base.
const LEVELS: u32 = 36;

#[derive(Serialize)]
struct Chart {
    start: f64,
    end: f64,
    /// The parts that occur.
    parts: Vec<Part>,
    rows: Vec<Row>,
    lists: Vec<List>,
}

#[derive(Serialize)]
struct Part {
    name: &'static str,
    /// Its place in [`Split::parts`].
    colour: usize,
    /// By bin, of all ranks.
    microseconds: Vec<u64>,
}

#[derive(Serialize)]
struct Row {
    first: u32,
    last: u32,
    /// For each part, a digit for each bin: how high that part and those before it reach.
    tops: Vec<String>,
}

#[derive(Serialize)]
struct List {
    title: &'static str,
    names: Vec<String>,
    /// By bin: a name's index and its microseconds, in turn.
    bins: Vec<Vec<u64>>,
}

fn microseconds(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}

impl Row {
    fn of(group: &RankGroup, parts: &[Part], bin_seconds: f64) -> Self {
        let total = |bin: usize| group.seconds.iter().map(|part| part[bin]).sum::<f64>();
        let mut below = vec![0.0; BINS];
        let tops = |part: &Part| {
            let top = |bin: usize| {
                below[bin] += group.seconds[part.colour][bin];
                let level = below[bin] / total(bin).max(bin_seconds) * f64::from(LEVELS - 1);
                char::from_digit(level.round() as u32, LEVELS).unwrap_or('0')
            };
            (0..BINS).map(top).collect()
        };
        Self { first: group.first, last: group.last, tops: parts.iter().map(tops).collect() }
    }
}

impl List {
    fn of(title: &'static str, bins: &[Vec<(String, f64)>]) -> Option<Self> {
        let mut names = IndexSet::<&str>::new();
        let mut numbered = Vec::new();
        for bin in bins {
            let mut pairs = Vec::new();
            for (name, seconds) in bin {
                pairs.extend([names.insert_full(name).0 as u64, microseconds(*seconds)]);
            }
            numbered.push(pairs);
        }
        let names = Vec::from_iter(names.into_iter().map(|name| shortened(name).into_owned()));
        (!names.is_empty()).then_some(Self { title, names, bins: numbered })
    }
}

pub fn section(job: &Job, progress: Progress) -> Markup {
    let Some(it) = OverTime::of(job, MAX_ROWS, MAX_HOT, progress) else {
        return absent("Activity over time needs a timeline, and this recording has none.");
    };
    let part = |(colour, (name, _)): (usize, (&'static str, f64))| {
        let of_bin = |bin: usize| it.rows.iter().map(|row| row.seconds[colour][bin]).sum();
        Part { name, colour, microseconds: (0..BINS).map(of_bin).map(microseconds).collect() }
    };
    let parts = Split::default().parts().into_iter().enumerate().map(part);
    let parts = Vec::from_iter(parts.filter(|part| part.microseconds.iter().any(|it| *it > 0)));
    let (start, end) = (it.span.start, it.span.end);
    let rows = it.rows.iter().map(|group| Row::of(group, &parts, (end - start) / BINS as f64));
    let lists = [("Function", &it.functions), ("Line", &it.lines), ("Call", &it.calls)];
    let lists = lists.into_iter().filter_map(|(title, bins)| List::of(title, bins)).collect();
    html! {
        p.hint {
            "Drag across a stretch to see its hot code."
            @if it.rows.iter().any(|row| row.first != row.last) { " A row is the mean of its ranks." }
            @if it.has_gaps { " Where it is blank, the timeline has a gap." }
        }
        (chart("activity", &Chart { start, end, rows: rows.collect(), parts, lists }))
    }
}
