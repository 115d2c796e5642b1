//! Warnings about the program's own code: its patterns, its regions and its delay.

use rexec_analysis::Job;
use rexec_analysis::humanize::{counted, duration, file_name, name_ranks};
use rexec_analysis::recording::{Imbalance, Instrumented};

const MAX_NAMED: usize = 3;

fn some_of(items: impl Iterator<Item = String>, count: usize) -> String {
    let more = if count > MAX_NAMED { " and more" } else { "" };
    items.take(MAX_NAMED).collect::<Vec<_>>().join(", ") + more
}

/// A pattern need only match in one of the ranks, which may run different programs.
pub fn about_patterns(ranks: &[&Instrumented]) -> Option<String> {
    let first = ranks.first()?;
    let is_everywhere =
        |pattern: &&String| ranks.iter().all(|rank| rank.unmatched.contains(pattern));
    let patterns: Vec<_> = first.unmatched.iter().filter(is_everywhere).collect();
    let cause = match (first.unreadable.first(), first.stripped.last()) {
        (Some(it), _) => format!("{} cannot be read: {}", it.key, it.value),
        (None, Some(path)) => {
            format!(
                "{} is stripped; use a build with symbols, or give --debug-dirs",
                file_name(path)
            )
        }
        (None, None) => "is it misspelled, inlined everywhere, or in the C library?".into(),
    };
    let named = some_of(patterns.iter().map(|pattern| format!("'{pattern}'")), patterns.len());
    (!patterns.is_empty()).then(|| format!("no function matches {named}: {cause}"))
}

fn about_skips(ranks: &[&Instrumented]) -> Option<String> {
    let rank = ranks.iter().find(|rank| rank.skipped_count > 0)?;
    let named = rank.skipped.iter().map(|it| format!("{} ({})", it.key, it.value));
    Some(format!(
        "skipped {} of {}, which --dry-run lists: {}",
        rank.skipped_count,
        counted(rank.count.saturating_add(rank.skipped_count), "chosen function"),
        some_of(named, rank.skipped_count as usize)
    ))
}

fn about_regions(job: &Job) -> Option<String> {
    let all = job.processes().map(|(recording, it)| (recording, it.rank, &it.annotations));
    let unbalanced: Vec<_> = all.filter(|(.., it)| it.imbalance_count > 0).collect();
    let &(recording, rank, first) = unbalanced.first()?;
    let what = match first.imbalance() {
        Imbalance::NeverEnded => "was never ended",
        Imbalance::NeverBegun => "was ended on a thread that had not begun it",
        Imbalance::Overlapping => "was ended before one that began inside it",
        Imbalance::TooDeep => "began inside 1000 that were never ended",
    };
    let count = unbalanced.iter().map(|(.., it)| it.imbalance_count).fold(0, u64::saturating_add);
    let others =
        if count > 1 { format!(" (the first of {count} such cases)") } else { String::new() };
    let name = recording.name(first.unbalanced_name);
    Some(format!("regions are unbalanced: on rank {rank}, '{name}' {what}{others}"))
}

fn about_metadata(job: &Job) -> Option<String> {
    let cut = job.processes().filter(|(_, it)| it.annotations.metadata_left_out > 0);
    let ranks = name_ranks(cut.map(|(_, process)| process.rank))?;
    Some(format!("some metadata of {ranks} is left out: a process may have 32 KiB"))
}

fn about_delay(job: &Job) -> Option<String> {
    let starts = job.recordings.iter().filter_map(|it| Some(job.recorded_interval(it)?.start));
    let seconds = job.seconds();
    (starts.reduce(f64::min)? >= seconds)
        .then(|| format!("the program ended after {}, before --delay was over", duration(seconds)))
}

pub fn warnings(job: &Job) -> impl Iterator<Item = String> {
    let ranks: Vec<_> =
        job.recordings.iter().filter_map(|recording| recording.instrumented()).collect();
    [
        about_patterns(&ranks),
        about_skips(&ranks),
        about_regions(job),
        about_metadata(job),
        about_delay(job),
    ]
    .into_iter()
    .flatten()
}
