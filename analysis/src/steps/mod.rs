//! The program's main loop, and when each of its steps ran.
//!
//! One thread stands for the job, since a step ends at about the same time on all ranks. So the
//! cost does not grow with the number of ranks, and memory not with the timeline's length.

mod main_loop;
mod marks;
mod series;
mod tree;

use std::collections::VecDeque;

use self::main_loop::MIN_STEPS;
use self::marks::{Mark, Marks, marks_steps};
pub use self::series::Run;
use self::series::{Follower, Series};
use self::tree::{Label, Tree};
use crate::Progress;
use crate::locations::{Location, LocationId, Locations, Role};
use crate::recording::{Path, SliceKind};
use crate::spans::length;
use crate::trace::Excerpt;

/// The loop is chosen from the latest marks, up to this many.
const MAX_MARKS: usize = 200_000;
/// A loop that takes less of its thread's time is not the main one, unless it is long and only a
/// start-up outweighs it.
const MIN_SHARE: f64 = 0.2;
const MIN_SHARE_OF_LONG: f64 = 0.05;
const MIN_LONG_SECONDS: f64 = 0.1;
/// A loop that takes less of the time from its start on is just one phase of several.
const MIN_OF_REST: f64 = 0.4;
/// A region with one of these in its name is taken at its word.
const STEP_WORDS: [&str; 3] = ["step", "iteration", "cycle"];

/// How the steps were told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// By a region, or a function that was instrumented.
    Region,
    /// By recurring calls.
    Calls,
    /// By samples, so that their ends are rough and a short one may be missed.
    Samples,
}

/// A job's main loop.
pub struct MainLoop {
    /// The thread on which it was followed.
    pub location: LocationId,
    /// How that was done.
    pub basis: Basis,
    /// The region, the call or the function that comes once in each step.
    pub marker: String,
    /// How many steps there were, with those in the timeline's gaps.
    pub count: u64,
    /// Those that the timeline has, in order. Never empty.
    pub runs: Vec<Run>,
}

fn active_seconds(location: &Location) -> f64 {
    location.recorded() - location.split.mpi_startup
}

fn min_seconds(location: &Location) -> f64 {
    let active = active_seconds(location);
    (MIN_SHARE * active).min(MIN_LONG_SECONDS.max(MIN_SHARE_OF_LONG * active))
}

/// The threads to try: of the first rank and, as that may only direct the others, of a middle one.
fn candidates(locations: &Locations) -> Vec<LocationId> {
    let best_of = |index: usize| {
        let ids = locations.by_recording.get(index)?.clone();
        let counted = ids.clone().map(|id| &locations[id]).filter(|it| it.is_counted);
        let longest = counted.map(active_seconds).fold(0.0, f64::max);
        let is_lasting = |it: &Location| it.is_counted && 2.0 * active_seconds(it) >= longest;
        ids.filter(|id| is_lasting(&locations[*id])).min_by_key(|id| {
            let Location { recording, thread, .. } = locations[*id];
            let recurs =
                |it: &Path| it.calls >= MIN_STEPS as u64 && marks_steps(recording.site(it.site));
            (region(&locations[*id], true).is_none(), !thread.paths.iter().any(recurs))
        })
    };
    let mut ids =
        Vec::from_iter([0, locations.by_recording.len() / 2].into_iter().flat_map(best_of));
    ids.dedup();
    ids
}

/// The site of the outermost region or instrumented function that recurs and takes much of the time.
fn region(location: &Location, must_be_named: bool) -> Option<u32> {
    let Location { recording, thread, .. } = location;
    let least =
        if must_be_named { min_seconds(location) } else { MIN_SHARE * active_seconds(location) };
    let is_step = |path: &&Path| {
        let site = recording.site(path.site);
        let is_region =
            matches!(site.category.info().kind, SliceKind::Stretch | SliceKind::Function)
                && !site.category.is_openmp();
        let is_named = || {
            let name = recording.site_name(path.site).to_lowercase();
            let name = name.split('(').next().unwrap_or_default();
            STEP_WORDS.iter().any(|word| name.contains(word))
        };
        is_region
            && path.calls >= MIN_STEPS as u64
            && location.seconds(path.ticks) >= least
            && (!must_be_named || is_named())
    };
    thread.paths.iter().filter(is_step).max_by_key(|path| path.ticks).map(|path| path.site)
}

/// Numbers the steps after each gap as if the `missing` ones were evenly spread over the gaps.
fn renumber(runs: &mut [Run], missing: u64) {
    let (all, mut so_far) = (runs.iter().map(|it| it.gap).sum::<f64>(), 0.0);
    for run in runs.iter_mut().filter(|_| all > 0.0) {
        so_far += run.gap;
        let skipped = (missing as f64 * so_far / all).round() as u64;
        run.number += skipped;
        run.longest.0 += skipped;
    }
}

