//! What the threads ran in slow steps and in late ones, beyond what they ran in the others.
//!
//! Only samples of the program's own work count. A step that a busy machine has held up has no more
//! of those, and so is not taken for the code's doing.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::dependencies::Waits;
use crate::locations::{LocationId, Locations};
use crate::report::amounts::Amounts;
use crate::report::library_calls::LibraryCall;
use crate::report::samples;
use crate::trace::{Event, EventKind, Excerpt, Trace};
use crate::{Progress, parallel};

/// The loop is cut into so many parts, of equal numbers of steps.
pub const PARTS: usize = 5;
/// So many recordings are read, at most, for each of the two reasons to choose one.
const MAX_RECORDINGS: usize = 4;
/// A sample of more periods is mostly time for which the whole machine stood still.
const MAX_PERIODS: u64 = 3;

/// The stretches of time to tell apart. Each list is in time order.
pub struct Windows {
    /// Each with its number of steps that are not slow.
    pub parts: [(Range<f64>, f64); PARTS],
    pub slow: Vec<Range<f64>>,
}

/// One thread's CPU seconds, by the innermost frames of its stacks.
pub struct Work {
    pub location: LocationId,
    /// In one step of each part, on average.
    pub parts: [Amounts<u32>; PARTS],
    /// By the index of the slow step.
    pub slow: FxHashMap<usize, Amounts<u32>>,
}

impl Windows {
    pub fn part_at(&self, time: f64) -> Option<usize> {
        self.parts.iter().position(|(span, _)| span.contains(&time))
    }

    fn slow_at(&self, time: f64) -> Option<usize> {
        let index = self.slow.partition_point(|it| it.end <= time);
        self.slow.get(index).filter(|it| it.start <= time).map(|_| index)
    }

    /// That of the `followed` thread, those that it waited for most, and some from all over the job.
    fn recordings(&self, locations: &Locations, waits: &Waits, followed: LocationId) -> Vec<usize> {
        let (mut awaited, count) = (Amounts::default(), locations.by_recording.len());
        for wait in waits.all.iter().filter(|it| it.location == followed) {
            let time = wait.span.start.midpoint(wait.span.end);
            if self.slow_at(time).is_some() || self.part_at(time) == Some(PARTS - 1) {
                awaited.add(locations[wait.partner].recording_index, wait.cost());
            }
        }
        let mut awaited = Vec::from_iter(awaited.0);
        awaited.sort_by(|a, b| b.1.total_cmp(&a.1));
        let awaited = awaited.into_iter().take(MAX_RECORDINGS).map(|(index, _)| index);
        let spread = (0..MAX_RECORDINGS).map(|place| place * count / MAX_RECORDINGS);
        let all = awaited.chain(spread).chain([locations[followed].recording_index]);
        Vec::from_iter(BTreeSet::from_iter(all))
    }

    fn read(
        &self,
        locations: &Locations,
        index: usize,
        excerpt: &Excerpt,
        progress: Progress,
    ) -> Vec<Work> {
        let (ids, recording) =
            (locations.by_recording[index].clone(), &locations.job.recordings[index]);
        // By thread and frame: the seconds of one period.
        let mut periods = FxHashMap::default();
        for (thread, id) in ids.clone().enumerate().filter(|(_, id)| locations[*id].is_program) {
            for sample in locations[id].own_samples() {
                let frame = sample.context.frame;
                if !LibraryCall::of(recording, frame).is_some_and(LibraryCall::is_io) {
                    periods.insert(
                        (thread, frame),
                        samples::seconds(sample) / sample.share.count.max(1) as f64,
                    );
                }
            }
        }
        let new =
            |location| Work { location, parts: Default::default(), slow: FxHashMap::default() };
        let mut threads = Vec::from_iter(ids.map(new));
        for Event { time, thread, kind } in
            Trace::covering(recording, Some(excerpt), progress).into_iter().flatten()
        {
            let EventKind::Sample { frame, periods: count } = kind else { continue };
            let Some(period) = periods.get(&(thread, frame)) else { continue };
            let (time, seconds) =
                (locations.job.seconds_at(time), period * count.min(MAX_PERIODS) as f64);
            match (self.slow_at(time), self.part_at(time)) {
                (Some(step), _) => {
                    threads[thread].slow.entry(step).or_default().add(frame, seconds)
                }
                (None, Some(part)) => {
                    threads[thread].parts[part].add(frame, seconds / self.parts[part].1.max(1.0))
                }
                (None, None) => {}
            }
        }
        threads
    }

    /// Of the threads that are most likely to have more.
    pub fn work(
        &self,
        locations: &Locations,
        waits: &Waits,
        followed: LocationId,
        excerpt: &Excerpt,
        progress: Progress,
    ) -> Vec<Work> {
        let (chosen, mut all) = (self.recordings(locations, waits, followed), Vec::new());
        let read = |place: usize, progress: Progress| {
            self.read(locations, chosen[place], excerpt, progress)
        };
        parallel::each("comparing steps", chosen.len(), progress, read, |threads| {
            all.extend(threads)
        });
        all
    }
}

impl Work {
    /// The stacks that `more` has for longer than one step of a part.
    pub fn beyond(&self, more: &Amounts<u32>, part: usize) -> Amounts<u32> {
        more.0
            .iter()
            .map(|(frame, seconds)| (*frame, seconds - self.parts[part].get(frame)))
            .collect()
    }
}
