//! Correcting clocks that are far off, from the checkpoints alone.
//!
//! It needs no timeline and no message, so it also serves a job that is large, stuck or without
//! MPI. A clock is moved only if it is provably wrong.

use rustc_hash::FxHashMap;

use super::RankRecording;

/// No rank leaves `MPI_Init` before all have entered it, give or take this much.
const INIT_SLACK_NS: i64 = 1_000_000_000;

/// What must be added to the clock of `recording` to get that of `first`.
fn shift_ns(recording: &RankRecording, first: &RankRecording) -> i64 {
    let by_files = || {
        let [own, first] = [recording.launch.file_clock?, first.launch.file_clock?];
        let shift = own.ahead_ns.wrapping_sub(first.ahead_ns);
        (shift.unsigned_abs() > own.uncertainty_ns.saturating_add(first.uncertainty_ns))
            .then_some(shift)
    };
    let shift = by_files().unwrap_or(0);
    // On Lustre and GPFS each host stamps its own files, which then tell nothing.
    let init = |recording: &RankRecording| {
        let mut worlds = recording.processes.iter().filter_map(|process| process.world);
        let world = worlds.find(|world| world.size > 1 && world.init_end > 0)?;
        Some([world.init_start, world.init_end].map(|tick| recording.timebase.wall_ns(tick) as i64))
    };
    let (Some([start, end]), Some([first_start, first_end])) = (init(recording), init(first))
    else {
        return shift;
    };
    let least = first_start.wrapping_sub(end).saturating_sub(INIT_SLACK_NS);
    let most = first_end.wrapping_sub(start).saturating_add(INIT_SLACK_NS);
    if (least..=most).contains(&shift) { shift } else { first_end.wrapping_sub(end) }
}

/// Puts all hosts on about the clock of the first recording.
pub fn align(recordings: &mut [RankRecording]) {
    let mut shifts = FxHashMap::default();
    for it in recordings.iter() {
        shifts.entry(it.clock.domain.clone()).or_insert_with(|| shift_ns(it, &recordings[0]));
    }
    for it in recordings {
        it.timebase = it.timebase.corrected(0, shifts[&it.clock.domain] as f64, 0.0);
    }
}
