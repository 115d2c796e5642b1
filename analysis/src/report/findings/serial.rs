//! One thread works, and its team or its pool has nothing to do.

use super::workers::{Pool, pools};
use super::{Candidate, Evidence, Kind, sentences};
use crate::humanize::{counted, duration};
use crate::locations::{LocationId, Role};
use crate::recording::Context;
use crate::report::openmp::teams;
use crate::report::wall_time::{Profile, State};
use crate::report::{Cause, samples};
use crate::spans::Spans;

const SERIAL_CODE: Kind = Kind {
    key: "serial_code",
    title: "Serial code",
    cause: Cause::SerialCode,
    who: |it| {
        format!(
            "One thread of {} works alone{}.",
            sentences::ranks(&it.ranks),
            sentences::inside(&it.frames)
        )
    },
    advice: "Run that code in parallel too, or make it shorter.",
    ..Kind::BASE
};

/// Every program has some serial code. It must be worth this share of the run, and these seconds.
const MIN_OF_RUN: f64 = 0.08;
const MIN_GAIN: f64 = 0.1;

/// A thread that leads others.
struct Leader {
    id: LocationId,
    /// Its paths in parallel regions, in order.
    parallel_paths: Vec<u32>,
    /// How many threads work when they all do.
    width: f64,
    alone: f64,
}

impl Leader {
    fn is_serial(&self, context: Context) -> bool {
        context.path.is_none_or(|path| self.parallel_paths.binary_search(&path).is_err())
    }
}

fn openmp_leaders(&Evidence { locations, .. }: &Evidence) -> Vec<Leader> {
    let mut leaders = std::collections::BTreeMap::new();
    for team in teams(locations).into_values() {
        // Workers idle between regions, and a master does not.
        let masters = team.iter().filter(|it| it.location.seconds_in(Role::Idle) == 0.0);
        let (count, Some(master)) = (masters.clone().count(), masters.clone().next()) else {
            continue;
        };
        let new = || Leader { id: master.id, parallel_paths: Vec::new(), width: 1.0, alone: 0.0 };
        let leader = leaders.entry(master.id).or_insert_with(new);
        leader.parallel_paths.extend(&master.paths);
        leader.width = leader.width.max((team.len() / count) as f64);
    }
    let measure = |mut leader: Leader| {
        leader.parallel_paths.sort_unstable();
        let location = &locations[leader.id];
        let serial = location.own_samples().filter(|it| leader.is_serial(it.context));
        let working =
            serial.filter(|it| State::spinning(location.recording, it.context.frame).is_none());
        Leader { alone: working.map(samples::seconds).sum(), ..leader }
    };
    leaders.into_values().map(measure).collect()
}

fn pool_leader(&Evidence { locations, accounts, .. }: &Evidence, pool: &Pool) -> Option<Leader> {
    let (leader, account) = (&locations[pool.leader], &accounts[pool.leader]);
    let lives = Vec::from_iter(pool.workers.iter().map(|id| locations[*id].life.clone()));
    let all_lives: f64 = pool.workers.iter().map(|id| locations[*id].recorded()).sum();
    let width = (all_lives / Spans::union_of(lives).total()).round();
    let active = pool.workers.iter().map(|id| {
        let (it, own) = (&locations[*id], accounts[*id].own);
        it.split.compute - own.blocked + it.split.locks + it.seconds_in(Role::Barrier)
    });
    let active = (active.clone().sum::<f64>() / width).max(active.fold(0.0, f64::max));
    let waiting = leader.recorded() - account.work - account.without_a_core();
    let alone = account.work.min(leader.recorded() - active);
    (waiting >= 0.5 * active).then_some(Leader {
        id: pool.leader,
        parallel_paths: Vec::new(),
        width,
        alone,
    })
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let &Evidence { locations, accounts, .. } = evidence;
    let mut leaders = openmp_leaders(evidence);
    if leaders.is_empty() {
        leaders.extend(pools(evidence).iter().filter_map(|pool| pool_leader(evidence, pool)));
        leaders.sort_by(|a, b| a.id.cmp(&b.id).then(a.alone.total_cmp(&b.alone)));
        leaders.dedup_by_key(|it| it.id);
    }
    leaders.retain(|it| it.width >= 2.0);
    let gain = |it: &Leader| it.alone * (1.0 - 1.0 / it.width);
    let worst = leaders.iter().max_by(|a, b| gain(a).total_cmp(&gain(b)));
    let least = MIN_GAIN.max(MIN_OF_RUN * evidence.run_seconds);
    let Some(worst) = worst.filter(|it| accounts.is_sampled && gain(it) >= least) else {
        return Vec::new();
    };
    let mut found = Candidate::new(SERIAL_CODE, None);
    found.losers =
        leaders.iter().map(|it| (locations[it.id].rank(), it.alone * (it.width - 1.0))).collect();
    (found.culprits, found.gain) = (found.losers.clone(), Some(gain(worst)));
    found.whole = Some(leaders.iter().map(|it| it.width * locations[it.id].recorded()).sum());
    found.frames =
        Profile::of(locations, accounts, worst.id, |it| worst.is_serial(it)).frames(State::Work);
    found.place = found.frames.first().cloned();
    let (seconds, others) = (duration(worst.alone), counted(worst.width as u64 - 1, "core"));
    found.details.push(format!("For {seconds}, that leaves {others} idle."));
    vec![found]
}
