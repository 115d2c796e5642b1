//! Empty profiles for ranks that have none. Without them, pprof silently stops at the first missing rank.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::PathBuf;

use rexec_analysis::Job;

use super::metadata::{RUN_KEY, attribute};

const MAX_PLACEHOLDERS: u32 = 100_000;
const MARK: &str = "<attribute><name>rexec Missing Rank</name><value>on</value></attribute>";

/// The paths and texts of the files, below the highest of the `ranks` that have profiles.
pub fn files(job: &Job, ranks: impl Iterator<Item = u32>) -> Vec<(PathBuf, String)> {
    let ranks: BTreeSet<_> = ranks.collect();
    // A rank that is not below the job's size comes from a stray variable, and may be huge.
    let end = ranks
        .range(..job.size().min(ranks.len() as u32 + MAX_PLACEHOLDERS))
        .next_back()
        .copied()
        .unwrap_or(0);
    let metrics: BTreeMap<_, _> =
        super::profiles(job).map(|it| (it.path().with_file_name(""), it.metric_name())).collect();
    let files_of = |rank| {
        metrics.iter().map(move |(folder, metric)| {
            (folder.join(format!("profile.{rank}.0.0")), placeholder(job, metric))
        })
    };
    (0..end).filter(|rank| !ranks.contains(rank)).flat_map(files_of).collect()
}

fn placeholder(job: &Job, name: &str) -> String {
    let (metric, run) = (attribute("Metric Name", name), attribute(RUN_KEY, &job.name));
    format!(
        "1 templated_functions_MULTI_{name}\n\
         # Name Calls Subrs Excl Incl ProfileCalls # <metadata>{metric}{MARK}{run}</metadata>\n\
         \".TAU application\" 1 0 0 0 0 GROUP=\"TAU_UTILITY\" \n\
         0 aggregates\n"
    )
}

/// Whether a profile is such a file. A rank that comes late replaces it.
pub fn is_placeholder(profile: impl Read) -> io::Result<bool> {
    let mut start = Vec::new();
    profile.take(256).read_to_end(&mut start)?;
    Ok(String::from_utf8_lossy(&start).contains(MARK))
}
