//! What a recording lacks, in words.

use std::ops::Range;

use super::{Job, RankRecording};
use crate::humanize::{counted, name_rank_ranges, name_ranks, uncertainty};

const MAX_PROBLEMS: usize = 4;

impl Job {
    /// A line for each way in which the recording falls short. `gaps` are the ranks whose timelines
    /// have any. `disk_error` is an error that the recording may have had no room to store.
    pub fn warnings(&self, gaps: &[u32], disk_error: Option<&str>) -> Vec<String> {
        let all = || self.recordings.iter();
        let those = |test: &dyn Fn(&RankRecording) -> bool| {
            name_ranks(all().filter(|it| test(it)).map(RankRecording::rank))
        };
        let lost = |it: &RankRecording| {
            it.threads().map(|it| it.lost_records).fold(it.unrecorded_calls(), u64::saturating_add)
        };
        let mut disk_errors = all().map(|it| it.checkpoint.disk_error.as_str());
        let disk_error = disk_errors.find(|error| !error.is_empty()).or(disk_error);
        let has_gaps = |it: &RankRecording| gaps.binary_search(&it.rank()).is_ok();
        let because = |usual: &str| disk_error.map_or(usual.into(), |error| format!(" ({error})"));
        let all_lost = all().map(lost).fold(0, u64::saturating_add);
        let unbalanced = |it: &RankRecording| {
            let stops = it.processes.iter().map(|it| it.mpi_library.unbalanced_stops);
            stops.fold(0, u64::saturating_add)
        };
        let all_unbalanced = all().map(unbalanced).fold(0, u64::saturating_add);
        let has_unknown_mpi =
            |it: &RankRecording| it.processes.iter().any(|process| process.mpi_library.is_unknown);
        // Those that cannot be read have their own lines.
        let missing: usize = self.missing_ranks.iter().map(Range::len).sum();
        let with_static_mpi = self.ranks_with_static_mpi();

        let damage =
            |it: &RankRecording| Some(format!("rank {}: {}", it.rank(), it.problem.as_ref()?));
        let mut problems = self.problems.iter().cloned().chain(all().filter_map(damage));
        let mut lines: Vec<_> = problems.by_ref().take(MAX_PROBLEMS).collect();
        let more = problems.count();
        lines.extend((more > 0).then(|| format!("{more} more ranks are damaged")));
        let others = [
        name_rank_ranges(self.missing_ranks.clone()).filter(|_| missing > self.problems.len()).map(|ranks| format!("there is nothing from {ranks}; a rank that starts later will be added")),
        those(&|it| !it.is_finished).map(|ranks| format!("the recording of {ranks} stops before the program's end{}", because(""))),
        those(&|it| lost(it) > 0).map(|ranks| format!("the counts of {ranks} fall short: {all_lost} records could not be kept")),
        those(&|it| it.misses_program).map(|ranks| format!("the program of {ranks} is not recorded, or execs one that is not: is it static or setuid, or LD_PRELOAD cleared?")),
        those(&has_unknown_mpi).map(|ranks| format!("the MPI library of {ranks} has no ABI that rexec knows: its calls are timed and counted, but have no peers or sizes")),
        those(&|it| with_static_mpi.contains(&it.rank())).map(|ranks| format!("MPI is linked statically into the program of {ranks}, and none of its calls was recorded; that takes its symbols")),
        those(&|it| unbalanced(it) > 0).map(|ranks| {
            format!("{} of Tau_stop_class_allocation on {ranks} did not match the latest start", counted(all_unbalanced, "call"))
        }),
        self.alignment.and_then(|it| it.conflict_ns).map(|ns| {
            format!("the hosts' clocks did not run steadily: some messages seem to arrive up to {} before they were sent", uncertainty(ns))
        }),
        those(&|it| it.is_finished && has_gaps(it)).map(|ranks| {
            let cause = because(" (from --trace-limit, a slow disk or damaged files)");
            format!("the trace has gaps on {ranks}{cause}; the profiles do not")
        }),
    ];
        lines.extend(others.into_iter().flatten());
        lines
    }
}
