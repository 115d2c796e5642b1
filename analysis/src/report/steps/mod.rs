//! How long the main loop's steps took, which were slow, and whether the code did more in those.

mod model;
mod work;

use std::ops::Range;

pub use self::model::*;
use self::work::{PARTS, Windows, Work};
use super::amounts::Amounts;
use super::culprit_code::CulpritCode;
use crate::Progress;
use crate::dependencies::Waits;
use crate::locations::{LocationId, Locations};
use crate::spans::length;
use crate::steps::{Basis, MainLoop, Run};
use crate::trace::Excerpt;

/// If steps of the usual length take less of a loop's time, they are pieces of something else.
const MIN_USUAL: f64 = 0.2;
/// A finding on steps costs this share of the loop's time.
pub const MIN_COST: f64 = 0.05;
/// A slow step takes so many times as long as those around it, and a thread so much more CPU time.
const SLOW_FACTOR: f64 = 3.0;
/// A shorter delay is one tick or one interrupt.
const MIN_DELAY: f64 = 1e-3;
/// Less extra work may be a stray sample or two.
const MIN_EXTRA_WORK: f64 = 0.012;
/// The extra work must be this much of the delay. On a busy machine, the rest is queueing.
const MIN_EXPLAINED: f64 = 0.2;
/// The last part's steps do so many times the work of the first's, if they have grown steadily, or
/// else at once. A core's speed can change twofold, but seldom does so bit by bit.
const STEADY_GROWTH: f64 = 1.5;
const SUDDEN_GROWTH: f64 = 2.5;
/// The last part must have this much CPU time, for its samples to show a trend.
const MIN_TREND_WORK: f64 = 0.08;
const MAX_CHUNKS: usize = 20;
const MAX_SLOW: usize = 50;
const MAX_GROUPS: usize = 400;

/// What a thread has run for longer in some steps.
pub struct Extra {
    pub location: LocationId,
    /// CPU seconds in one step, by the innermost frames of its stacks.
    pub stacks: Amounts<u32>,
    seconds: f64,
    /// Those of the ranks that were read which have at least half as much.
    pub ranks: Vec<u32>,
}

pub struct Slow {
    pub number: u64,
    pub span: Range<f64>,
    /// Of the steps around it.
    pub typical: f64,
    pub extra: Option<Extra>,
}

/// A main loop, with all that the report and the findings say of it.
pub struct Timing {
    pub main_loop: MainLoop,
    /// For each twentieth of the loop: its number of steps, and their median.
    pub levels: Vec<(f64, f64)>,
    /// In time order.
    pub slow: Vec<Slow>,
    /// Of the last part over the first.
    pub growth: Option<Extra>,
}

fn median(runs: &[Run]) -> f64 {
    let mut lengths = Vec::from_iter(runs.iter().map(Run::typical));
    let middle = lengths.len() / 2;
    *lengths.select_nth_unstable_by(middle, f64::total_cmp).1
}

fn count(runs: &[Run]) -> u64 {
    runs.iter().map(|run| run.count).sum()
}

/// Up to `most` slices of nearly equal length, each of at least `least` runs if there are so many.
fn chunks(runs: &[Run], least: usize, most: usize) -> impl Iterator<Item = &[Run]> {
    let count = (runs.len() / least).clamp(1, most);
    (0..count).map(move |place| &runs[place * runs.len() / count..(place + 1) * runs.len() / count])
}

fn slow_steps(runs: &[Run]) -> Vec<Slow> {
    let of_chunk = |chunk: &[Run]| {
        let typical = median(chunk);
        let is_slow =
            |it: &Range<f64>| length(it) >= (SLOW_FACTOR * typical).max(typical + MIN_DELAY);
        let slow = chunk.iter().map(|run| run.longest.clone()).filter(|(_, span)| is_slow(span));
        Vec::from_iter(slow.map(|(number, span)| Slow { number, span, typical, extra: None }))
    };
    chunks(runs, 12, MAX_CHUNKS).flat_map(of_chunk).collect()
}

