//! The totals of the program's own functions and regions, and what it has said about itself.

use std::collections::BTreeMap;

use super::amounts::Amounts;
use super::{Counter, Timer};
use crate::locations::Locations;
use crate::recording::{self, Category, Path};

/// Longest first, by their own time.
pub fn timers(locations: &Locations) -> Vec<Timer> {
    let mut timers = BTreeMap::<_, (u64, f64, Amounts<u32>)>::new();
    for location in locations.programs() {
        let paths = &location.thread.paths;
        let mut own: Vec<_> = paths.iter().map(|path| path.ticks).collect();
        for (parent, ticks) in
            paths.iter().filter_map(|path| Some((path.parent? as usize, path.ticks)))
        {
            own[parent] = own[parent].saturating_sub(ticks);
        }
        for (path, own) in paths.iter().zip(own) {
            let site = &locations.sites[locations.site_of(location, path)];
            let kind = match site.category {
                Category::Range => "region",
                // Calls, threads and OpenMP's regions have lists of their own.
                it if it.is_call() || it.source().is_none() || it.is_openmp() => continue,
                category => category.name(),
            };
            let (calls, own_seconds, seconds) = timers.entry((&site.call, kind)).or_default();
            *calls = calls.saturating_add(path.calls);
            *own_seconds += location.seconds(own);
            let parent_of = |path: &&Path| paths.get(path.parent? as usize);
            let mut callers = std::iter::successors(parent_of(&path), parent_of);
            if callers.all(|outer| outer.site != path.site) {
                seconds.add(location.rank(), location.seconds(path.ticks));
            }
        }
    }
    let timer =
        |((name, kind), (calls, own_seconds, seconds)): ((&String, _), (_, _, Amounts<u32>))| {
            Timer {
                name: name.clone(),
                kind,
                calls,
                seconds: seconds.total(),
                own_seconds,
                spread: seconds.spread(),
            }
        };
    let mut timers: Vec<_> = timers.into_iter().map(timer).collect();
    timers.sort_by(|a, b| b.own_seconds.total_cmp(&a.own_seconds));
    timers
}

pub fn counters(locations: &Locations) -> Vec<Counter> {
    let mut counters = BTreeMap::<&str, recording::Counter>::new();
    for location in &locations.all {
        for it in &location.thread.counters {
            counters
                .entry(location.recording.name(it.name))
                .and_modify(|all| all.merge(it))
                .or_insert(*it);
        }
    }
    let counter = |(name, recording::Counter { count, min, max, sum, .. }): (&str, _)| Counter {
        name: name.into(),
        count,
        min,
        mean: sum / count.max(1) as f64,
        max,
        sum,
    };
    counters.into_iter().map(counter).collect()
}

/// Each key has the value that its lowest rank gave it.
pub fn metadata(locations: &Locations) -> BTreeMap<String, String> {
    let mut metadata = BTreeMap::new();
    for it in locations.job.processes().flat_map(|(_, process)| &process.annotations.metadata) {
        metadata.entry(it.key.clone()).or_insert_with(|| it.value.clone());
    }
    metadata
}
