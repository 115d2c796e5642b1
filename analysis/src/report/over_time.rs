//! What the ranks did in each of the equal *bins* of a job's time, and in which code.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::amounts::Amounts;
use super::code::users_line;
use crate::locations::{Location, Locations, Role, SiteId, Split};
use crate::recording::Category;
use crate::trace::{Event, EventKind, Excerpt, Window};
use crate::{Progress, parallel};

/// How many bins there are.
pub const BINS: usize = 240;

/// A job's activity over time.
pub struct OverTime {
    /// In seconds since the job's start.
    pub span: Range<f64>,
    /// Groups of neighbouring ranks, in order.
    pub rows: Vec<RankGroup>,
    /// By bin: the seconds of each function, as among the hot functions.
    pub functions: Vec<Vec<(String, f64)>>,
    /// The same for the innermost line of the user's own code.
    pub lines: Vec<Vec<(String, f64)>>,
    /// The same for call sites.
    pub calls: Vec<Vec<(String, f64)>>,
    /// Some rank has no timeline for some of the time.
    pub has_gaps: bool,
}

/// The ranks of one row.
pub struct RankGroup {
    /// The lowest.
    pub first: u32,
    /// The highest.
    pub last: u32,
    /// For each of [`Split::parts`] and each bin, added up over threads.
    pub seconds: Vec<Vec<f64>>,
}

#[derive(Clone, Copy)]
struct Bins {
    start: f64,
    length: f64,
}

impl Bins {
    fn at(self, time: f64) -> usize {
        (((time - self.start) / self.length) as usize).min(BINS - 1)
    }

    /// The bins that `span` touches, each with the seconds that lie in it.
    fn divide(self, span: Range<f64>) -> impl Iterator<Item = (usize, f64)> {
        (self.at(span.start)..=self.at(span.end)).map(move |bin| {
            let start = self.start + bin as f64 * self.length;
            (bin, (span.end.min(start + self.length) - span.start.max(start)).max(0.0))
        })
    }
}

/// One thread's seconds.
#[derive(Default)]
struct Reading {
    /// The open calls, outermost first: the site, and since when it has been the innermost.
    open: Vec<(SiteId, f64)>,
    /// For each open call or region, whether it is in `open`.
    is_listed: Vec<bool>,
    /// The samples in the outermost open call, each with its bin, its frame and its periods.
    inside: Vec<(usize, u32, u64)>,
    calls: FxHashMap<(usize, SiteId), f64>,
    periods: FxHashMap<(usize, u32), u64>,
    gaps: Vec<Range<f64>>,
    gap_end: f64,
}

impl Reading {
    fn add_call(&mut self, site: SiteId, span: Range<f64>, busy: f64, bins: Bins) {
        for (bin, seconds) in bins.divide(span.start.max(self.gap_end)..span.end) {
            *self.calls.entry((bin, site)).or_default() += busy * seconds;
        }
    }

    fn add_sample(&mut self, (bin, frame, periods): (usize, u32, u64)) {
        let count = self.periods.entry((bin, frame)).or_default();
        *count = count.saturating_add(periods);
    }
}

/// By thread. Empty for a recording without a timeline.
fn read(locations: &Locations, index: usize, bins: Bins, progress: Progress) -> Vec<Reading> {
    let (job, sites) = (locations.job, locations.sites.of_recording(index));
    let (recording, excerpt) = (&job.recordings[index], Excerpt::between(job.bounds_ns.clone()));
    let window = recording.launch.traced.then(|| Window::new(recording, &excerpt, progress));
    let Some(Ok(mut window)) = window else { return Vec::new() };
    let mut threads = Vec::from_iter(recording.threads().map(|_| Reading::default()));
    while let Some((&Event { time, thread, kind }, details)) = window.next_with_details() {
        let (it, now) = (&mut threads[thread], job.seconds_at(time));
        match kind {
            EventKind::Enter { site } => {
                let id = sites[site as usize];
                let site = &locations.sites[id];
                // As in the totals, a call inside a call is part of it, unless it is a callback's.
                let is_listed = site.category == Category::Mpi
                    || (it.open.is_empty() && site.role != Role::Routine);
                it.is_listed.push(is_listed);
                if is_listed {
                    if let Some(&(outer, since)) = it.open.last() {
                        it.add_call(outer, since..now, 1.0, bins);
                    }
                    it.open.push((id, now));
                }
            }
            EventKind::Leave { .. } if it.is_listed.pop() == Some(true) => {
                let Some((site, since)) = it.open.pop() else { continue };
                let folded = details.iter().find_map(|detail| match detail {
                    EventKind::Folded { busy_ns, .. } => Some(*busy_ns as f64 / 1e9),
                    _ => None,
                });
                let busy = folded.map_or(1.0, |it| super::amounts::share(it, now - since));
                it.add_call(site, since..now, busy, bins);
                it.open.last_mut().into_iter().for_each(|outer| outer.1 = now);
                // A folded run of polls also spans the program's work between them.
                for sample in std::mem::take(&mut it.inside).into_iter().filter(|_| busy < 0.5) {
                    it.add_sample(sample);
                }
            }
            EventKind::Sample { frame, periods } => match it.open.is_empty() {
                true => it.add_sample((bins.at(now), frame, periods)),
                false => it.inside.push((bins.at(now), frame, periods)),
            },
            EventKind::Gap { until, .. } => {
                it.gap_end = job.seconds_at(until);
                it.gaps.push(now..it.gap_end);
            }
            _ => {}
        }
    }
    threads
}

