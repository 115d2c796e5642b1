//! The lines that tell how a job died.

use std::collections::{BTreeMap, BTreeSet};

use rexec_analysis::humanize::{file_name, name_ranks};
use rexec_analysis::recording::ExitKind;
use rexec_analysis::recording::stacks::Place;
use rexec_analysis::{Job, Process, RankRecording};

const MAX_FRAMES: usize = 5;
const RUNTIMES: [&str; 5] = ["libc.so", "libstdc++", "libc++", "libgcc_s", "libgfortran"];

pub fn first_crash(job: &Job) -> Option<(&RankRecording, &Process)> {
    let crashes = job.processes().filter(|(_, process)| process.crash.is_some());
    crashes.min_by_key(|(recording, process)| {
        (!recording.is_principal(process), recording.timebase.wall_ns(process.ended))
    })
}

/// The first crash with its stack, unless that rank has `told` of it; the ranks by their other ways
/// to fail; and those that left children.
pub fn lines(job: &Job, told: Option<u32>) -> Vec<String> {
    let first = first_crash(job);
    let mut ranks_by_death = BTreeMap::<String, BTreeSet<u32>>::new();
    for (recording, process) in job.processes() {
        if let Some(death) = recording.failure_of(process)
            && first.is_none_or(|(_, first)| !std::ptr::eq(first, process))
        {
            ranks_by_death.entry(death).or_default().insert(process.rank);
        }
    }
    let others = ranks_by_death.into_iter().filter_map(|(death, ranks)| {
        let ranks = name_ranks(ranks)?;
        Some(format!("{ranks}: {death}"))
    });
    let outlived = job.processes().filter(|(_, it)| it.exit_kind == ExitKind::Outlived);
    let outlived: BTreeSet<_> = outlived.map(|(_, process)| process.rank).collect();
    let outlived = name_ranks(outlived)
        .map(|ranks| format!("{ranks}: children ran on, and are recorded up to the program's end"));
    let crash = first.filter(|(_, it)| told != Some(it.rank)).map(crash_line);
    crash.into_iter().chain(others).chain(outlived).collect()
}

pub fn crash_line((recording, process): (&RankRecording, &Process)) -> String {
    let stack = recording.crash_stack(process);
    // Of a runtime's own frames, as in `abort`, only the one that the program called says anything.
    let in_runtime =
        |place: &&Place| RUNTIMES.iter().any(|name| file_name(&place.module).starts_with(name));
    let stack = &stack[stack.iter().take_while(in_runtime).count().saturating_sub(1)..];
    let to_main = stack.iter().position(|place| place.function == "main").map(|main| main + 1);
    let shown = stack.iter().take(to_main.unwrap_or(usize::MAX).min(MAX_FRAMES));
    let shown: Vec<_> = shown.map(Place::to_string).collect();
    let helper = match recording.is_principal(process) {
        true => String::new(),
        false => format!("{} ", file_name(process.metadata("Executable").unwrap_or("a child"))),
    };
    format!("rank {}: {helper}{} in {}", process.rank, process.ending(), shown.join(" < "))
}
