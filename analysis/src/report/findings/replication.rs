//! A long start-up that every rank computes by itself, before the main loop.

use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::duration;
use crate::locations::LocationId;
use crate::report::Cause;
use crate::report::waits::activity::{self, Query};
use crate::report::wall_time::State;
use crate::spans::length;

const REPLICATED_STARTUP: Kind = Kind {
    key: "replicated_startup",
    title: "Start-up on every rank",
    cause: Cause::SerialCode,
    who: |it| {
        format!(
            "Before the first step, every rank works by itself{}.",
            sentences::inside(&it.frames)
        )
    },
    advice: "If they all compute the same there, more ranks will not shorten it: divide it among \
             them, or store its result.",
    needs_timeline: true,
    ..Kind::BASE
};

/// Every program sets itself up. One function must take this share of the run, and these seconds.
const MIN_OF_RUN: f64 = 0.25;
const MIN_SECONDS: f64 = 0.5;
/// The rank that has least of that work has this share of the most.
const MIN_EVENNESS: f64 = 0.7;
/// A start-up that spends more than this share of that in MPI is parallel already.
const MAX_IN_MPI: f64 = 0.05;
const MIN_WORK_IN_STEPS: f64 = 0.4;
/// So many ranks stand for all.
const MAX_RANKS: usize = 8;

fn startup(evidence: &Evidence) -> Option<Candidate> {
    let &Evidence { locations, waits, accounts, timeline, .. } = evidence;
    let (steps, least) =
        (timeline.timing?.span(), MIN_SECONDS.max(MIN_OF_RUN * evidence.run_seconds));
    let mains =
        accounts.programs(locations).filter(|(id, it, _)| it.main == *id && it.process.has_peers());
    let mains = Vec::from_iter(mains.map(|(id, ..)| id));
    (steps.start >= least && mains.len() > 1).then_some(())?;
    let query = |id: LocationId, span| {
        let mut query = Query::default();
        query.add(id, span, 1.0);
        query
    };
    let chosen = mains.iter().step_by(mains.len().div_ceil(MAX_RANKS));
    let mut queries =
        Vec::from_iter(chosen.map(|id| query(*id, locations[*id].life.start..steps.start)));
    queries.push(query(mains[mains.len() / 2], steps.clone()));
    let mut answers = activity::answer(
        locations,
        (waits, accounts),
        timeline.excerpt,
        queries,
        timeline.progress,
    );
    // A loop that only collects or writes results comes after the real work.
    (answers.pop()?.profile.states.get(&State::Work) >= MIN_WORK_IN_STEPS * length(&steps))
        .then_some(())?;
    let work = answers.iter().map(|it| Some(it.profile.code.get(&State::Work)?.functions()));
    let work = work.collect::<Option<Vec<_>>>()?;
    let (function, _) = work[0].largest()?;
    let each = || work.iter().map(|it| it.get(function));
    let seconds = each().fold(f64::MAX, f64::min);
    let is_alone =
        answers.iter().all(|it| it.profile.states.get(&State::Mpi) <= MAX_IN_MPI * seconds);
    let is_even = seconds >= MIN_EVENNESS * each().fold(0.0, f64::max);
    (seconds >= least && is_even && is_alone).then_some(())?;

    // One rank's part is needed.
    let gain = seconds * (1.0 - 1.0 / mains.len() as f64);
    let mut found = Candidate::new(REPLICATED_STARTUP, None);
    found.losers = mains.iter().map(|id| (locations[*id].rank(), gain)).collect();
    (found.culprits, found.gain) = (found.losers.clone(), Some(gain));
    found.frames = answers[0].profile.frames(State::Work);
    found.place = found.frames.first().cloned();
    found.details.push(format!("Each takes {} there.", duration(seconds)));
    Some(found)
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    Vec::from_iter(startup(evidence))
}
