//! What the program's own code spent its time on.

use rustc_hash::FxHashMap;

use super::amounts::Amounts;
use crate::RankRecording;
use crate::humanize::{file_name, percent};
use crate::locations::{Location, Locations};
use crate::recording::names::Owner;
use crate::recording::{Degradation, StackTotal};

#[derive(Default)]
pub struct Sampled {
    /// With the time that no sample accounts for.
    pub functions: Amounts<String>,
    pub lines: Amounts<String>,
}

pub fn seconds(sample: &StackTotal) -> f64 {
    sample.share.amount as f64 / 1e9
}

pub fn function(recording: &RankRecording, frame: u32) -> Option<String> {
    recording.function_of(frame)
}

/// The name for a thread's time outside calls that no sample accounts for.
pub fn remainder_name(locations: &Locations) -> &'static str {
    let is_sampled = locations.all.iter().any(|location| !location.thread.samples.is_empty());
    if is_sampled { "[off the CPU]" } else { "[not sampled]" }
}

impl Sampled {
    pub fn of<'a>(locations: &Locations, threads: impl Iterator<Item = &'a Location<'a>>) -> Self {
        let (mut sampled, mut remainder) = (Self::default(), 0.0);
        for location in threads {
            let mut frames = FxHashMap::<u32, f64>::default();
            for sample in location.own_samples() {
                *frames.entry(sample.context.frame).or_default() += seconds(sample);
            }
            if location.is_counted {
                remainder += location.split.compute - frames.values().sum::<f64>();
            }
            for (frame, seconds) in frames {
                if let [function, .., line] | [function @ line] =
                    &location.recording.leaf(frame)[..]
                {
                    sampled.functions.add(function.short.to_string(), seconds);
                    sampled.lines.add(line.to_string(), seconds);
                }
            }
        }
        sampled.functions.add(remainder_name(locations).into(), remainder.max(0.0));
        sampled
    }
}

/// A thread that lives no longer than this may well see no tick.
const SHORT_LIFE: f64 = 0.02;
/// Of the time, for a cause of bias to be worth a note.
const MIN_BIASED: f64 = 0.1;

/// For samples that were taken on the kernel's tick, where that can mislead.
pub fn tick_note(locations: &Locations) -> Option<String> {
    let on_tick = |it: &Degradation| {
        matches!(it, Degradation::SampledOnTheTick | Degradation::SampledByTimer)
    };
    let affected =
        || locations.programs().filter(|location| location.thread.degradations.iter().any(on_tick));
    let all = MIN_BIASED * locations.programs().map(|location| location.split.compute).sum::<f64>();
    let matters = |test: &dyn Fn(&Location) -> bool| {
        affected().filter(|it| test(it)).map(|it| it.split.compute).sum::<f64>()
            > all.max(SHORT_LIFE)
    };
    let reads_the_clock = |location: &Location| {
        let names = ["clock_gettime", "gettimeofday", "sleep", "vdso", "Wtime", "get_wtime"];
        let is_clock = |name: &str| names.iter().any(|it| name.contains(it));
        let mut frames = location
            .own_samples()
            .flat_map(|it| location.recording.stack(it.context.frame).take(2));
        frames.any(|code| location.recording.places(code).iter().any(|it| is_clock(&it.function)))
    };
    let queues = |location: &Location| {
        let reading = location.thread.scheduling.as_ref();
        reading.is_some_and(|it| it.queued_ns as f64 > MIN_BIASED * it.running_ns as f64)
    };
    let is_busy =
        |location: &Location| location.thread.samples.iter().map(seconds).sum::<f64>() > SHORT_LIFE;
    let why = if matters(&|it| it.recorded() < SHORT_LIFE) {
        "short threads are missed"
    } else if matters(&|it| is_busy(it) && queues(it)) {
        "on crowded cores, time can go to later code"
    } else if matters(&|it| is_busy(it) && reads_the_clock(it)) {
        "a loop that follows the clock is always seen at the same place"
    } else {
        return None;
    };
    Some(format!(
        "perf events were denied, so samples came on the kernel's tick, and the hot functions may be off: {why}."
    ))
}

/// Of the samples, for the code without names to be worth a note.
const MIN_UNNAMED: f64 = 0.25;

/// For the module that has most of the hot code without names.
pub fn stripped_note(locations: &Locations) -> Option<String> {
    let (mut unnamed, mut all) = (Amounts::<String>::default(), 0.0);
    for location @ Location { recording, .. } in locations.programs() {
        for sample in location.own_samples() {
            all += seconds(sample);
            let leaf = recording.stack(sample.context.frame).next().map(|it| recording.places(it));
            let place = leaf.and_then(|mut it| it.pop()).filter(|it| it.owner() != Owner::Runtime);
            if let Some(place) = place.filter(|it| !it.has_symbol) {
                unnamed.add(file_name(&place.module).into(), seconds(sample));
            }
        }
    }
    let (module, seconds) =
        unnamed.largest().filter(|(_, it)| *it >= MIN_UNNAMED * all.max(0.4))?;
    Some(format!(
        "{module} is stripped, so {} of the samples go by their nearest named callers. For names, use a build with symbols, or give its debug file with --debug-dirs.",
        percent(seconds / all)
    ))
}
