//! What recording has cost the job, from its counts and its collectors' CPU time.

use super::Overhead;
use crate::recording::wrap_up_ns;
use crate::{Job, RankRecording};

/// What the hooks take besides reading the clock, in nanoseconds. These are from `scripts/bench.sh`,
/// with a margin for the caches that a real program leaves cold.
const TIMED_CALL_NS: f64 = 12.0;
const RING_WORD_NS: f64 = 0.7;
const UNTIMED_CALL_NS: f64 = 7.0;
const HEAP_CALL_NS: f64 = 5.0;
const SAMPLE_NS: f64 = 10_000.0;

/// The seconds that its busiest thread has spent in hooks, and those that the collector has taken
/// from its CPUs.
fn seconds_of(recording: &RankRecording) -> Option<(f64, f64)> {
    let measured = recording.overhead()?;
    let hooks = recording.threads().map(|thread| {
        let calls = thread.paths.iter().map(|path| path.calls as f64).sum::<f64>();
        let samples = thread.sampled().count as f64;
        let untimed = thread.untimed_calls as f64;
        (calls - untimed).max(0.0) * (TIMED_CALL_NS + 2.0 * measured.clock_read_ns)
            + untimed * UNTIMED_CALL_NS
            + thread.ring_words as f64 * RING_WORD_NS
            + (thread.allocated.count as f64 + thread.frees as f64) * HEAP_CALL_NS
            + samples * SAMPLE_NS
    });
    let collector = match measured.shared_cpus {
        0 => 0.0,
        cpus => measured.collector_ns as f64 / f64::from(cpus),
    };
    Some((hooks.fold(0.0, f64::max) / 1e9, collector / 1e9))
}

/// `None` for a recording that lacks the figures.
pub fn of(job: &Job) -> Option<Overhead> {
    // The others wait for the rank that is slowed most.
    let ranks = job.recordings.iter().filter_map(seconds_of);
    let (hooks, collector) = ranks.max_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1)))?;
    let run = job.recordings.first()?.folder.parent()?;
    let at_end = wrap_up_ns(run).unwrap_or(0) as f64 / 1e9;
    let during = (hooks + collector).min(0.99 * job.seconds());
    let threads = job.recordings.iter().flat_map(RankRecording::threads);
    Some(Overhead {
        seconds: during + at_end,
        share: (during + at_end) / (job.seconds() - during).max(1e-9),
        hooks,
        collector,
        at_end,
        untimed_calls: threads.map(|thread| thread.untimed_calls).fold(0, u64::saturating_add),
    })
}
