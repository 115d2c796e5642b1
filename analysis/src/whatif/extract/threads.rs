//! The steps by which threads start, end and wait for each other.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::{Call, Extractor, Scope, Space, key};
use crate::dependencies::Key;
use crate::locations::{Location, Locations, Role, SiteId};
use crate::recording::{Action, Category, Mode};
use crate::spans::length;
use crate::trace::EventKind;
use crate::whatif::names::Node;
use crate::whatif::pools::Activity;
use crate::whatif::steps::Act;

/// A process that runs for less of its life, while others run, only waits for those.
const MIN_BUSY: f64 = 0.05;
/// A thread that is woken runs again within this.
const MAX_WAKE_NS: u64 = 1_000_000;
/// Among more threads, none is sought that can alone have ended a wait.
const MAX_SEARCHED: usize = 64;

/// Whether a call of this role waits for another thread.
pub fn blocks(role: Role) -> bool {
    matches!(role, Role::Lock | Role::Barrier | Role::Join | Role::Condition | Role::Idle)
}

fn has_calls(location: &Location, role: Role) -> bool {
    location.calls.iter().any(|call| call.role == role)
}

/// By location: whether it is replayed. Those of libraries are not. Nor is a script that waits for
/// the program, since that wait is no recorded call and would keep its length.
pub fn followed(locations: &Locations) -> Vec<bool> {
    let mut is_followed = Vec::from_iter(locations.all.iter().map(|it| it.is_program));
    for ids in &locations.by_recording {
        let mains =
            ids.clone().filter(|id| locations[*id].main == *id && locations[*id].is_program);
        let mains = Vec::from_iter(mains.map(|id| (id, &locations[id])));
        let lives = Vec::from_iter(mains.iter().map(|(_, main)| main.life.clone()));
        let ends_before = |end: f64| lives.iter().filter(move |life| life.end < end);
        for (id, Location { process, life, .. }) in &mains {
            let cpu_ns: f64 = process.threads.iter().map(|it| it.sampled().amount as f64).sum();
            let is_script = process.pid == locations[*id].recording.launch.pid
                && process.world.is_none()
                && cpu_ns / 1e9 < MIN_BUSY * length(life)
                && ends_before(life.end).map(length).sum::<f64>() > length(life) / 2.0;
            if is_script {
                is_followed[*id as usize..][..process.threads.len()].fill(false);
            }
        }
    }
    is_followed
}

/// By location: the factor that gives it the mean work of its *cohort*, which is the threads of its
/// process that run the same routine at the same time. Threads that meet at barriers have none,
/// since they are balanced there.
pub fn cohort_scales(locations: &Locations) -> Vec<f64> {
    let (mut scales, mut kin) = (vec![1.0; locations.all.len()], BTreeMap::<_, Vec<_>>::new());
    for (id, it) in locations.all.iter().enumerate().filter(|(_, it)| it.is_program) {
        let routine = it.thread.paths.first().map(|path| locations.site_of(it, path));
        if it.thread.number > 0 && !has_calls(it, Role::Barrier) && !has_calls(it, Role::Idle) {
            kin.entry((it.main, routine)).or_default().push((id, it));
        }
    }
    for mut threads in kin.into_values() {
        threads.sort_by(|a, b| a.1.life.start.total_cmp(&b.1.life.start));
        let mut rest = &threads[..];
        while !rest.is_empty() {
            let mut first_end = f64::MAX;
            let overlaps = |(_, it): &&(_, &Location)| {
                first_end = first_end.min(it.life.end);
                it.life.start <= first_end
            };
            let count = rest.iter().take_while(overlaps).count().max(1);
            let cohort = rest.split_off(..count).unwrap_or_default();
            let mean = cohort.iter().map(|(_, it)| it.split.compute).sum::<f64>() / count as f64;
            for (id, it) in cohort.iter().filter(|(_, it)| it.split.compute > 0.0) {
                scales[*id] = mean / it.split.compute;
            }
        }
    }
    scales
}

