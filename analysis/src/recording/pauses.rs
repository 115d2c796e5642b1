//! When a rank was not recorded. Each list of ticks has pauses' starts and ends in turn.

use std::ops::Range;

use rexec_record::stored::schema::{Checkpoint, Window};

use super::Timebase;

/// Version 2 has what `--delay` and `--duration` asked for, in place of the pauses that they made.
pub fn upgrade(checkpoint: &mut Checkpoint) {
    let Some(Window { delay_ns, duration_ns }) = checkpoint.launch.window.take() else { return };
    let (timebase, first) = (Timebase::new(&checkpoint.clock), checkpoint.clock.first.tick);
    let tick = |ns: u64| timebase.tick(timebase.wall_ns(first).saturating_add(ns));
    let delay = [first, tick(delay_ns)].into_iter().filter(|_| delay_ns > 0);
    let end = duration_ns.map(|ns| tick(delay_ns.saturating_add(ns)));
    checkpoint.pauses = delay.chain(end).filter(|it| *it <= checkpoint.clock.last.tick).collect();
}

/// The collector's pauses, as the rank's first and last recorded ticks and the pauses between them.
pub struct Switches<'a> {
    /// `None` if it was never recorded.
    pub start: Option<u64>,
    /// `None` if it was recorded to its end.
    pub end: Option<u64>,
    pub between: &'a [u64],
}

impl<'a> Switches<'a> {
    pub fn of(ticks: &'a [u64], first_tick: u64) -> Self {
        let (start, rest) = match ticks {
            [first] if *first <= first_tick => (None, &[][..]),
            [first, start, rest @ ..] if *first <= first_tick => (Some(*start), rest),
            _ => (Some(first_tick), ticks),
        };
        let (between, end) = rest.split_at(rest.len() & !1);
        Self { start, end: end.first().copied(), between }
    }
}

/// The time that is in a pause of either list.
pub fn union(a: &[u64], b: &[u64]) -> Vec<u64> {
    let span = |ticks: &[u64]| ticks[0]..ticks.get(1).copied().unwrap_or(u64::MAX);
    let mut all: Vec<Range<u64>> = a.chunks(2).chain(b.chunks(2)).map(span).collect();
    all.sort_by_key(|it| it.start);
    all.dedup_by(|later, it| {
        (later.start <= it.end).then(|| it.end = it.end.max(later.end)).is_some()
    });
    all.into_iter().flat_map(|it| [it.start, it.end]).filter(|it| *it != u64::MAX).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_pauses_are_one_and_an_open_one_stays_open() {
        assert_eq!(union(&[1, 4, 8, 9, 12], &[3, 6, 10, 14]), [1, 6, 8, 9, 10]);
    }

    #[test]
    fn pauses_at_the_edges_limit_the_recorded_time() {
        let parts = |ticks| {
            let Switches { start, end, between } = Switches::of(ticks, 5);
            (start, between, end)
        };
        assert_eq!(parts(&[5]), (None, &[][..], None));
        assert_eq!(parts(&[7]), (Some(5), &[][..], Some(7)));
        assert_eq!(parts(&[5, 7, 8, 9, 11]), (Some(7), &[8, 9][..], Some(11)));
    }
}
