//! Joining wait points to their releases, in two passes.
//!
//! The first keeps the wait points, and the second gives each the latest release that came before
//! its call ended. A rank whose releases are few enough to keep needs only the first.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::scan::{Call, Item, Key, Release, scan};
use super::{Wait, WaitKind, Waits};
use crate::locations::Locations;
use crate::spans::{Spans, length};
use crate::trace::Excerpt;
use crate::{Progress, parallel};

/// How many releases the first pass keeps, in equal shares for the ranks, at 24 bytes each.
const MAX_RELEASES: usize = 1_000_000;
const SLICES: u32 = 1024;
const BATCH: usize = 4096;

/// What [`Waits::find`] may leave out, to bound its time and memory.
#[derive(Clone, Copy)]
pub struct Limits {
    /// A shorter call is taken to be doing its work, and not waiting.
    pub min_call_seconds: f64,
    /// How many wait points are kept, at 64 bytes each. Beyond that there is [`Thinning`].
    pub max_wait_points: usize,
}

impl Limits {
    /// Nothing is left out.
    pub const NONE: Self = Self { min_call_seconds: 0.0, max_wait_points: usize::MAX };
}

/// Where there are too many wait points, the run is cut into slices of time. Short calls are then
/// kept in only some of the slices, and stand for those in the others.
#[derive(Clone, Copy)]
pub struct Thinning {
    slice: f64,
    /// One slice in so many is kept.
    pub stride: u32,
}

impl Thinning {
    /// How many calls this one stands for: 0 if it is left out. All long ones are kept.
    fn weight(self, call: Call) -> u32 {
        // Away from the run's start, at every stride.
        const KEPT: u32 = SLICES / 3;
        if call.end - call.start >= self.slice {
            return 1;
        }
        self.stride
            * u32::from((call.start / self.slice) as u32 % self.stride == KEPT % self.stride)
    }

    /// Since when all waits before `time` are known.
    pub fn whole_since(self, time: f64) -> f64 {
        if self.stride == 1 { 0.0 } else { time - time % self.slice }
    }
}

struct WaitPoint {
    key: Key,
    kind: WaitKind,
    call: Call,
    /// The call's own start, until a later release comes.
    latest: Release,
}

/// Those of all ranks. What is kept in the end does not depend on the order of the batches.
struct WaitPoints {
    all: Vec<WaitPoint>,
    max: usize,
    thinning: Thinning,
}

impl WaitPoints {
    fn add(&mut self, batch: &mut Vec<WaitPoint>) {
        for point in batch.drain(..) {
            if self.thinning.weight(point.call) > 0 {
                self.all.push(point);
            }
            while self.all.len() > self.max && self.thinning.stride < SLICES {
                self.thinning.stride *= 2;
                self.all.retain(|point| self.thinning.weight(point.call) > 0);
            }
        }
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Finds the latest release for each wait point. Several threads may add releases at once.
struct Matcher<'a> {
    /// By key, and then by their ends.
    points: &'a [WaitPoint],
    /// For each of those.
    latest: Vec<Mutex<Release>>,
    by_key: FxHashMap<Key, Range<u32>>,
    /// How far the hosts' clocks may be apart.
    clock_error: f64,
}

impl<'a> Matcher<'a> {
    fn new(points: &'a mut [WaitPoint], clock_error: f64) -> Self {
        // Times are not negative, so their bits are in order.
        points.sort_unstable_by_key(|WaitPoint { key, call, .. }| {
            (*key, call.end.to_bits(), call.location, call.start.to_bits())
        });
        let mut by_key = FxHashMap::default();
        for (index, point) in (0..).zip(&*points).filter(|(_, it)| it.kind != WaitKind::Lock) {
            by_key.entry(point.key).or_insert(index..index).end += 1;
        }
        let latest = points.iter().map(|point| Mutex::new(point.latest)).collect();
        Self { points, latest, by_key, clock_error }
    }

    /// A release goes only to the first wait point that it is in time for.
    fn add(&self, key: Key, release: Release) {
        let Some(indices) = self.by_key.get(&key) else { return };
        let points = &self.points[indices.start as usize..indices.end as usize];
        let first = points.partition_point(|it| it.call.end + self.clock_error < release.time);
        if points.get(first).is_some_and(|point| point.call.start < release.time) {
            let mut latest = lock(&self.latest[indices.start as usize + first]);
            // Of two at one time the same must win, whichever is added first.
            if (latest.time, release.location) < (release.time, latest.location) {
                *latest = release;
            }
        }
    }

