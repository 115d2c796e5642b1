//! Reading a setting's value from its text, whatever that came from.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rexec_exporter::format::Extras;
use rexec_exporter::tau::Resolution;
use rexec_record::stored::schema::KeyValue;
use rustix::thread::CpuSet;

use super::given::{Expected, Parsed};
use super::path_keys::Template;
use super::{ProfileFormat, TraceFormat};
use crate::settings::spelling;

fn one_of<T: Copy>(value: &OsStr, what: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let word = word(value);
    choices.iter().find(|(name, _)| *name == word).map(|(_, choice)| *choice).ok_or_else(|| {
        let hint = spelling::hint(&word, choices.iter().map(|(name, _)| *name));
        Expected { what: what.into(), hint }
    })
}

fn word(value: &OsStr) -> String {
    value.to_string_lossy().trim().to_lowercase()
}

pub fn switch(value: &OsStr) -> Parsed<bool> {
    let on = ["on", "true", "yes", "1"].map(|word| (word, true));
    let off = ["off", "false", "no", "0"].map(|word| (word, false));
    one_of(value, "on or off", &[on, off].concat())
}

pub fn path(value: &OsStr) -> Parsed<PathBuf> {
    // A script that was saved on Windows gives its variables this ending.
    let bytes = value.as_bytes();
    let value = OsStr::from_bytes(bytes.strip_suffix(b"\r").unwrap_or(bytes));
    // In a file, no shell has done this.
    match (Path::new(value).strip_prefix("~"), std::env::home_dir()) {
        _ if value.is_empty() => Err("a folder".into()),
        (Ok(rest), Some(home)) => Ok(home.join(rest)),
        _ => Ok(value.into()),
    }
}

pub fn folder(value: &OsStr) -> Parsed<Template> {
    Template::parse(path(value)?.as_os_str())
}

pub fn file(value: &OsStr) -> Parsed<PathBuf> {
    path(value).or(Err("a file".into()))
}

pub fn verbatim(value: &OsStr) -> Parsed<String> {
    let text = value.to_string_lossy().into_owned();
    if text.trim_matches([' ', ',', ';']).is_empty() {
        Err("a function's name or a pattern".into())
    } else {
        Ok(text)
    }
}

/// Such as `90s` or `2d 12h`.
pub fn span(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.trim().to_lowercase().parse().ok()?;
    span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

pub fn time(value: &OsStr) -> Parsed<Duration> {
    let seconds = word(value).parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.or_else(|| span(&word(value))).ok_or("seconds, or a time such as 250ms or 2m".into())
}

pub fn time_above_zero(value: &OsStr) -> Parsed<Duration> {
    Some(time(value)?).filter(|time| !time.is_zero()).ok_or("longer than 0".into())
}

pub fn is_plain_name(name: &str) -> bool {
    // Hatchet takes anything called `profile.*` for a profile.
    let is_reserved = name == "latest" || name.starts_with('.') || name.starts_with("profile.");
    (1..=200).contains(&name.len())
        && !is_reserved
        && !name.contains(|character: char| character == '/' || character.is_control())
}

pub fn name(value: &OsStr) -> Parsed<Template> {
    let name = value.to_str().map(str::trim).filter(|name| is_plain_name(name));
    let name = name.ok_or("a plain file name other than 'latest', '.*' and 'profile.*'")?;
    Template::parse(name.as_ref())
}

pub fn words(value: &OsStr) -> Vec<String> {
    word(value).replace(',', " ").split_whitespace().map(Into::into).collect()
}

pub fn list(value: &OsStr) -> Parsed<Vec<String>> {
    Ok(words(value))
}

/// Leaked, so that a [`View`] can hold it and stay `Copy`.
pub fn lasting_text(value: &OsStr) -> Parsed<&'static str> {
    Ok(value.to_string_lossy().into_owned().leak())
}

pub fn paths(value: &OsStr) -> Parsed<Vec<PathBuf>> {
    Ok(std::env::split_paths(value).filter_map(|it| path(it.as_os_str()).ok()).collect())
}

