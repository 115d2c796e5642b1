//! Threads or processes that share work without meeting in a recorded call.

use std::collections::BTreeMap;

use super::teams::Team;
use super::{Candidate, Evidence, Kind, sentences};
use crate::locations::{LocationId, Role};
use crate::recording::Action;
use crate::report::Cause;
use crate::report::amounts::{Amounts, share};
use crate::report::wall_time::{Profile, State};

const IDLE_WORKERS: Kind = Kind {
    key: "idle_workers",
    title: "Uneven work",
    cause: Cause::UnevenWork,
    who: |it| {
        format!(
            "One worker of {} has more work than the others{}.",
            sentences::ranks(&it.ranks),
            sentences::inside(&it.frames)
        )
    },
    advice: "Split the longest tasks, start them first, or hand tasks out as workers come free.",
    ..Kind::BASE
};
const SPINNING: Kind = Kind {
    key: "spinning",
    title: "Uneven work",
    cause: Cause::UnevenWork,
    who: |it| {
        format!("Threads of {} spin while they wait for each other.", sentences::ranks(&it.ranks))
    },
    meanwhile: Some("The busiest thread's extra time goes to"),
    advice: "Even out the threads' work.",
    ..Kind::BASE
};
const SPIN_LOCK: Kind = Kind {
    key: "spin_lock",
    title: "Lock contention",
    cause: Cause::Lock,
    who: |it| {
        format!(
            "Threads of {} spin at a lock{}.",
            sentences::ranks(&it.ranks),
            sentences::inside(&it.frames)
        )
    },
    advice: "Hold the lock for less time, or split it.",
    ..Kind::BASE
};

/// A worker has at least this share of the busiest one's work, and these seconds.
const MIN_OF_BUSIEST: f64 = 0.02;
const MIN_WORK: f64 = 0.02;
/// Of the run, for the gain.
const MIN_OF_RUN: f64 = 0.05;
/// The stacks of so many workers are compared with the busiest one's.
const MAX_COMPARED: usize = 256;

/// Threads that run one routine, or processes that run one command.
pub struct Pool {
    pub leader: LocationId,
    pub workers: Vec<LocationId>,
}

/// OpenMP's teams are not among them.
pub fn pools(&Evidence { locations, accounts, .. }: &Evidence) -> Vec<Pool> {
    let mut pools = BTreeMap::<_, Amounts<LocationId>>::new();
    for (id, location, account) in accounts.programs(locations).filter(|it| it.2.work >= MIN_WORK) {
        let site = |path| locations.site_of(location, path);
        let mut sites = location.thread.paths.iter().map(site);
        let first = locations.by_recording[location.recording_index].start;
        let key = match location.thread.number {
            _ if id == first || location.process.has_own_rank => continue,
            _ if sites.clone().any(|it| locations.sites[it].action == Action::Parallel) => continue,
            0 => (first, None, location.process.metadata("Command Line")),
            _ => (location.main, sites.next(), None),
        };
        pools.entry(key).or_default().add(id, account.work);
    }
    let pools = pools
        .into_iter()
        .map(|((leader, ..), work)| Pool { leader, workers: work.leaders(MIN_OF_BUSIEST) });
    pools.filter(|it| it.workers.len() > 1 && accounts.is_sampled).collect()
}

