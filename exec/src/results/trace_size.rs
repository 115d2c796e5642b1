//! How large a trace the end of a job can afford.

use rexec_analysis::{Job, parallel};

/// Perfetto's UI still opens this many.
pub const MAX_SLICES: u64 = 5_000_000;
/// A job may wait so long for its outputs, or else this share of its length.
const ALLOWED_SECONDS: f64 = 0.5;
const ALLOWED_SHARE: f64 = 0.02;
/// Choosing, writing and examining a slice takes a third of this on a recent core. The rest is
/// for a slow or busy one, and for the symbols and profiles.
const SECONDS_PER_SLICE: f64 = 1.2e-6;

pub fn affordable_slices(job: &Job) -> u64 {
    // A rank's timeline is read on one core.
    let cores = parallel::cores().min(job.recordings.len());
    let seconds = ALLOWED_SECONDS.max(ALLOWED_SHARE * job.seconds()) * cores as f64;
    ((seconds / SECONDS_PER_SLICE) as u64).min(MAX_SLICES)
}