/// TAU writes them as `<name=value:other=value>`.
pub fn facts(value: &OsStr) -> Parsed<Vec<KeyValue>> {
    let text = value.to_string_lossy();
    let text = text.trim();
    let text = text.strip_prefix('<').map_or(text, |it| it.strip_suffix('>').unwrap_or(it));
    let mut facts: Vec<KeyValue> = Vec::new();
    for piece in text.split(':').skip_while(|piece| piece.trim().is_empty()) {
        match (piece.split_once('='), facts.last_mut()) {
            (Some((key, value)), _) if !key.trim().is_empty() => {
                facts.push(KeyValue::new(key.trim(), value.trim()))
            }
            // As in a time of day, or `Kokkos::Cuda`.
            (None, Some(last)) => last.value += &format!(":{piece}"),
            _ => return Err("such as NAME=VALUE:OTHER=VALUE".into()),
        }
    }
    facts.iter_mut().for_each(|fact| fact.value = fact.value.trim_end_matches([':', ' ']).into());
    Ok(facts)
}

pub fn text(value: &OsStr) -> Parsed<String> {
    Ok(value.to_string_lossy().trim().replace("perf::", ""))
}

/// TAU also splits them at colons.
pub fn metric_names(value: &OsStr) -> Parsed<Vec<String>> {
    Ok(text(value)?.replace([',', ':'], " ").split_whitespace().map(Into::into).collect())
}

pub const MAX_RATE: u32 = 10_000;

pub fn rate(value: &OsStr) -> Parsed<u32> {
    let rate = word(value).trim_end_matches("hz").trim().parse().ok();
    rate.filter(|rate| (1..=MAX_RATE).contains(rate)).ok_or("a rate from 1 to 10000".into())
}

pub fn period(value: &OsStr) -> Parsed<u32> {
    word(value).parse().ok().filter(|period| *period > 0).ok_or("a whole number above 0".into())
}

pub fn resolution(value: &OsStr) -> Parsed<Resolution> {
    use Resolution::{File, Function, Line};
    let choices = [("line", Line), ("function_line", Line), ("function", Function), ("file", File)];
    one_of(value, "line, function or file", &choices)
}

pub fn kind_of_profiles(value: &OsStr) -> Parsed<ProfileFormat> {
    use ProfileFormat::{Files, Merged, None};
    // TAU's snapshots have the same totals, and rexec has the trace for their times.
    let choices = [("profile", Files), ("snapshot", Files), ("merged", Merged), ("none", None)];
    one_of(value, "profile, merged or none", &choices)
}

pub fn kind_of_trace(value: &OsStr) -> Parsed<TraceFormat> {
    let choices = [("perfetto", TraceFormat::Perfetto), ("otf2", TraceFormat::Otf2)];
    one_of(value, "perfetto or otf2", &choices)
}

pub fn extras(value: &OsStr) -> Parsed<Extras> {
    let mut extras = Extras::default();
    for word in words(value) {
        match one_of(word.as_ref(), "samples, gpu or both", &[("samples", true), ("gpu", false)])? {
            true => extras.samples = true,
            false => extras.gpu = true,
        }
    }
    Ok(extras)
}

pub fn count(value: &OsStr) -> Parsed<usize> {
    word(value).parse().map_err(|_| "a whole number".into())
}

fn size(value: &OsStr) -> Option<u64> {
    parse_size::Config::new().with_binary().parse_size(word(value)).ok()
}

pub fn timeline_bytes(value: &OsStr) -> Parsed<u64> {
    size(value).filter(|bytes| *bytes >= 1 << 20).ok_or("a size of at least 1M".into())
}

pub fn slice_count(value: &OsStr) -> Parsed<u64> {
    let count =
        if word(value) == "all" { Ok(u64::MAX) } else { parse_size::parse_size(word(value)) };
    count.ok().filter(|count| *count >= 100).ok_or("a number of at least 100, or 'all'".into())
}

pub fn ring_bytes(value: &OsStr) -> Parsed<u32> {
    let bytes = size(value).filter(|bytes| (256..=1 << 30).contains(bytes));
    bytes.map(|bytes| bytes.next_power_of_two() as u32).ok_or("a size from 256 to 1G".into())
}

pub fn cpus(value: &OsStr) -> Parsed<CpuSet> {
    let exist = |cpus: &Vec<RangeInclusive<u32>>| {
        cpus.iter().all(|range| (*range.end() as usize) < CpuSet::MAX_CPU)
    };
    let cpus = ranges(&word(value)).filter(exist).ok_or("a list of CPUs such as 0,4-7")?;
    let mut set = CpuSet::new();
    cpus.into_iter().flatten().for_each(|cpu| set.set(cpu as usize));
    Ok(set)
}

/// Such as `0-3,17`.
pub fn ranges(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        (first <= last).then_some(first..=last)
    };
    text.split(',').map(range).collect()
}
