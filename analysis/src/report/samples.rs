//! What the program's own code spent its time on.

use rexec_record::stored::schema::{Degradation, StackTotal};
use rustc_hash::FxHashMap;

use super::cast::{Actor, Cast};
use super::tally::Tally;
use crate::RankRecording;
use crate::stacks::Place;

#[derive(Default)]
pub struct Sampled {
    /// With the time that no sample accounts for.
    pub functions: Tally<String>,
    pub lines: Tally<String>,
}

pub fn seconds(sample: &StackTotal) -> f64 {
    sample.share.amount as f64 / 1e9
}

/// The function that a stack ends in, and then those that are inlined there.
fn leaf(part: &RankRecording, frame: u32) -> Vec<Place<'_>> {
    part.stack(frame).next().map(|code| part.places(code)).unwrap_or_default()
}

pub fn function(part: &RankRecording, frame: u32) -> Option<String> {
    Some(leaf(part, frame).first()?.function.to_string())
}

/// The name for a thread's time outside calls that no sample accounts for.
pub fn remainder_name(cast: &Cast) -> &'static str {
    let is_sampled = cast.actors.iter().any(|actor| !actor.samples().is_empty());
    if is_sampled { "[off the CPU]" } else { "[not sampled]" }
}

impl Sampled {
    pub fn of<'a>(cast: &Cast, actors: impl Iterator<Item = &'a Actor<'a>>) -> Self {
        let (mut sampled, mut remainder) = (Self::default(), 0.0);
        for actor in actors {
            let mut frames = FxHashMap::<u32, f64>::default();
            for sample in actor.samples().iter().filter(|sample| !actor.is_in_call(sample)) {
                *frames.entry(sample.context.frame).or_default() += seconds(sample);
            }
            if actor.is_counted {
                remainder += actor.split.compute - frames.values().sum::<f64>();
            }
            for (frame, seconds) in frames {
                if let [function, .., line] | [function @ line] = &leaf(actor.part, frame)[..] {
                    sampled.functions.add(function.function.to_string(), seconds);
                    sampled.lines.add(line.to_string(), seconds);
                }
            }
        }
        sampled.functions.add(remainder_name(cast).into(), remainder.max(0.0));
        sampled
    }
}

/// A thread that lives no longer than this may well see no tick.
const SHORT_LIFE: f64 = 0.02;
/// Of the time, for a cause of bias to be worth a note.
const MIN_BIASED: f64 = 0.1;

/// For samples that were taken on the kernel's tick, where that can mislead.
pub fn tick_note(cast: &Cast) -> Option<String> {
    let on_tick =
        |it: Degradation| matches!(it, Degradation::SampledOnTheTick | Degradation::SampledByTimer);
    let actors = || cast.programs().filter(|actor| actor.thread.degradations().any(on_tick));
    let all = MIN_BIASED * cast.programs().map(|actor| actor.split.compute).sum::<f64>();
    let matters = |test: &dyn Fn(&Actor) -> bool| {
        actors().filter(|it| test(it)).map(|it| it.split.compute).sum::<f64>() > all.max(SHORT_LIFE)
    };
    let reads_the_clock = |actor: &Actor| {
        let is_clock = |name: &str| {
            ["clock_gettime", "gettimeofday", "sleep", "vdso", "Wtime", "get_wtime"]
                .iter()
                .any(|it| name.contains(it))
        };
        let mut frames = actor
            .samples()
            .iter()
            .filter(|it| !actor.is_in_call(it))
            .flat_map(|it| actor.part.stack(it.context.frame).take(2));
        frames.any(|code| actor.part.places(code).iter().any(|it| is_clock(&it.function)))
    };
    let queues = |actor: &Actor| {
        actor
            .thread
            .scheduling
            .as_ref()
            .is_some_and(|it| it.queued_ns as f64 > MIN_BIASED * it.running_ns as f64)
    };
    let is_busy = |actor: &Actor| actor.samples().iter().map(seconds).sum::<f64>() > SHORT_LIFE;
    let why = match () {
        _ if matters(&|actor| actor.recorded() < SHORT_LIFE) => "short threads are missed",
        _ if matters(&|it| is_busy(it) && queues(it)) => {
            "on crowded cores, time can go to later code"
        }
        _ if matters(&|it| is_busy(it) && reads_the_clock(it)) => {
            "a loop that follows the clock is always seen at the same place"
        }
        _ => return None,
    };
    Some(format!(
        "perf events were denied, so samples came on the kernel's tick, and the hot functions may be off: {why}."
    ))
}
