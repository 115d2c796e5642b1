//! TAU's profiles as a job without a timeline, so that old results can be compared with new.

mod checkpoint;
mod merged;
mod text;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Counter, Job, KeyValue};
use crate::{Progress, parallel};

/// The name of the file that holds all profiles together.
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
    metadata: Vec<KeyValue>,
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

/// Whether it is one of TAU's names for the wall time.
pub fn is_time(metric: &str) -> bool {
    TIME_NAMES.iter().any(|name| name.eq_ignore_ascii_case(metric.trim()))
}

/// The rank, the process and the thread of a file that is named `profile.N.C.T`.
pub fn place_of(name: &str) -> Option<[u32; 3]> {
    let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with('+'));
    let numbers: Option<Vec<_>> = name.strip_prefix("profile.")?.split('.').map(number).collect();
    numbers?.try_into().ok()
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
pub fn open(path: &Path, progress: Progress) -> Result<Option<Job>> {
    let metrics = TIME_NAMES.map(|name| path.join(format!("{METRIC_FOLDER_PREFIX}{name}")));
    let ranks =
        [path.into()].iter().chain(&metrics).map(|it| files_in(it)).find(|it| !it.is_empty());
    let is_xml = path.extension().is_some_and(|it| it == "xml");
    let merged = if is_xml { path.into() } else { path.join(MERGED_FILE) };
    let (mut recordings, mut problems) = (Vec::new(), Vec::new());
    if let Some(ranks) = ranks.map(|ranks| Vec::from_iter(ranks.into_values())) {
        let read = |place: usize, _: Progress| {
            let (mut profiles, mut problems) = (Vec::new(), Vec::new());
            for (place @ [n, c, t], file) in &ranks[place] {
                match text::read(file, *place) {
                    Ok(profile) => profiles.push(profile),
                    Err(why) => problems.push(format!("profile.{n}.{c}.{t} is left out: {why:#}")),
                }
            }
            (checkpoint::recording(path, profiles), problems)
        };
        parallel::each("reading profiles", ranks.len(), progress, read, |(recording, more)| {
            recordings.extend(recording);
            problems.extend(more);
        });
    } else if merged.is_file() {
        let mut ranks = BTreeMap::<u32, Vec<_>>::new();
        let take = |profile: Profile| ranks.entry(profile.place[0]).or_default().push(profile);
        if let Err(error) = merged::read(&merged, take) {
            problems.push(format!("the rest of {} is left out: {error:#}", merged.display()));
        }
        recordings.extend(
            ranks.into_values().filter_map(|profiles| checkpoint::recording(path, profiles)),
        );
    } else {
        return Ok(None);
    }
    let why = problems.first().map_or("it has no timers", String::as_str);
    ensure!(!recordings.is_empty(), "cannot read {}: {why}", path.display());
    let size = recordings.last().map(|recording| recording.rank().saturating_add(1));
    recordings.iter_mut().for_each(|recording| recording.launch.size = size);
    let path = path.canonicalize().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Some(Job { problems, is_from_profiles: true, ..Job::of(&path, recordings) }))
}