/// The seconds of each bin in which the thread was recorded, and has a timeline.
fn recorded(location: &Location, gaps: &[Range<f64>], bins: Bins) -> Vec<f64> {
    let mut seconds = vec![0.0; BINS];
    bins.divide(location.life.clone()).for_each(|(bin, it)| seconds[bin] += it);
    for span in location.pauses().chain(gaps.iter().cloned()) {
        let span = span.start.max(location.life.start)..span.end.min(location.life.end);
        bins.divide(span).for_each(|(bin, it)| seconds[bin] = (seconds[bin] - it).max(0.0));
    }
    seconds
}

/// Its index in [`Split::parts`], if it is not part of compute.
fn part_of(role: Role) -> Option<usize> {
    let mut split = Split::default();
    *split.part_of(role)? = 1.0;
    split.parts().iter().position(|(_, seconds)| *seconds > 0.0)
}

/// Each name is stored once, however many bins and ranks have it.
#[derive(Default)]
struct HotCode(BTreeMap<String, FxHashMap<usize, f64>>);

impl HotCode {
    fn add(&mut self, name: &str, bin: usize, seconds: f64) {
        let bins = match self.0.get_mut(name) {
            Some(bins) => bins,
            None => self.0.entry(name.into()).or_default(),
        };
        *bins.entry(bin).or_default() += seconds;
    }

    fn by_bin(self, most: usize) -> Vec<Vec<(String, f64)>> {
        let mut bins = vec![Amounts::default(); BINS];
        for (name, amounts) in self.0 {
            amounts.into_iter().for_each(|(bin, seconds)| bins[bin].add(name.clone(), seconds));
        }
        let hottest = |bin: &Amounts<String>| {
            bin.hottest(most).into_iter().map(|hot| (hot.name, hot.seconds)).collect()
        };
        bins.iter().map(hottest).collect()
    }
}

impl OverTime {
    /// It has at most `max_rows` groups of ranks, and `max_hot` names in each bin of each list.
    /// `None` without a timeline.
    pub fn of(
        job: &crate::Job,
        max_rows: usize,
        max_hot: usize,
        progress: Progress,
    ) -> Option<Self> {
        let (locations, window) = (&Locations::of(job), job.window_ns());
        let span = job.seconds_at(window.start)..job.seconds_at(window.end);
        let mut ranks = Vec::from_iter(locations.counted().map(Location::rank));
        ranks.sort_unstable();
        ranks.dedup();
        if !job.is_traced() || span.is_empty() || ranks.is_empty() {
            return None;
        }
        let bins = Bins { start: span.start, length: (span.end - span.start) / BINS as f64 };
        let group = |ranks: &[u32]| RankGroup {
            first: ranks[0],
            last: ranks[ranks.len() - 1],
            seconds: vec![vec![0.0; BINS]; Split::default().parts().len()],
        };
        let mut rows = Vec::from_iter(ranks.chunks(ranks.len().div_ceil(max_rows)).map(group));
        let ([mut functions, mut lines, mut calls], mut has_gaps) =
            (<[HotCode; 3]>::default(), false);
        let mut site_names = FxHashMap::default();

        let work = |index, progress: Progress| (index, read(locations, index, bins, progress));
        let count = job.recordings.len();
        parallel::each("reading the activity", count, progress, work, |(index, threads)| {
            has_gaps |= threads.is_empty();
            let mut frame_names = FxHashMap::default();
            for (id, reading) in locations.by_recording[index].clone().zip(threads) {
                let location = &locations[id];
                let sampled = location.thread.sampled();
                let period = sampled.amount as f64 / 1e9 / sampled.count.max(1) as f64;
                for (&(bin, frame), &periods) in
                    reading.periods.iter().filter(|_| location.is_program)
                {
                    let (function, line) = frame_names.entry(frame).or_insert_with(|| {
                        let recording = location.recording;
                        (recording.function_of(frame), users_line(recording, frame))
                    });
                    function.iter().for_each(|it| functions.add(it, bin, periods as f64 * period));
                    line.iter().for_each(|it| lines.add(it, bin, periods as f64 * period));
                }
                if !location.is_counted {
                    continue;
                }
                has_gaps |= reading.gaps.iter().any(|gap| !gap.is_empty());
                let row = rows.partition_point(|row| row.last < location.rank());
                let (parts, mut compute) =
                    (&mut rows[row].seconds, recorded(location, &reading.gaps, bins));
                for (&(bin, id), &seconds) in &reading.calls {
                    let site = &locations.sites[id];
                    if let Some(part) = part_of(site.role) {
                        parts[part][bin] += seconds;
                        calls.add(
                            site_names.entry(id).or_insert_with(|| site.to_string()),
                            bin,
                            seconds,
                        );
                    } else if site.role != Role::Idle {
                        continue;
                    }
                    compute[bin] -= seconds;
                }
                parts[0].iter_mut().zip(compute).for_each(|(all, it)| *all += it.max(0.0));
            }
        });
        let [functions, lines, calls] = [functions, lines, calls].map(|it| it.by_bin(max_hot));
        Some(Self { span, rows, functions, lines, calls, has_gaps })
    }
}
