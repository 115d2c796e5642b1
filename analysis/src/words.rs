//! Numbers as people read them.

use std::ops::Range;

pub fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// With three significant digits, such as `41.0 ms`.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds.abs() {
        0.0 => return "0 s".into(),
        0.9995.. => (seconds, "s"),
        0.0009995.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    let decimals = usize::from(value.abs() < 99.95) + usize::from(value.abs() < 9.995);
    format!("{value:.decimals$} {unit}")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// For a terminal, which a program's names must not be able to command.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Such as "ranks 0-3, 17".
pub fn name_ranks(ranks: impl IntoIterator<Item = u32>) -> Option<String> {
    name_rank_ranges(ranks.into_iter().map(|rank| rank..rank.saturating_add(1)))
}

pub fn name_rank_ranges(ranks: impl IntoIterator<Item = Range<u32>>) -> Option<String> {
    const MAX_SHOWN: usize = 8;
    let mut ranges = Vec::<Range<u32>>::new();
    for next in ranks {
        match ranges.last_mut() {
            Some(last) if last.end == next.start => last.end = next.end,
            _ => ranges.push(next),
        }
    }
    let noun = if ranges.len() == 1 && ranges.first()?.len() == 1 { "rank" } else { "ranks" };
    let name = |range: &Range<u32>| match range.len() {
        1 => range.start.to_string(),
        _ => format!("{}-{}", range.start, range.end - 1),
    };
    let names: Vec<_> = ranges.iter().take(MAX_SHOWN).map(name).collect();
    let more = if ranges.len() > MAX_SHOWN { " and more" } else { "" };
    (!names.is_empty()).then(|| format!("{noun} {}{more}", names.join(", ")))
}
