//! What a recording lacks, in words.

use std::ops::Range;

use crate::words::{counted, name_rank_ranges, name_ranks};
use crate::{Alignment, Job, RankRecording};

const MAX_PROBLEMS: usize = 4;

/// `gaps` are the ranks whose timelines have any. `disk_error` is one that may not be recorded.
pub fn degradations(job: &Job, gaps: &[u32], disk_error: Option<&str>) -> Vec<String> {
    let those = |test: &dyn Fn(&RankRecording) -> bool| {
        name_ranks(job.parts.iter().filter(|part| test(part)).map(RankRecording::rank))
    };
    let lost = |part: &RankRecording| {
        part.threads()
            .map(|thread| thread.lost_records)
            .fold(part.checkpoint.unrecorded_calls, u64::saturating_add)
    };
    let mut disk_errors = job.parts.iter().map(|part| part.checkpoint.disk_error.as_str());
    let disk_error = disk_errors.find(|error| !error.is_empty()).or(disk_error);
    let has_gaps = |part: &RankRecording| gaps.binary_search(&part.rank()).is_ok();
    let because = |usual: &str| disk_error.map_or(usual.into(), |error| format!(" ({error})"));
    let all_lost = job.parts.iter().map(lost).fold(0, u64::saturating_add);
    let unbalanced = |part: &RankRecording| {
        let stops = part.processes.iter().map(|it| it.stored.mpi_library.unbalanced_stops);
        stops.fold(0, u64::saturating_add)
    };
    let all_unbalanced = job.parts.iter().map(unbalanced).fold(0, u64::saturating_add);
    let has_unknown_mpi = |part: &RankRecording| {
        part.processes.iter().any(|process| process.stored.mpi_library.is_unknown)
    };
    // Those that cannot be read have their own lines.
    let missing: usize = job.missing_ranks.iter().map(Range::len).sum();
    let with_static_mpi = job.ranks_with_static_mpi();

    let mut problems = job.problems.iter().cloned().chain(job.parts.iter().flat_map(|part| {
        part.problems.iter().map(|problem| format!("rank {}: {problem}", part.rank()))
    }));
    let mut lines: Vec<_> = problems.by_ref().take(MAX_PROBLEMS).collect();
    let more = problems.count();
    lines.extend((more > 0).then(|| format!("{more} more ranks are damaged")));
    let findings = [
        name_rank_ranges(job.missing_ranks.clone()).filter(|_| missing > job.problems.len()).map(|ranks| format!("there is nothing from {ranks}; a rank that starts later will be added")),
        those(&|part| !part.checkpoint.last).map(|ranks| format!("the recording of {ranks} stops before the program's end{}", because(""))),
        those(&|part| lost(part) > 0).map(|ranks| format!("the counts of {ranks} fall short: {all_lost} records could not be kept")),
        those(&|part| part.loses_sight_of_program).map(|ranks| format!("the program of {ranks} is not recorded, or execs one that is not: is it static or setuid, or LD_PRELOAD cleared?")),
        those(&has_unknown_mpi).map(|ranks| format!("the MPI library of {ranks} has no ABI that rexec knows: its calls are timed and counted, but have no peers or sizes")),
        those(&|part| with_static_mpi.contains(&part.rank())).map(|ranks| format!("MPI is linked statically into the program of {ranks}, so its calls cannot be seen; link the shared library")),
        those(&|part| unbalanced(part) > 0).map(|ranks| {
            format!("{} of Tau_stop_class_allocation on {ranks} did not match the latest start", counted(all_unbalanced, "call"))
        }),
        job.alignment.and_then(|it| it.conflict_ns).map(|ns| {
            format!("the hosts' clocks did not run steadily: some messages seem to arrive up to {} before they were sent", Alignment::duration(ns))
        }),
        those(&|part| part.checkpoint.last && has_gaps(part)).map(|ranks| {
            let cause = because(" (from --trace-limit, a slow disk or damaged files)");
            format!("the trace has gaps on {ranks}{cause}; the profiles do not")
        }),
    ];
    lines.extend(findings.into_iter().flatten());
    lines
}
