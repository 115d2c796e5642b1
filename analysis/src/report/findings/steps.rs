//! Time steps that grow longer, and single ones that take far longer than the rest.

use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::{counted, duration};
use crate::locations::Locations;
use crate::report::Cause;
use crate::report::amounts::Amounts;
use crate::report::culprit_code::CulpritCode;
use crate::report::steps::{Extra, MIN_COST, Slow, Timing};
use crate::spans::length;

const SLOWDOWN: Kind = Kind {
    key: "slowdown",
    title: "Slowing of the steps",
    cause: Cause::Slowdown,
    who: |it| format!("The work of each step grows{}.", sentences::within(it)),
    advice: "Look there for what builds up from step to step, such as a list that is searched, and bound it.",
    needs_timeline: true,
    ..Kind::BASE
};
const SLOW_STEPS: Kind = Kind {
    key: "slow_steps",
    title: "Extra work in a few steps",
    cause: Cause::SlowSteps,
    who: |it| match it.caused_by.len() < it.ranks.len() {
        true => format!(
            "{} far more in some steps{}.",
            sentences::subject(&it.caused_by, "work"),
            sentences::within(it)
        ),
        false => format!("Some steps do far more than the rest{}.", sentences::within(it)),
    },
    advice: "Find what sets that work off, and do it less often, in parts, or beside the steps.",
    needs_timeline: true,
    ..Kind::BASE
};

/// Many codes rebuild lists every so often, in steps that take several times as long. So a step
/// must take this many times the usual one or, if there are only a few such, half as many.
const MIN_FACTOR: f64 = 10.0;
const MAX_FEW: usize = 6;
/// What comes more often is a part of each step, which has been cut in pieces.
const MIN_STEPS_PER_SLOW: u64 = 4;
/// These are slow in any program, as they fill caches, touch memory and compile.
const WARM_UP_STEPS: u64 = 2;
const MAX_NAMED: usize = 4;

/// Every thread loses the `delay`, whichever has the `extras`, each with a weight.
fn candidate(kind: Kind, locations: &Locations, delay: f64, extras: &[(&Extra, f64)]) -> Candidate {
    let (mut found, mut code) = (Candidate::new(kind, None), CulpritCode::default());
    let (mut by_thread, mut ranks) =
        (std::collections::BTreeMap::<_, Amounts<u32>>::new(), Amounts::default());
    for (extra, weight) in extras {
        by_thread.entry(extra.location).or_default().extend(extra.stacks.0.clone());
        extra.ranks.iter().for_each(|rank| ranks.add(*rank, *weight));
    }
    for (location, stacks) in by_thread {
        code.0.extend(CulpritCode::of(locations[location].recording, &stacks).0.0);
    }
    found.losers = locations.counted().map(|it| (it.rank(), delay.min(it.split.total()))).collect();
    (found.culprits, found.frames, found.gain) = (ranks, code.frames(), Some(delay));
    found
}

fn slowdown(locations: &Locations, timing: &Timing) -> Option<Candidate> {
    let (extra, (first, last)) = (timing.growth.as_ref()?, timing.first_and_last());
    let timed = timing.levels.iter().map(|(count, _)| count).sum::<f64>();
    let excess = timing.levels.iter().map(|(count, level)| count * (level - first)).sum::<f64>();
    let delay = excess * timing.main_loop.count as f64 / timed;
    let mut found = candidate(SLOWDOWN, locations, delay, &[(extra, 1.0)]);
    let ([first, last], count) = ([first, last].map(duration), timing.main_loop.count);
    found.details.push(format!("Over {count} steps, they slow from {first} to {last}."));
    Some(found)
}

fn slow_steps(locations: &Locations, timing: &Timing) -> Option<Candidate> {
    let beyond = |factor: f64| {
        let stands_out =
            |it: &&Slow| it.number >= WARM_UP_STEPS && length(&it.span) >= factor * it.typical;
        Vec::from_iter(timing.slow.iter().filter(stands_out).filter(|it| it.extra.is_some()))
    };
    let few = beyond(MIN_FACTOR / 2.0);
    let slow = if few.len() <= MAX_FEW { few } else { beyond(MIN_FACTOR) };
    if slow.len() as u64 * MIN_STEPS_PER_SLOW > timing.main_loop.count {
        return None;
    }
    let longest = slow.iter().max_by(|a, b| a.delay().total_cmp(&b.delay()))?;
    let extras =
        Vec::from_iter(slow.iter().filter_map(|it| Some((it.extra.as_ref()?, it.delay()))));
    let mut found =
        candidate(SLOW_STEPS, locations, slow.iter().map(|it| it.delay()).sum(), &extras);
    let numbers =
        Vec::from_iter(slow.iter().take(MAX_NAMED).map(|it| it.number.to_string())).join(", ");
    let [most, typical] = [length(&longest.span), longest.typical].map(duration);
    found.details.push(match slow.len() {
        1 => format!("Step {numbers} takes {most}, and the others {typical}."),
        2..=MAX_NAMED => format!("Steps {numbers} take up to {most}, and the others {typical}."),
        all => {
            let all = counted(all as u64, "step");
            format!("{all} ({numbers}, …) take up to {most}, and the others {typical}.")
        }
    });
    Some(found)
}

pub(super) fn find(&Evidence { locations, timeline, .. }: &Evidence) -> Vec<Candidate> {
    let Some(timing) = timeline.timing else { return Vec::new() };
    let found = [slowdown(locations, timing), slow_steps(locations, timing)].into_iter().flatten();
    found.filter(|it| it.gain() >= MIN_COST * length(&timing.span())).collect()
}
