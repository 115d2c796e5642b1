//! The list of the times at which a recording was paused.

/// Each checkpoint has them all.
const MAX_PAUSES: usize = 2048;

/// `ticks` are those of [`rexec_record::stored::schema::Process::pauses`].
pub fn note(ticks: &mut Vec<u64>, is_paused: bool, time: u64) {
    if is_paused != ticks.len().is_multiple_of(2) {
        return;
    }
    if ticks.len() == 2 * MAX_PAUSES {
        let join =
            |&[start, end, next_start, next_end]: &[u64; 4]| [start, end + (next_end - next_start)];
        *ticks = ticks.as_chunks().0.iter().flat_map(join).collect();
    }
    ticks.push(time.max(ticks.last().copied().unwrap_or(0)));
}
