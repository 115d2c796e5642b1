//! Numbers and names as people read them.

use std::ops::Range;

/// Such as `1 rank` or `3 ranks`.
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

/// In microseconds, and rounded up, such as `2.5 µs`.
pub(crate) fn uncertainty(ns: u64) -> String {
    format!("{:.1} µs", (ns as f64 / 100.0).ceil() / 10.0)
}

/// The last component of a path.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Such as `0 → 1 → 2 → … → 8 → 9`. Of more than `max` numbers, the middle is left out.
pub(crate) fn arrows(numbers: &[u32], max: usize) -> String {
    let mut words: Vec<_> = numbers.iter().map(u32::to_string).collect();
    if words.len() > max {
        words.splice(max / 2..words.len() - 2, ["…".into()]);
    }
    words.join(" → ")
}

/// Such as `62%`, for 0.62.
pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Without control characters, so that a program's names cannot send commands to a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Such as `ranks 0-3, 17`, from ranks in order. `None` if there are none.
pub fn name_ranks(ranks: impl IntoIterator<Item = u32>) -> Option<String> {
    name_rank_ranges(ranks.into_iter().map(|rank| rank..rank.saturating_add(1)))
}

pub(crate) fn name_rank_ranges(ranks: impl IntoIterator<Item = Range<u32>>) -> Option<String> {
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
