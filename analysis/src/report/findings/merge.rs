//! One finding for a cause and for the waits that it brings about.
//!
//! While one rank writes a checkpoint, the others wait. The job loses that time once.

use super::{Candidate, sentences};
use crate::humanize::duration;
use crate::locations::Locations;
use crate::report::Cause;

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
        (_, UnevenWork | SerialCode) => {
            is_same_place && !matches!(found.cause, HeapGrowth | Slowdown | Unknown)
        }
        (_, Unknown) => false,
        (one, other) => one == other,
    }
}

fn absorb(found: &mut Candidate, symptom: Candidate, locations: &Locations) {
    found.gain = Some(found.gain().max(symptom.gain()));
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
    merged
}