impl Slow {
    /// How much longer it took than those around it.
    pub fn delay(&self) -> f64 {
        length(&self.span) - self.typical
    }

    fn extra_of(&self, work: &Work, index: usize, part: usize) -> Option<Extra> {
        let (during, usual) = (work.slow.get(&index)?, work.parts[part].total());
        let seconds = during.total() - usual;
        let least =
            ((SLOW_FACTOR - 1.0) * usual).max(MIN_EXTRA_WORK).max(MIN_EXPLAINED * self.delay());
        (seconds >= least).then(|| Extra {
            location: work.location,
            stacks: work.beyond(during, part),
            seconds,
            ranks: Vec::new(),
        })
    }
}

fn largest(locations: &Locations, extras: impl Iterator<Item = Extra>) -> Option<Extra> {
    let extras = Vec::from_iter(extras);
    let ranks =
        Amounts::from_iter(extras.iter().map(|it| (locations[it.location].rank(), it.seconds)));
    let largest = extras.into_iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds))?;
    Some(Extra { ranks: ranks.leaders(0.5), ..largest })
}

impl Timing {
    /// The timelines are searched for extra work only if that could be `min_share` of the loop.
    pub fn of(
        locations: &Locations,
        waits: &Waits,
        excerpt: &Excerpt,
        min_share: f64,
        progress: Progress,
    ) -> Option<Self> {
        let main_loop = MainLoop::find(locations, excerpt, progress)?;
        let level = |chunk: &[Run]| (count(chunk) as f64, median(chunk));
        let levels = chunks(&main_loop.runs, 3, MAX_CHUNKS).map(level).collect();
        let mut timing =
            Self { slow: slow_steps(&main_loop.runs), main_loop, levels, growth: None };
        let usual = timing.levels.iter().map(|(count, level)| count * level).sum::<f64>();
        if usual < MIN_USUAL * timing.main_loop.runs.iter().map(|it| length(&it.span)).sum::<f64>()
        {
            return None;
        }
        let (first, last) = timing.first_and_last();
        let delays = timing.slow.iter().map(Slow::delay).sum::<f64>();
        let has_slowed = last >= STEADY_GROWTH * first;
        if has_slowed || delays > min_share * length(&timing.span()) {
            let windows = timing.windows();
            let all = windows.work(locations, waits, timing.main_loop.location, excerpt, progress);
            for (index, slow) in timing.slow.iter_mut().enumerate() {
                let part = windows.part_at(slow.span.start).unwrap_or_default();
                slow.extra = largest(
                    locations,
                    all.iter().filter_map(|work| slow.extra_of(work, index, part)),
                );
            }
            let grown = all.iter().filter_map(|work| timing.growth_of(work, &windows));
            timing.growth = largest(locations, grown).filter(|_| has_slowed);
        }
        Some(timing)
    }

    /// The typical step at the loop's start, and at its end.
    pub fn first_and_last(&self) -> (f64, f64) {
        (self.levels[0].1, self.levels[self.levels.len() - 1].1)
    }

    pub fn span(&self) -> Range<f64> {
        let runs = &self.main_loop.runs;
        runs[0].span.start..runs[runs.len() - 1].span.end
    }

    fn windows(&self) -> Windows {
        let runs = &self.main_loop.runs;
        let part = |place: usize| {
            let runs = &runs[place * runs.len() / PARTS..(place + 1) * runs.len() / PARTS];
            let span =
                runs.first().zip(runs.last()).map_or(0.0..0.0, |(a, b)| a.span.start..b.span.end);
            let slow = self.slow.iter().filter(|it| span.contains(&it.span.start)).count();
            (span, count(runs) as f64 - slow as f64)
        };
        Windows {
            parts: std::array::from_fn(part),
            slow: self.slow.iter().map(|it| it.span.clone()).collect(),
        }
    }

