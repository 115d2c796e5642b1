//! A `profile.N.C.T` file.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Profile, Row, event, is_time, merged, numbers};

/// Names are not escaped, so one ends at the last quote.
fn named(line: &str) -> Option<(String, std::str::SplitWhitespace<'_>)> {
    let (name, rest) = line.strip_prefix('"')?.rsplit_once('"')?;
    Some((name.into(), rest.split_whitespace()))
}

fn row(line: &str) -> Option<Row> {
    let (line, group) = line.rsplit_once(" GROUP=").unwrap_or((line, ""));
    let (name, mut rest) = named(line)?;
    let [calls, _, exclusive, inclusive] = numbers(&mut rest)?;
    Some(Row { name, group: group.trim_matches('"').into(), calls, exclusive, inclusive })
}

pub fn read(file: &Path, place: [u32; 3]) -> Result<Profile> {
    let bytes = std::fs::read(file)?;
    let text = String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n");
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().map(str::trim));
    let mut lines = lines.filter(|(_, line)| !line.is_empty());
    let heading = lines.next().and_then(|(_, line)| line.split_once(" templated_functions"));
    let (count, metric) = heading.context("it does not begin as a profile does")?;
    let metric = metric.strip_prefix("_MULTI_").unwrap_or("TIME");
    ensure!(is_time(metric), "it measures {metric}, and not the time");

    let mut profile = Profile { place, ..Profile::default() };
    let (_, columns) = lines.next().context("it is cut short")?;
    if let Some(start) = columns.find("<metadata>") {
        profile.metadata = merged::metadata(&columns[start..]);
    }
    for _ in 0..count.trim().parse::<u64>().context("its count of timers is no number")? {
        let (number, line) = lines.next().context("it is cut short")?;
        profile.rows.push(row(line).with_context(|| format!("line {number} is no timer"))?);
    }
    ensure!(
        lines.next().is_some_and(|(_, line)| line.contains("aggregates")),
        "it is cut short, or has a wrong count"
    );
    for (number, line) in lines.filter(|(_, line)| line.starts_with('"')) {
        let parsed =
            named(line).and_then(|(name, mut rest)| Some(event(name, numbers(&mut rest)?)));
        profile.events.push(parsed.with_context(|| format!("line {number} is no event"))?);
    }
    Ok(profile)
}