impl Marks<'_> {
    /// `seen` is how many of the calls of a site, which comes in each step, were among the marks.
    fn main_loop(
        &self,
        basis: Basis,
        marker: String,
        mut runs: Vec<Run>,
        (site, seen): (Option<u32>, u64),
    ) -> Option<MainLoop> {
        let location = &self.locations[self.location];
        let (known, gaps) = (
            runs.iter().map(|it| it.count).sum::<u64>(),
            runs.iter().map(|it| it.gap).sum::<f64>(),
        );
        let seconds = runs.iter().map(|it| length(&it.span)).sum::<f64>();
        let paths = location.thread.paths.iter().filter(|path| Some(path.site) == site);
        let calls = paths.map(|path| path.calls as f64).sum::<f64>();
        // Each gap cuts a step in two, which is in no run.
        let cut = runs.iter().filter(|it| it.gap > 0.0).count() as u64;
        let count = match site {
            _ if gaps == 0.0 => known,
            Some(_) => ((known + cut) as f64 * calls / seen.max(1) as f64).round() as u64,
            None => (known as f64 * (1.0 + gaps / seconds)).round() as u64,
        };
        let count = count.max(known);
        renumber(&mut runs, count - known);
        let rest = runs.first()?.span.start..location.life.end;
        let finalizing = location.seconds_in(Role::MpiFinalize);
        let rest = length(&rest) - location.paused_within(&rest) - finalizing;
        let of_rest = if basis == Basis::Region { 0.0 } else { MIN_OF_REST * rest };
        let is_main =
            known >= MIN_STEPS as u64 && seconds + gaps >= min_seconds(location).max(of_rest);
        is_main.then_some(MainLoop { location: self.location, basis, marker, count, runs })
    }

    fn follow_region(&mut self, site: u32, progress: Progress) -> Option<MainLoop> {
        self.region = Some(site);
        // A step lasts until the next begins.
        let (mut series, mut last, mut seen) = (Series::default(), None::<std::ops::Range<f64>>, 0);
        self.read(progress, |mark| {
            let start = mark.time - mark.seconds;
            if let Some(last) = last.replace(start..mark.time).filter(|_| mark.gap == 0.0) {
                series.push(last.start..start);
            }
            series.gap += mark.gap;
            seen += 1;
        });
        series.push(last?);
        self.region = None;
        let name = self.locations[self.location].recording.site_name(site);
        self.main_loop(Basis::Region, name, series.finish(), (Some(site), seen))
    }

    fn follow_marks(&mut self, progress: Progress) -> Option<MainLoop> {
        let (location, mut latest, mut is_whole) =
            (&self.locations[self.location], VecDeque::new(), true);
        let mut seen = vec![0; location.recording.sites.len()];
        self.read(progress, |mark| {
            if latest.len() == MAX_MARKS {
                latest.pop_front();
                is_whole = false;
            }
            latest.push_back(mark);
            mark.call.into_iter().for_each(|call| seen[call.site as usize] += 1);
        });
        let latest = Vec::from(latest);
        let mut choose = |uses_stacks: bool| {
            let calls = self.calls(&latest, uses_stacks);
            let place = move |mark: Mark| {
                let mark = Mark { stack: mark.stack.filter(|_| uses_stacks), ..calls.place(mark) };
                Some(mark).filter(|it| uses_stacks || it.call.is_some())
            };
            let marks = Vec::from_iter(latest.iter().copied().filter_map(&place));
            Some((main_loop::find(&self.tree, &marks)?, place))
        };
        // The order of the calls alone still shows a simple loop.
        let (marker, place) = choose(true).or_else(|| choose(false))?;
        let mut follower = Follower::new(&self.tree, &marker);
        let follow = |mark: Mark| {
            follower.push(&place(mark).unwrap_or(Mark { gap: mark.gap, ..Mark::default() }))
        };
        match is_whole {
            true => latest.into_iter().for_each(follow),
            false => self.read(progress, follow),
        }
        let (site, basis) = (
            follower.site.filter(|_| !marker.needs_samples),
            if marker.needs_samples { Basis::Samples } else { Basis::Calls },
        );
        let name = match (site, self.tree.label(marker.node)) {
            (Some(site), _) => {
                let ids = self.locations.sites.of_recording(location.recording_index);
                self.locations.sites[ids[site as usize]].to_string()
            }
            (None, Label::Line { function, .. }) => function.clone(),
            (None, Label::Call(..)) => return None,
        };
        let seen = site.map_or(0, |site| seen[site as usize]);
        self.main_loop(basis, name, follower.finish(), (site, seen))
    }
}

impl MainLoop {
    /// `None` if the job has no timeline, or nothing in it recurs for long.
    pub fn find(locations: &Locations, excerpt: &Excerpt, progress: Progress) -> Option<Self> {
        let of_thread = |id: LocationId| {
            let location = Some(&locations[id]).filter(|it| it.recording.launch.traced)?;
            let mut marks =
                Marks { locations, location: id, excerpt, region: None, tree: Tree::default() };
            if let Some(found) =
                region(location, true).and_then(|it| marks.follow_region(it, progress))
            {
                return Some(found);
            }
            match marks.follow_marks(progress) {
                Some(found) if found.basis == Basis::Calls => Some(found),
                rough => region(location, false)
                    .and_then(|it| marks.follow_region(it, progress))
                    .or(rough),
            }
        };
        candidates(locations).into_iter().filter(|_| !excerpt.bounds.is_empty()).find_map(of_thread)
    }
}
