//! What the program's own code spent its time on.

use rexec_record::stored::schema::StackTotal;
use rustc_hash::FxHashMap;

use super::cast::{Actor, Cast};
use super::tally::Tally;
use crate::Part;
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
fn leaf(part: &Part, frame: u32) -> Vec<Place<'_>> {
    part.stack(frame).next().map(|code| part.places(code)).unwrap_or_default()
}

pub fn function(part: &Part, frame: u32) -> Option<String> {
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
