//! Whether one thread really has more to do than others, over the whole run.
//!
//! CPU time is compared, which a busy machine does not stretch. A difference counts only if it is
//! more than the cores' speeds and the luck of sampling explain.

use std::collections::BTreeMap;

use super::{Accounts, State, seconds};
use crate::locations::{Location, LocationId, Locations, Role};
use crate::recording::Context;
use crate::report::amounts::Amounts;
use crate::report::culprit_code::{CulpritCode, Frames, add_call, frames_of};
use crate::report::samples;

/// The same work takes so much longer on one core than on another, for reasons that the fixed loop
/// does not feel: caches, and the memory's bandwidth.
const SLACK: f64 = 1.15;
/// In standard deviations of a count of samples.
const MARGIN: f64 = 2.0;
/// Fewer runs of the fixed loop say nothing.
const MIN_CALIBRATIONS: u64 = 8;
const MIN_SLOWER: f64 = 1.1;

/// Seconds by state and by the user's stack.
#[derive(Clone, Default)]
pub struct Profile {
    pub states: Amounts<State>,
    pub code: BTreeMap<State, CulpritCode>,
}

impl Profile {
    /// A thread's own time, in the contexts that `is_wanted`.
    pub fn of(
        locations: &Locations,
        accounts: &Accounts,
        id: LocationId,
        is_wanted: impl Fn(Context) -> bool,
    ) -> Self {
        let (location, mut frames) = (&locations[id], Amounts::default());
        for sample in location.own_samples().filter(|it| is_wanted(it.context)) {
            frames.add((sample.context.frame, None), samples::seconds(sample));
        }
        for total in location.own_blocked().filter(|it| is_wanted(it.context)) {
            let state = Some(State::blocked_on(total.blocker()));
            frames.add(
                (total.context.frame, state),
                accounts[id].fitted(total.blocker(), seconds(total)),
            );
        }
        let mut profile = Self::default();
        for ((frame, state), seconds) in frames.0 {
            let state = state.unwrap_or_else(|| State::sampled_in(location.recording, frame));
            profile.states.add(state, seconds);
            profile.code_mut(state).add(frames_of(location.recording, frame), seconds);
        }
        profile
    }

    /// All of a thread's own time.
    pub fn whole<'a>(locations: &Locations, accounts: &'a Accounts, id: LocationId) -> &'a Self {
        accounts.profiles[id as usize]
            .get_or_init(|| Self::of(locations, accounts, id, |_| true).into())
    }

    pub fn code_mut(&mut self, state: State) -> &mut Amounts<Frames> {
        &mut self.code.entry(state).or_default().0
    }

    pub fn add(&mut self, other: &Self, weight: f64) {
        self.states.extend(other.states.0.iter().map(|(state, it)| (*state, weight * it)));
        for (state, code) in &other.code {
            let weighted = code.0.0.iter().map(|(frames, it)| (frames.clone(), weight * it));
            self.code_mut(*state).extend(weighted);
        }
    }

    /// Where most of the time in `state` is, innermost first.
    pub fn frames(&self, state: State) -> Vec<String> {
        self.code.get(&state).map(CulpritCode::frames).unwrap_or_default()
    }

    /// Its work by the functions on the stack, whatever their lines.
    fn work_by_path(&self) -> Amounts<Vec<&str>> {
        let stacks = self.code.get(&State::Work).into_iter().flat_map(|it| &it.0.0);
        stacks.map(|(frames, it)| (frames.iter().map(|(name, _)| &**name).collect(), *it)).collect()
    }

    /// Counts the time for which the thread waits for its devices and threads as its work.
    fn add_handed_over(&mut self, location: &Location) {
        for call in &location.calls {
            if matches!(call.role, Role::Gpu | Role::Join | Role::Condition) {
                self.states.add(State::Work, call.seconds);
                add_call(self.code_mut(State::Work), location, call, call.seconds);
            }
        }
    }
}

/// How a late thread differs from early ones.
#[derive(Default)]
pub struct Difference {
    /// The late one's less the others' mean.
    pub extra: Profile,
    /// The late one's work, and the others' mean.
    pub work: [f64; 2],
    /// Its extra work, or 0 if that could be chance.
    pub in_all: f64,
    /// The same for each stack, added up. Work elsewhere may make up for it.
    pub by_stack: f64,
    /// How many times as long its core takes for the same work, if that is clearly more than 1.
    pub slowness: Option<f64>,
}

fn calibration(location: &Location) -> Option<f64> {
    let runs = location.thread.calibration;
    (runs.count >= MIN_CALIBRATIONS).then(|| location.seconds(runs.amount) / runs.count as f64)
}

impl Difference {
    /// `is_wanted` picks each one's contexts. Without it, all their time counts.
    pub fn between(
        locations: &Locations,
        accounts: &Accounts,
        (late, early): (LocationId, &[LocationId]),
        is_wanted: Option<&dyn Fn(LocationId, Context) -> bool>,
    ) -> Self {
        let profile = |id: LocationId| {
            let mut profile = match is_wanted {
                Some(is_wanted) => Profile::of(locations, accounts, id, |it| is_wanted(id, it)),
                None => Profile::whole(locations, accounts, id).clone(),
            };
            if !accounts.is_sampled {
                profile.states.add(State::Work, accounts[id].work);
            }
            let is_rank = locations[id].process.has_peers();
            if is_wanted.is_none() && is_rank && !accounts[id].is_starved() {
                profile.add_handed_over(&locations[id]);
            }
            profile
        };
        let (mut extra, mut others) = (profile(late), Profile::default());
        early.iter().for_each(|id| others.add(&profile(*id), 1.0 / early.len() as f64));

        let speeds = Vec::from_iter(early.iter().filter_map(|id| calibration(&locations[*id])));
        let usual = speeds.iter().sum::<f64>() / speeds.len() as f64;
        let ratio = calibration(&locations[late]).map(|it| it / usual).filter(|it| it.is_finite());
        let sampled = locations[late].thread.sampled();
        // In TAU's profiles, samples only divide a time that was measured.
        let period = match locations.job.is_from_profiles {
            true => 0.0,
            false => sampled.amount as f64 / 1e9 / sampled.count.max(1) as f64,
        };
        let beyond_chance = |most: f64, usual: f64| {
            let expected = usual * SLACK * ratio.unwrap_or(1.0).max(1.0);
            let margin = MARGIN * (period * (most + usual).min(100.0 * period)).sqrt();
            if most > expected + margin { most - usual } else { 0.0 }
        };
        let work = [&extra, &others].map(|it| it.states.get(&State::Work));
        let (theirs, ours) = (others.work_by_path(), extra.work_by_path());
        let by_stack = ours.0.iter().map(|(path, it)| beyond_chance(*it, theirs.get(path))).sum();
        extra.add(&others, -1.0);
        let slowness = ratio.filter(|it| *it >= MIN_SLOWER);
        Self { extra, work, in_all: beyond_chance(work[0], work[1]), by_stack, slowness }
    }
}