fn idle_workers(evidence: &Evidence, pool: &Pool) -> Option<Candidate> {
    let &Evidence { locations, accounts, .. } = evidence;
    let work = Amounts::from_iter(pool.workers.iter().map(|id| (*id, accounts[*id].work)));
    let (&busiest, most) = work.largest()?;
    let (life, seconds) = (&locations[busiest].life, locations[busiest].recorded());
    let least = MIN_OF_RUN * evidence.run_seconds;
    (most - work.total() / work.0.len() as f64 >= least).then_some(())?;
    let functions = |id| {
        Some(Profile::of(locations, accounts, id, |_| true).code.get(&State::Work)?.functions())
    };
    let theirs = functions(busiest)?;
    // All of C++'s and Python's threads have one routine, whatever their roles.
    let is_alike = |id: &LocationId| {
        let own = functions(*id).unwrap_or_default();
        let common = own.0.iter().filter(|(name, _)| theirs.get(name) > 0.0).map(|(_, it)| it);
        share(common.sum(), own.total()) >= 0.5
    };
    let is_beside = |id: &LocationId| {
        let it = &locations[*id];
        (it.life.start - life.start).abs() < 0.25 * seconds && it.seconds_in(Role::Barrier) == 0.0
    };
    let members =
        Vec::from_iter(work.top(MAX_COMPARED).into_iter().filter(is_beside).filter(is_alike));
    let idle = |id: &LocationId| {
        let (split, own) = (locations[*id].split, accounts[*id].own);
        let busy = split.compute - own.blocked + split.locks + split.mpi + split.io + split.gpu;
        (most - work.get(id)).min(seconds - busy).max(0.0)
    };
    let waiting: f64 = members.iter().map(idle).sum();
    let gain = waiting / members.len().max(1) as f64;
    let (losers, whole) = (
        Amounts::from_iter([(locations[busiest].rank(), waiting)]),
        members.len() as f64 * evidence.run_seconds,
    );
    let found = Team { members, waiting, is_inside: &|_, _| true }.explain(
        evidence,
        (IDLE_WORKERS, None),
        &losers,
    );
    let found = found.into_iter().find(|it| it.cause == Cause::UnevenWork && gain >= least)?;
    Some(Candidate {
        gain: Some(gain),
        whole: Some(whole),
        place: found.frames.first().cloned(),
        ..found
    })
}

/// Busy waits in a runtime whose calls are not recorded, such as GROMACS's thread-MPI.
fn spinning(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, accounts, .. } = evidence;
    let (mut processes, mut losers) =
        (BTreeMap::<_, Amounts<LocationId>>::new(), Amounts::default());
    for (id, location, account) in accounts.programs(locations) {
        if location.is_counted
            && !account.is_helper
            && account.work + account.own.spinning >= MIN_WORK
        {
            processes.entry(location.main).or_default().add(id, account.own.spinning);
            losers.add(location.rank(), account.own.spinning);
        }
    }
    let worst = processes.into_values().max_by(|a, b| a.total().total_cmp(&b.total()));
    let Some(worst) = worst.filter(|_| losers.total() >= MIN_OF_RUN * evidence.all_time) else {
        return Vec::new();
    };
    let mut profile = Profile::default();
    worst
        .top(4)
        .into_iter()
        .for_each(|id| profile.add(Profile::whole(locations, accounts, id), 1.0));
    let is_at_locks = profile.states.get(&State::Lock) > profile.states.get(&State::Spin);
    let frames = profile.frames(if is_at_locks { State::Lock } else { State::Spin });
    let place = frames.first().cloned();
    if is_at_locks && !worst.0.keys().any(|id| accounts[*id].starved_share() > 0.25) {
        return vec![Candidate {
            culprits: losers.clone(),
            losers,
            frames,
            place,
            is_symptom: true,
            ..Candidate::new(SPIN_LOCK, None)
        }];
    }
    let team = Team {
        members: worst.0.keys().copied().collect(),
        waiting: worst.total(),
        is_inside: &|_, _| true,
    };
    let found = team.explain(evidence, (SPINNING, None), &losers).into_iter();
    let add_place = |mut found: Candidate| {
        found.details.insert(0, format!("They spin mostly{}.", sentences::inside(&frames)));
        Candidate { place: place.clone(), ..found }
    };
    found.map(add_place).collect()
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let pools = pools(evidence);
    pools.iter().filter_map(|pool| idle_workers(evidence, pool)).chain(spinning(evidence)).collect()
}
