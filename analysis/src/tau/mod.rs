//! TAU's profiles as a job without a timeline, so that old results can be compared with new.

mod merged;
mod part;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rexec_record::stored::schema::{Counter, KeyValue};

use crate::{Job, parallel};

pub const MERGED_FILE: &str = "tauprofile.xml";
/// Followed by a metric's name, where there are several.
pub const METRIC_FOLDER_PREFIX: &str = "MULTI__";
/// TAU's names for the time, which every profile has.
const TIME_NAMES: [&str; 5] =
    ["TIME", "GET_TIME_OF_DAY", "CLOCK_GET_TIME", "LINUX_TIMERS", "P_WALL_CLOCK_TIME"];

/// Times are in microseconds.
struct Row {
    name: String,
    group: String,
    calls: f64,
    exclusive: f64,
    inclusive: f64,
}

/// One thread's.
#[derive(Default)]
struct Profile {
    /// Its rank, its process and its thread.
    place: [u32; 3],
    facts: Vec<KeyValue>,
    rows: Vec<Row>,
    events: Vec<(String, Counter)>,
}

fn event(name: String, [count, max, min, mean, sum_of_squares]: [f64; 5]) -> (String, Counter) {
    (name, Counter { name: 0, count: count as u64, min, max, sum: mean * count, sum_of_squares })
}

fn numbers<const N: usize>(words: &mut std::str::SplitWhitespace) -> Option<[f64; N]> {
    let numbers: Option<Vec<f64>> = words.take(N).map(|word| word.parse().ok()).collect();
    numbers?.try_into().ok()
}

pub fn is_time(metric: &str) -> bool {
    TIME_NAMES.iter().any(|name| name.eq_ignore_ascii_case(metric.trim()))
}

/// Of a file that is named `profile.N.C.T`.
pub fn place_of(name: &str) -> Option<[u32; 3]> {
    let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with('+'));
    name.strip_prefix("profile.")?
        .split('.')
        .map(number)
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}

fn files_in(folder: &Path) -> BTreeMap<u32, Vec<([u32; 3], PathBuf)>> {
    let mut ranks = BTreeMap::<_, Vec<_>>::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if let Some(place) = entry.file_name().to_str().and_then(place_of) {
            ranks.entry(place[0]).or_default().push((place, entry.path()));
        }
    }
    ranks
}

/// `path` is a folder of profiles, one that holds a folder for each metric, or a merged file.
/// `None` if it is none of these.
pub fn open(path: &Path) -> Result<Option<Job>> {
    let metrics = TIME_NAMES.map(|name| path.join(format!("{METRIC_FOLDER_PREFIX}{name}")));
    let ranks =
        [path.into()].iter().chain(&metrics).map(|it| files_in(it)).find(|it| !it.is_empty());
    let merged = if path.extension().is_some_and(|it| it == "xml") {
        path.into()
    } else {
        path.join(MERGED_FILE)
    };
    let (mut parts, mut problems) = (Vec::new(), Vec::new());
    if let Some(ranks) = ranks.map(|ranks| Vec::from_iter(ranks.into_values())) {
        let read = |place: usize, _: &dyn Fn()| {
            let (mut profiles, mut problems) = (Vec::new(), Vec::new());
            for (place, file) in &ranks[place] {
                match text::read(file, *place) {
                    Ok(profile) => profiles.push(profile),
                    Err(error) => problems.push(format!(
                        "profile.{}.{}.{} is left out: {error:#}",
                        place[0], place[1], place[2]
                    )),
                }
            }
            (part::of(path, profiles), problems)
        };
        parallel::each("reading profiles", ranks.len(), &|| {}, read, |(part, more)| {
            parts.extend(part);
            problems.extend(more);
        });
    } else if merged.is_file() {
        let mut ranks = BTreeMap::<u32, Vec<_>>::new();
        let outcome = merged::read(&merged, |profile| {
            ranks.entry(profile.place[0]).or_default().push(profile)
        });
        problems.extend(
            outcome
                .err()
                .map(|error| format!("the rest of {} is left out: {error:#}", merged.display())),
        );
        parts.extend(ranks.into_values().filter_map(|profiles| part::of(path, profiles)));
    } else {
        return Ok(None);
    }
    if parts.is_empty() {
        bail!(
            "cannot read {}: {}",
            path.display(),
            problems.first().map_or("it has no timers", String::as_str)
        );
    }
    let size = parts.last().map(|part| part.rank().saturating_add(1));
    parts.iter_mut().for_each(|part| part.checkpoint.launch.size = size);
    let path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(Job { problems, is_from_profiles: true, ..Job::of(&path, parts) }))
}
