//! The totals of the program's own functions and regions, and what it has said about itself.

use std::collections::BTreeMap;

use rexec_record::stored::schema::{self, Category};

use super::cast::{Cast, seconds_of};
use super::tally::Tally;
use super::{Counter, Timer};

/// Longest first, by their own time.
pub fn timers(cast: &Cast) -> Vec<Timer> {
    let mut timers = BTreeMap::<_, (u64, f64, Tally<u32>)>::new();
    for actor in cast.programs() {
        let paths = &actor.thread.paths;
        let mut own: Vec<_> = paths.iter().map(|path| path.ticks).collect();
        for (parent, ticks) in
            paths.iter().filter_map(|path| Some((path.parent? as usize, path.ticks)))
        {
            own[parent] = own[parent].saturating_sub(ticks);
        }
        for (path, own) in paths.iter().zip(own) {
            let site = &cast.sites[cast.site_of(actor, path)];
            let kind = match site.category {
                Category::Function => "function",
                Category::Python => "python",
                Category::Range => "region",
                _ => continue,
            };
            let (calls, own_seconds, seconds) = timers.entry((&site.call, kind)).or_default();
            *calls = calls.saturating_add(path.calls);
            *own_seconds += seconds_of(actor.part, own);
            let parent_of = |path: &&schema::Path| paths.get(path.parent? as usize);
            if std::iter::successors(parent_of(&path), parent_of)
                .all(|outer| outer.site != path.site)
            {
                seconds.add(actor.rank(), seconds_of(actor.part, path.ticks));
            }
        }
    }
    let timer =
        |((name, kind), (calls, own_seconds, seconds)): ((&String, _), (_, _, Tally<u32>))| Timer {
            name: name.clone(),
            kind,
            calls,
            seconds: seconds.total(),
            own_seconds,
            spread: seconds.spread(),
        };
    let mut timers: Vec<_> = timers.into_iter().map(timer).collect();
    timers.sort_by(|a, b| b.own_seconds.total_cmp(&a.own_seconds));
    timers
}

pub fn counters(cast: &Cast) -> Vec<Counter> {
    let mut counters = BTreeMap::<&str, schema::Counter>::new();
    for actor in &cast.actors {
        for it in &actor.thread.counters {
            counters.entry(actor.part.name(it.name)).and_modify(|all| all.merge(it)).or_insert(*it);
        }
    }
    let counter = |(name, schema::Counter { count, min, max, sum, .. }): (&str, _)| Counter {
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
pub fn metadata(cast: &Cast) -> BTreeMap<String, String> {
    let mut metadata = BTreeMap::new();
    let annotations =
        cast.job.processes().filter_map(|(_, process)| process.stored.annotations.as_ref());
    for fact in annotations.flat_map(|it| &it.metadata) {
        metadata.entry(fact.key.clone()).or_insert_with(|| fact.value.clone());
    }
    metadata
}
