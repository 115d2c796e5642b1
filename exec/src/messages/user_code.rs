//! Warnings about the program's own code: its patterns, its regions and its delay.

use std::collections::BTreeSet;

use rexec_analysis::humanize::{counted, duration, file_name, name_ranks};
use rexec_analysis::recording::{Imbalance, Instrumented};
use rexec_analysis::{Job, Process};

const MAX_NAMED: usize = 3;

fn some_of(items: impl Iterator<Item = String>, count: usize) -> String {
    let more = if count > MAX_NAMED { " and more" } else { "" };
    items.take(MAX_NAMED).collect::<Vec<_>>().join(", ") + more
}

/// A pattern need only match in one of the ranks, which may run different programs. It is no
/// cause that `helpers`, which are paths of executables, are stripped.
pub fn about_patterns(ranks: &[&Instrumented], helpers: &BTreeSet<&str>) -> Option<String> {
    let first = ranks.first()?;
    let is_everywhere =
        |pattern: &&String| ranks.iter().all(|rank| rank.unmatched.contains(pattern));
    let patterns: Vec<_> = first.unmatched.iter().filter(is_everywhere).collect();
    let cause = match (
        first.unreadable.first(),
        first.stripped.iter().rfind(|it| !helpers.contains(&it[..])),
    ) {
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

/// The executables of all processes but each rank's program: the one that starts MPI, or else the
/// busiest, or else the first that is no shell.
fn helpers(job: &Job) -> BTreeSet<&str> {
    let weight = |it: &&Process| {
        let is_shell = ["sh", "dash", "bash", "zsh"]
            .map(Some)
            .contains(&it.metadata("Executable").map(file_name));
        let cpu_ns = it.threads.iter().map(|it| it.sampled().amount).max();
        (it.world.is_some(), !is_shell, cpu_ns.filter(|_| it.profiled_threads > 0), it.number == 0)
    };
    let programs = job.recordings.iter().filter_map(|it| it.processes.iter().max_by_key(weight));
    let programs = BTreeSet::from_iter(programs.filter_map(|it| it.metadata("Executable")));
    let all = job.processes().filter_map(|(_, it)| it.metadata("Executable"));
    all.filter(|path| !programs.contains(path)).collect()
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
    let (seconds, settings) = (job.seconds(), &job.recordings.first()?.launch.settings);
    let awaited = match settings.iter().any(|it| it.key == "delay") {
        true => "--delay was over",
        false => "any 'rexec resume'",
    };
    (starts.reduce(f64::min)? >= seconds)
        .then(|| format!("the program ended after {}, before {awaited}", duration(seconds)))
}

pub fn warnings(job: &Job) -> impl Iterator<Item = String> {
    let ranks: Vec<_> =
        job.recordings.iter().filter_map(|recording| recording.instrumented()).collect();
    [
        about_patterns(&ranks, &helpers(job)),
        about_skips(&ranks),
        about_regions(job),
        about_metadata(job),
        about_delay(job),
    ]
    .into_iter()
    .flatten()
}