    fn growth_of(&self, work: &Work, windows: &Windows) -> Option<Extra> {
        let parts = work.parts.each_ref().map(Amounts::total);
        let [first, .., before_last, last] = parts;
        let rises = parts.windows(2).filter(|it| it[1] > 1.05 * it[0]).count();
        let falls = parts.windows(2).any(|it| it[1] < 0.9 * it[0]);
        // A gap may hide all of a steady rise.
        let has_gap = self.main_loop.count > count(&self.main_loop.runs);
        let is_steady = !falls && (rises >= 3 || has_gap) && last >= STEADY_GROWTH * first;
        let is_sudden = last >= SUDDEN_GROWTH * first && before_last >= STEADY_GROWTH * first;
        let (first_step, last_step) = self.first_and_last();
        let is_shown = last * windows.parts[PARTS - 1].1 >= MIN_TREND_WORK
            && last - first >= MIN_EXPLAINED * (last_step - first_step);
        (is_shown && (is_steady || is_sudden)).then(|| Extra {
            location: work.location,
            stacks: work.beyond(&work.parts[PARTS - 1], 0),
            seconds: last - first,
            ranks: Vec::new(),
        })
    }

    /// The distance between the slow steps that did more, if that is nearly always the same.
    pub fn slow_period(&self) -> Option<u64> {
        let numbers =
            Vec::from_iter(self.slow.iter().filter(|it| it.extra.is_some()).map(|it| it.number));
        let mut distances = Vec::from_iter(numbers.windows(2).map(|it| it[1] - it[0]));
        distances.sort_unstable();
        let period = *distances.get(distances.len() / 2).filter(|_| distances.len() > 1)?;
        let regular = distances.iter().filter(|it| **it == period).count();
        (period > 1 && 5 * regular >= 4 * distances.len()).then_some(period)
    }

    pub fn finish(&self, locations: &Locations) -> Steps {
        let MainLoop { location, basis, marker, runs, .. } = &self.main_loop;
        let describe = |extra: &Extra| ExtraWork {
            rank: locations[extra.location].rank(),
            seconds: extra.seconds,
            frames: CulpritCode::of(locations[extra.location].recording, &extra.stacks).frames(),
        };
        let mut slow = Vec::from_iter(&self.slow);
        slow.sort_by(|a, b| {
            (b.extra.is_some().cmp(&a.extra.is_some())).then(b.delay().total_cmp(&a.delay()))
        });
        let slow_step = |it: &Slow| SlowStep {
            number: it.number,
            start: it.span.start,
            seconds: length(&it.span),
            work: it.extra.as_ref().map(describe),
        };
        // No group reaches across a gap.
        let pieces = runs.chunk_by(|a, b| a.number + a.count == b.number);
        let series = pieces.flat_map(|it| it.chunks(runs.len().div_ceil(MAX_GROUPS))).map(group);
        let (all, (first_seconds, last_seconds)) = (group(runs), self.first_and_last());
        Steps {
            basis: match basis {
                Basis::Region => "region",
                Basis::Calls => "calls",
                Basis::Samples => "samples",
            },
            marker: marker.clone(),
            rank: locations[*location].rank(),
            count: self.main_loop.count,
            timed_count: all.count,
            startup_seconds: all.start,
            seconds: length(&self.span()),
            typical_seconds: all.typical_seconds,
            least_seconds: all.least_seconds,
            most_seconds: all.most_seconds,
            first_seconds,
            last_seconds,
            grew: self.growth.as_ref().map(describe),
            slow_count: slow.len() as u64,
            slow_period: self.slow_period(),
            slow: slow.into_iter().take(MAX_SLOW).map(slow_step).collect(),
            series: series.collect(),
        }
    }
}

fn group(runs: &[Run]) -> StepGroup {
    // The first step is known only from its first call or sample on, and the last up to its last.
    let whole =
        runs.iter().skip(usize::from(runs.len() > 2)).take(runs.len().saturating_sub(2).max(1));
    StepGroup {
        number: runs[0].number,
        count: count(runs),
        start: runs[0].span.start,
        least_seconds: whole.map(Run::typical).fold(median(runs), f64::min),
        typical_seconds: median(runs),
        most_seconds: runs.iter().map(|it| length(&it.longest.1)).fold(0.0, f64::max),
    }
}