/// The threads of one process. They are named by their indices among the rank's.
#[derive(Default)]
pub struct Team {
    by_tid: FxHashMap<u32, usize>,
    /// By when they were created: those whose creator is not known yet.
    orphans: BTreeSet<(u64, usize)>,
    /// By their ends: those that no join has been matched with.
    unjoined: BTreeSet<(u64, usize)>,
    /// By a lock's address: the thread that last got it after a wait, and when.
    owners: FxHashMap<u64, (usize, u64)>,
    /// By parallel region: the context in which its master last began it.
    contexts: FxHashMap<SiteId, Node>,
}

/// An OpenMP wait whose meaning depends on what the thread does next.
pub struct Deferred {
    call: Call,
    barrier: Option<Key>,
}

impl Extractor<'_> {
    fn team(&mut self, thread: usize) -> &mut Team {
        self.teams.entry(self.location(thread).main).or_default()
    }

    pub(super) fn begin_threads(&mut self) {
        let first_read = self.since_start(self.source.excerpt.bounds.start);
        // By their ends: the first threads of the processes so far.
        let mut mains = BTreeSet::new();
        for thread in Vec::from_iter((0..self.threads.len()).filter(|it| self.is_followed(*it))) {
            let (location, track) = (self.location(thread), self.track(thread));
            let [created, start, end] =
                [location.thread.created, location.thread.started, location.thread.until]
                    .map(|tick| self.time_of(tick));
            self.threads[thread].since = start.max(first_read);
            self.team(thread).by_tid.insert(location.thread.tid, thread);
            if location.main != track {
                self.team(thread).orphans.insert((created.min(start), thread));
                // OpenMP's workers end when they are told to.
                if !has_calls(location, Role::Idle) {
                    self.team(thread).unjoined.insert((end, thread));
                }
            } else {
                // A process is started by one that still runs, or else after the last has ended.
                if let Some(&(_, parent)) = mains.last() {
                    self.hand_over(parent, start);
                    self.steps.act(track, start, Act::Begin, self.track(parent).into(), 0);
                }
                mains.insert((end, thread));
            }
            self.steps.pass(track, start, self.pooler.named(track, Activity::Other, "[start]"));
        }
    }

    /// Those that no recorded call has created are taken to be their main thread's.
    pub(super) fn begin_orphans(&mut self) {
        for (main, team) in std::mem::take(&mut self.teams) {
            for (created, thread) in team.orphans {
                self.steps.act(
                    self.track(thread),
                    created.saturating_sub(1),
                    Act::Begin,
                    main.into(),
                    0,
                );
            }
        }
    }

    pub(super) fn other_call(&mut self, call: Call) -> Activity {
        let creates = self.source.locations.sites[call.site].category == Category::Pthread;
        let during = (call.start, 0)..=(call.end, usize::MAX);
        let orphans = &mut self.team(call.thread).orphans;
        if let Some(&(created, thread)) = orphans.range(during).next().filter(|_| creates) {
            orphans.remove(&(created, thread));
            let creator = self.track(call.thread).into();
            self.steps.act(self.track(thread), call.start, Act::Begin, creator, 0);
        }
        Activity::Other
    }

    /// The thread's stretch is cut just before `time`, since what it does before an unlock or a
    /// signal holds another thread up, and what it does afterwards does not.
    fn hand_over(&mut self, thread: usize, time: u64) {
        self.threads[thread].handovers.insert(time.saturating_sub(1));
    }

    pub(super) fn thread_wait(&mut self, call: Call, details: &[EventKind]) {
        let (track, site) = (self.track(call.thread), &self.source.locations.sites[call.site]);
        let (mut address, mut holder) = (0, None);
        for detail in details {
            match *detail {
                EventKind::Object { address: it } => address = it,
                EventKind::Holder { tid } => {
                    holder = self.team(call.thread).by_tid.get(&tid).copied()
                }
                _ => {}
            }
        }
        let barrier = key(Space::Barrier, self.location(call.thread).main.into(), address);
        let partner = match site.role {
            Role::Barrier | Role::Idle => {
                let barrier = (site.role == Role::Barrier).then_some(barrier);
                self.threads[call.thread].deferred = Some(Deferred { call, barrier });
                return;
            }
            Role::Join => self.joined(call),
            Role::Lock => {
                let last = self.team(call.thread).owners.insert(address, (call.thread, call.end));
                let later_owner = last.filter(|(_, since)| *since > call.start);
                later_owner.map(|(owner, _)| owner).or(holder).or_else(|| self.sole_runner(call))
            }
            // One with a deadline may have ended by itself.
            _ => self.sole_runner(call).filter(|_| call.mode == Mode::Blocks),
        };
        match partner.filter(|it| self.track(*it) != track) {
            Some(partner) => {
                self.hand_over(partner, call.end);
                self.needs.push((Act::AfterTrack, self.track(partner).into(), 0));
            }
            None => self.needs.push((Act::AfterUnknown, 0, 0)),
        }
        self.end_call(call, Activity::Threads);
    }

    /// A join does not say which thread it is for, so it takes the last that has ended.
    fn joined(&mut self, call: Call) -> Option<usize> {
        let unjoined = &mut self.team(call.thread).unjoined;
        let last = *unjoined.range(..=(call.end, usize::MAX)).next_back()?;
        let may_have_timed_out = call.mode == Mode::Timed && last.0 < call.start;
        (!may_have_timed_out && unjoined.remove(&last)).then_some(last.1)
    }

    /// Signals are not recorded. But if only one other thread ran as a wait ended, that has sent it.
    fn sole_runner(&self, call: Call) -> Option<usize> {
        let Location { main, process, .. } = *self.location(call.thread);
        let (first, count) = ((main - self.first) as usize, process.threads.len());
        let recent = call.start.max(call.end.saturating_sub(MAX_WAKE_NS));
        let has_run = |&other: &usize| {
            let thread = self.location(other).thread;
            other != call.thread
                && (self.is_followed(other) || !thread.samples.is_empty())
                && self.time_of(thread.started) < call.end
                && self.time_of(thread.until) > recent
                && self.threads[other].blocked_since.is_none_or(|since| since > recent)
        };
        let mut runners = Vec::from_iter(
            (count <= MAX_SEARCHED).then_some(first..first + count)?.filter(has_run),
        );
        if runners.len() > 1 {
            // The same broadcast has woken these.
            runners.retain(|other| self.threads[*other].woke <= recent);
        }
        runners.pop().filter(|it| runners.is_empty() && self.is_followed(*it))
    }

    /// `next` is the site that the thread enters next, and when.
    #[inline]
    pub(super) fn end_deferred(&mut self, thread: usize, next: Option<(SiteId, u64)>) {
        let Some(Deferred { call, barrier }) = self.threads[thread].deferred.take() else { return };
        let sites = &self.source.locations.sites;
        let next = next.filter(|(site, time)| {
            *time == call.end && sites[*site].category == Category::OpenMpWork
        });
        let need = match (barrier, next) {
            (None, Some((site, _))) if sites[site].action == Action::Parallel => {
                (Act::AfterMark, self.fork_key(thread, site), 0)
            }
            // It has left the barrier only to run a task.
            (Some(_), Some((site, _))) if sites[site].action != Action::Parallel => {
                (Act::AfterUnknown, 0, 0)
            }
            (Some(key), _) => {
                self.steps.act(self.track(thread), call.start, Act::ArriveAtBarrier, key, 0);
                (Act::LeaveBarrier, key, 0)
            }
            (None, _) => (Act::AfterUnknown, 0, 0),
        };
        self.needs.push(need);
        self.end_call(call, Activity::Threads);
    }

    fn fork_key(&self, thread: usize, site: SiteId) -> Key {
        key(Space::Fork, self.location(thread).main.into(), site.index() as u64)
    }

    pub(super) fn begin_parallel(
        &mut self,
        thread: usize,
        site: SiteId,
        time: u64,
        scope: &mut Scope,
    ) {
        let location = self.location(thread);
        let is_worker = location.main != self.track(thread) && has_calls(location, Role::Idle);
        let is_master = scope.parallel.is_some() || !is_worker;
        scope.parallel = Some((site, is_master));
        if is_master {
            self.team(thread).contexts.insert(site, scope.context);
            self.steps.act(self.track(thread), time, Act::Mark, self.fork_key(thread, site), 0);
        } else if let Some(context) = self.team(thread).contexts.get(&site) {
            scope.context = *context;
        }
    }
}
