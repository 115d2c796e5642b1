//! What is said about a job's heap, and about threads that could not be measured as planned.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use rexec_analysis::recording::stacks::Weight;
use rexec_analysis::recording::{Degradation, Tally};
use rexec_analysis::{Job, Process, RankRecording};

pub fn warnings(job: &Job) -> Vec<String> {
    let lines = [
        (Degradation::NotSampled, "got no timer and have no samples (see ulimit -i)"),
        (
            Degradation::SampledByTimer,
            "got no perf event and were sampled by a CPU-time timer (see ulimit -l)",
        ),
        (
            Degradation::Multiplexed,
            "had more metrics than the CPU has counters, so their counts are estimates",
        ),
        (
            Degradation::SpawnNotRecorded,
            "have spawned ranks that are not recorded; give the program's full path, and no rexec before it",
        ),
        (Degradation::MetricStopped, "could not read every metric to the end (see ulimit -n)"),
        (
            Degradation::HeapLevelUnknown,
            "use an allocator without malloc_usable_size, so the heap's level is unknown",
        ),
        (
            Degradation::Withdrawn,
            "set up a sandbox or a raw clone, so nothing later in their process is recorded",
        ),
        (
            Degradation::NotPatched,
            "could not patch all chosen functions: the system forbids it, or a debugger was there first",
        ),
        (
            Degradation::MpiNotPatched,
            "could not patch all of the statically linked MPI, so calls are missing; link its shared library",
        ),
        (
            Degradation::NotTimed,
            "called instrumented functions from over 65,535 places, so some calls are counted but not timed",
        ),
        (
            Degradation::PythonUnknown,
            "ran a Python whose calls cannot be recorded; that takes CPython 3.9 to 3.15, with its GIL",
        ),
        (
            Degradation::PythonTakenOver,
            "met a Python profiler or audit hook of the program's own, so some Python calls are not recorded",
        ),
    ];
    let line = |(degradation, what): (Degradation, &str)| {
        let threads = || job.recordings.iter().flat_map(|recording| recording.threads());
        let count = threads().filter(|thread| thread.degradations.contains(&degradation)).count();
        (count > 0).then(|| format!("{count} of {} threads {what}", threads().count()))
    };
    lines.into_iter().filter_map(line).collect()
}

/// The largest heap, and all leaks. Empty unless every allocation was recorded.
pub fn heap_lines(job: &Job) -> Vec<String> {
    let exact = || {
        job.processes()
            .filter(|(recording, it)| recording.launch.every_allocation && !it.is_mpi_daemon())
    };
    let held = |weight, processes: &mut dyn Iterator<Item = (&RankRecording, &Process)>| {
        let (mut all, mut by_place) = (Tally::default(), BTreeMap::<String, u64>::new());
        for (recording, process) in processes {
            for (frame, share) in process.weigh(weight) {
                all.add(share);
                let innermost = || recording.leaf(frame).pop();
                let place = recording.user_frames(frame).into_iter().next().or_else(innermost);
                *by_place.entry(place.map(|it| it.to_string()).unwrap_or_default()).or_default() +=
                    share.amount;
            }
        }
        let size = |bytes| ByteSize(bytes).display().si();
        let (place, most) = by_place.into_iter().max_by_key(|(_, bytes)| *bytes)?;
        let blocks = if all.count == 1 { "block" } else { "blocks" };
        // The report counts in powers of 1024.
        let in_report = (all.amount >= 1 << 20).then(|| format!(" ({})", ByteSize(all.amount)));
        Some(format!(
            "{}{} in {} {blocks}, {} of it from {place}",
            size(all.amount),
            in_report.unwrap_or_default(),
            all.count,
            size(most)
        ))
    };
    let Some(largest) = exact().max_by_key(|(_, process)| process.heap.peak_bytes) else {
        return Vec::new();
    };
    let peak = held(Weight::Peak, &mut [largest].into_iter());
    let leaks = held(Weight::Leaked, &mut exact()).map(|leaks| match exact().count() {
        1 => leaks,
        count => format!("{leaks}; that is the sum of {count} processes"),
    });
    let peak = peak.map(|peak| format!("heap peak, on rank {}: {peak}", largest.1.rank));
    peak.into_iter()
        .chain([format!("never freed: {}", leaks.as_deref().unwrap_or("nothing"))])
        .collect()
}
