//! One finding for a cause and for the waits that it brings about.
//!
//! While one rank writes a checkpoint, the others wait. The job loses that time once.

use super::{Candidate, sentences};
use crate::humanize::duration;
use crate::locations::Locations;
use crate::report::Cause;

/// Waits that are a smaller share of their cause's cost get no sentence.
const MIN_MENTIONED: f64 = 0.1;

/// The innermost function of its cause.
fn function(found: &Candidate) -> Option<&str> {
    found.frames.first().map(|frame| frame.rsplit_once(" (").map_or(&**frame, |(name, _)| name))
}

/// Whether `found` has the cause for which the `symptom` waits.
fn explains(found: &Candidate, symptom: &Candidate) -> bool {
    use Cause::*;
    let is_same_place = function(found).is_some() && function(found) == function(symptom);
    match (found.cause, symptom.cause) {
        (Io | SmallIo | MetadataIo, Io) => true,
        (SerialCode, UnevenWork) => false,
        (_, UnevenWork | SerialCode) if found.is_symptom => {
            found.cause == symptom.cause && is_same_place
        }
        (_, UnevenWork | SerialCode) => {
            is_same_place && !matches!(found.cause, HeapGrowth | Slowdown | Unknown)
        }
        (_, Unknown) => false,
        (one, other) => one == other,
    }
}

fn absorb(found: &mut Candidate, mut symptom: Candidate, locations: &Locations) {
    let gain = Some(found.gain().max(symptom.gain()));
    if found.is_symptom {
        // Waits at different places are different seconds.
        let gain = Some(found.gain() + symptom.gain());
        if symptom.losers.total() > found.losers.total() {
            std::mem::swap(found, &mut symptom);
        }
        found.losers.extend(symptom.losers.0);
        found.waits.extend(symptom.waits);
        found.gain = gain;
        return;
    }
    if found.kind.yields_to_waits && 2.0 * symptom.gain() >= found.gain() {
        let frames =
            if symptom.frames.is_empty() { &mut found.frames } else { &mut symptom.frames };
        let (frames, advice) = (std::mem::take(frames), Some(found.kind.advice.into()));
        symptom.details.append(&mut found.details);
        *found = Candidate { gain, frames, advice, ..symptom };
        return;
    }
    found.gain = gain;
    if symptom.losers.total() < MIN_MENTIONED * found.losers.total() {
        return;
    }
    found.waits.extend(symptom.waits);
    let who = sentences::subject(&symptom.losers.leaders(super::MIN_LOSS), "wait");
    let place = symptom.site.map(|it| format!(" in {}", locations.sites[it])).unwrap_or_default();
    found.details.push(format!("{who} {} for it{place}.", duration(symptom.losers.total())));
}

/// Each symptom goes to the finding that explains it best, if any does.
pub(super) fn by_cause(all: Vec<Candidate>, locations: &Locations) -> Vec<Candidate> {
    let (symptoms, mut merged): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.is_symptom);
    for symptom in symptoms {
        let merit = |it: &Candidate| (function(it) == function(&symptom), it.gain());
        let fitting = merged.iter_mut().filter(|it| explains(it, &symptom));
        match fitting.reduce(|best, it| if merit(it) > merit(best) { it } else { best }) {
            Some(found) => absorb(found, symptom, locations),
            None => merged.push(symptom),
        }
    }
    // The steps that write a checkpoint are slow for that reason, which its own finding gives.
    let is_io =
        |it: &&Candidate| matches!(it.cause, Cause::Io | Cause::SmallIo | Cause::MetadataIo);
    let with_io =
        Vec::from_iter(merged.iter().filter(is_io).filter_map(function).map(String::from));
    let is_repeated =
        |it: &Candidate| function(it).is_some_and(|name| with_io.iter().any(|it| it == name));
    merged.retain(|it| it.cause != Cause::SlowSteps || !is_repeated(it));
    merged
}