    /// Passes each release on to the later wait points of its key.
    fn finish(self) -> Vec<Release> {
        let mut latest: Vec<_> = self.latest.into_iter().map(|it| *lock(&it)).collect();
        for Range { start, end } in self.by_key.into_values() {
            for index in start as usize + 1..end as usize {
                if latest[index - 1].time > latest[index].time {
                    latest[index] = latest[index - 1];
                }
            }
        }
        latest
    }
}

/// Of one call's wait points, the one that held it up.
fn wait_of(points: &[WaitPoint], thinning: Thinning) -> Option<Wait> {
    // A rank that is late for an exchange is so both to send and to receive. It is a late sender.
    let claim = |point: &WaitPoint| {
        let waited = point.latest.time - point.call.start;
        waited * if point.kind == WaitKind::LateReceiver { 0.9 } else { 1.0 }
    };
    let released = points.iter().filter(|point| point.latest.location != point.call.location);
    let &WaitPoint { call, kind, latest, .. } =
        released.max_by(|a, b| claim(a).total_cmp(&claim(b)))?;
    Some(Wait {
        location: call.location,
        site: call.site,
        full_site: call.full_site,
        kind,
        span: call.start..latest.time.min(call.end),
        partner: latest.location,
        partner_site: latest.site,
        weight: thinning.weight(call) as f32,
    })
}

/// Returns the waits in no order, and the stalls and gaps as they were scanned.
fn match_all(
    locations: &Locations,
    excerpt: &Excerpt,
    limits: Limits,
    progress: Progress,
) -> (Vec<Wait>, Thinning, Vec<Item>) {
    let (job, count) = (locations.job, locations.by_recording.len());
    let thinning = Thinning { slice: job.seconds().max(1e-6) / f64::from(SLICES), stride: 1 };
    let points = Mutex::new(WaitPoints { all: Vec::new(), max: limits.max_wait_points, thinning });
    let first_pass = |index, progress: Progress| {
        // One more than its share shows that the rank needs a second pass.
        let max_releases = MAX_RELEASES.min(limits.max_wait_points) / count;
        let (mut batch, mut releases, mut others) = (Vec::new(), Vec::new(), Vec::new());
        scan(
            locations,
            index,
            excerpt,
            progress,
            #[inline(always)]
            |item| {
                let (key, kind, call, latest) = match item {
                    Item::WaitPoint(key, kind, call) => {
                        (key, kind, call, call.release_at(call.start))
                    }
                    Item::LockWait(call, location) => {
                        (0, WaitKind::Lock, call, Release { location, ..call.release_at(call.end) })
                    }
                    Item::Release(key, it) if releases.len() <= max_releases => {
                        return releases.push((key, it));
                    }
                    Item::Stall(..) | Item::Gap(..) => return others.push(item),
                    Item::Release(..) | Item::Call(_) | Item::Sample(..) | Item::Blocked(..) => {
                        return;
                    }
                };
                if call.end - call.start >= limits.min_call_seconds {
                    batch.push(WaitPoint { key, kind, call, latest });
                }
                if batch.len() >= BATCH {
                    lock(&points).add(&mut batch);
                }
            },
        );
        lock(&points).add(&mut batch);
        (index, Some(releases).filter(|it| it.len() <= max_releases), others)
    };
    let (mut kept, mut to_scan_again, mut others) = (Vec::new(), Vec::new(), Vec::new());
    parallel::each("finding waits", count, progress, first_pass, |(index, releases, more)| {
        match releases {
            Some(releases) => kept.push(releases),
            None => to_scan_again.push(index),
        }
        others.extend(more);
    });
    let WaitPoints { all: mut points, thinning, .. } =
        points.into_inner().unwrap_or_else(PoisonError::into_inner);

    let error_ns = job.alignment.map_or(0, |it| it.conflict_ns.unwrap_or(0) + 1000);
    let matcher = Matcher::new(&mut points, error_ns as f64 / 1e9);
    kept.into_iter().flatten().for_each(|(key, release)| matcher.add(key, release));
    let second_pass = |index, progress: Progress| {
        scan(locations, to_scan_again[index], excerpt, progress, |item| {
            if let Item::Release(key, release) = item {
                matcher.add(key, release);
            }
        })
    };
    if !matcher.by_key.is_empty() {
        parallel::each("matching waits", to_scan_again.len(), progress, second_pass, drop);
    }
    let latest = matcher.finish();
    points.iter_mut().zip(latest).for_each(|(point, latest)| point.latest = latest);

    let call_of = |point: &WaitPoint| (point.call.location, point.call.end.to_bits());
    points.sort_unstable_by_key(|point| (call_of(point), point.key, point.call.start.to_bits()));
    let calls = points.chunk_by(|a, b| call_of(a) == call_of(b));
    (calls.filter_map(|points| wait_of(points, thinning)).collect(), thinning, others)
}

impl Waits {
    /// The wait states within `excerpt`.
    pub fn find(
        locations: &Locations,
        excerpt: &Excerpt,
        limits: Limits,
        progress: Progress,
    ) -> Self {
        let (mut all, thinning, others) = match_all(locations, excerpt, limits, progress);
        let (job, mut stalls) = (locations.job, vec![Vec::new(); locations.all.len()]);
        let (mut gaps, mut empty_gaps, mut min_long_wait) = (Vec::new(), Vec::new(), None);
        for item in others {
            match item {
                Item::Stall(location, span) => stalls[location as usize].push(span),
                Item::Gap(span, None) => empty_gaps.push(span),
                Item::Gap(span, Some(seconds)) => {
                    gaps.push(span);
                    min_long_wait = Some(seconds.max(min_long_wait.unwrap_or(0.0)));
                }
                _ => {}
            }
        }
        let left_out =
            excerpt.left_out.iter().map(|it| job.seconds_at(it.start)..job.seconds_at(it.end));
        let gaps =
            Spans::union_of(empty_gaps.iter().cloned().chain(gaps).chain(left_out).collect());
        let empty_gaps = Spans::union_of(empty_gaps);
        // Some ranks may have a timeline in a gap, but to count their waits alone would mislead.
        all.retain(|Wait { span, .. }| {
            let is_long = min_long_wait.is_some_and(|min| length(span) >= min);
            2.0 * if is_long { &empty_gaps } else { &gaps }.within(span.clone()) < length(span)
        });
        all.sort_by(|a, b| a.span.end.total_cmp(&b.span.end));
        let stalls = stalls.into_iter().map(Spans::union_of).collect();
        let min_long_wait = min_long_wait.filter(|_| empty_gaps.total() == 0.0);
        Self { all, stalls, gaps, min_long_wait, thinning }
    }
}
