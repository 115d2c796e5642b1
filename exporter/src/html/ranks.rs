//! Each rank's time, with neighbours taken together where there are many.

use std::collections::BTreeMap;

use maud::{Markup, html};
use rexec_analysis::humanize::{duration, percent};
use rexec_analysis::locations::Split;
use rexec_analysis::report::{RankTime, Report};
use serde::Serialize;

use super::widgets::{bytes, chart, shortened, table};

const MAX_BARS: u64 = 128;

#[derive(Serialize)]
struct Chart<'a> {
    parts: [&'static str; 7],
    ranks_per_bar: u64,
    bars: Vec<Bar<'a>>,
}

#[derive(Serialize)]
struct Bar<'a> {
    first: u64,
    last: u32,
    /// The mean of its ranks, for each part.
    seconds: [f64; 7],
    /// A mean would hide the one rank that all others wait for.
    least: Extreme<'a>,
    most: Extreme<'a>,
}

#[derive(Serialize)]
struct Extreme<'a> {
    rank: u32,
    host: &'a str,
    compute: f64,
}

impl<'a> Bar<'a> {
    /// `ranks` are busiest first.
    fn of(first: u64, ranks: &[&'a RankTime]) -> Option<Self> {
        let extreme =
            |it: &'a RankTime| Extreme { rank: it.rank, host: &it.host, compute: it.split.compute };
        let mean = |part: usize| {
            ranks.iter().map(|it| it.split.parts()[part].1).sum::<f64>() / ranks.len() as f64
        };
        Some(Self {
            first,
            last: ranks.iter().map(|it| it.rank).max()?,
            seconds: std::array::from_fn(mean),
            least: extreme(ranks.last()?),
            most: extreme(ranks.first()?),
        })
    }
}

/// `None` for a single rank, of which the overview says all.
pub fn section(report: &Report) -> Option<Markup> {
    let mut ranks: Vec<_> = report.time_by_rank.iter().collect();
    ranks.sort_by(|a, b| b.split.compute.total_cmp(&a.split.compute));
    let highest = ranks.iter().map(|it| it.rank).max().filter(|_| ranks.len() > 1)?;
    let ranks_per_bar = (u64::from(highest) + 1).div_ceil(MAX_BARS);
    let mut groups = BTreeMap::<u64, Vec<_>>::new();
    for &rank in &ranks {
        groups.entry(u64::from(rank.rank) / ranks_per_bar * ranks_per_bar).or_default().push(rank);
    }
    let bars = groups.iter().filter_map(|(first, ranks)| Bar::of(*first, ranks)).collect();
    let parts = Split::default().parts().map(|(name, _)| name);
    Some(html! {
        p.hint {
            @if ranks.iter().any(|it| it.threads > 1) { "A rank's time is added up over its threads. " }
            @if ranks_per_bar > 1 {
                "A bar is the mean of " (ranks_per_bar) " ranks. "
                "Its line runs from the least compute among them to the most."
            }
        }
        (chart("ranks", &Chart { parts, ranks_per_bar, bars }))
        details { summary { "The ranks that compute the most" } (busiest(&ranks)) }
    })
}

fn busiest(ranks: &[&RankTime]) -> Markup {
    let headings = html! {
        th { "Rank" } th.name { "Host" } th { "Threads" } th { "Compute" } th { "Of its time" }
        th { "Peak resident" } th { "Peak heap" }
    };
    table(headings, ranks, |it| {
        html! {
            td { (it.rank) } td.name { (shortened(&it.host)) } td { (it.threads) }
            td { (duration(it.split.compute)) }
            td { (percent(it.split.compute / it.split.total().max(f64::MIN_POSITIVE))) }
            td { (bytes(it.peak_resident_bytes)) } td { (bytes(it.peak_heap_bytes)) }
        }
    })
}
