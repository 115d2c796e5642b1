//! Giving each stretch of a rank its pool, and each sample its stack of names.

use rustc_hash::FxHashMap;

use crate::RankRecording;
use crate::dependencies::MIN_IN_POLLS;
use crate::locations::{Location, LocationId, Locations, SiteId};
use crate::recording::names::Owner;
use crate::recording::stacks::{Place, around_openmp_region};
use crate::recording::{Blocker, Category, Work};
use crate::whatif::names::{Node, ROOT, Tree};
use crate::whatif::pools::{Activity, Boundary, Class, Pool, PoolId};

/// Beyond its share of these, a rank no longer tells stretches apart by their call sites.
const MAX_POOLS: usize = 1 << 22;
const MIN_POOLS_OF_RANK: usize = 256;
/// The functions by which a master begins an OpenMP region.
const FORKS: [&str; 2] = ["GOMP_parallel", "__kmpc_fork"];

pub fn is_mostly_polls(ns: u64, polling_ns: u64) -> bool {
    polling_ns as f64 >= MIN_IN_POLLS * ns as f64
}

/// The wall time that passes for each sample while the thread wants to run.
fn period_ns(location: &Location) -> Option<f64> {
    let (all, reading) = (location.thread.sampled(), location.thread.scheduling.as_ref());
    let queued = reading.map_or(0.0, |it| it.queued_ns as f64 / it.running_ns.max(1) as f64);
    (all.count > 0).then(|| all.amount as f64 / all.count as f64 * (1.0 + queued))
}

pub struct Pooler<'a> {
    locations: &'a Locations<'a>,
    recording: &'a RankRecording,
    tree: Tree,
    pools: Vec<Pool>,
    max_pools: usize,
    ids: FxHashMap<(LocationId, Class), PoolId>,
    /// By pool: its parallel region, and whether its thread is the master there.
    regions: FxHashMap<PoolId, (SiteId, bool)>,
    /// By pool and frame, and whether they are of blocked time.
    amounts: FxHashMap<(PoolId, u32, bool), u64>,
    /// By the outer context, and the site of a region or a call.
    contexts: FxHashMap<(Node, SiteId), Node>,
    works: FxHashMap<(Work, u32), Node>,
}

impl<'a> Pooler<'a> {
    pub fn new(locations: &'a Locations, recording: &'a RankRecording) -> Self {
        let max_pools = (MAX_POOLS / locations.by_recording.len()).max(MIN_POOLS_OF_RANK);
        let (tree, pools, ids, regions, amounts, contexts, works) = Default::default();
        Self {
            locations,
            recording,
            tree,
            pools,
            max_pools,
            ids,
            regions,
            amounts,
            contexts,
            works,
        }
    }

    /// The context inside a region, an instrumented function or a call.
    #[inline]
    pub fn enter(&mut self, outer: Node, site: SiteId) -> Node {
        *self.contexts.entry((outer, site)).or_insert_with(|| {
            let site = &self.locations.sites[site];
            // A recursion would make a context for each of its levels.
            let mut open = self.tree.stack(outer).map(|node| self.tree.name(node));
            if site.category == Category::OpenMpWork || open.any(|name| name == site.call) {
                return outer;
            }
            drop(open);
            self.tree.child(outer, &site.call, true)
        })
    }

    #[inline]
    fn of(&mut self, location: LocationId, class: Class) -> PoolId {
        *self.ids.entry((location, class)).or_insert_with(|| {
            self.pools.push(Pool::new(class, location));
            self.pools.len() as PoolId - 1
        })
    }

    #[inline]
    pub fn of_stretch(
        &mut self,
        location: LocationId,
        mut class: Class,
        region: Option<(SiteId, bool)>,
    ) -> PoolId {
        let count = self.pools.len();
        if count >= self.max_pools && !self.ids.contains_key(&(location, class)) {
            (class.from, class.to) = (Boundary::None, Boundary::None);
        }
        let pool = self.of(location, class);
        if self.pools.len() > count {
            self.regions.extend(region.map(|region| (pool, region)));
        }
        pool
    }

    #[inline]
    pub fn of_call(
        &mut self,
        location: LocationId,
        activity: Activity,
        outer: Node,
        site: SiteId,
    ) -> PoolId {
        let (context, at) = (self.enter(outer, site), Boundary::Site(site));
        self.of(location, Class { activity, context, from: at, to: at })
    }

    fn unbounded(&mut self, location: LocationId, activity: Activity, context: Node) -> PoolId {
        self.of(location, Class { activity, context, from: Boundary::None, to: Boundary::None })
    }

    pub fn named(&mut self, location: LocationId, activity: Activity, name: &str) -> PoolId {
        let context = self.tree.child(ROOT, name, true);
        self.unbounded(location, activity, context)
    }

    /// The pools of a kernel or a copy: for the time before it starts, and for its own.
    pub fn of_work(&mut self, main: LocationId, (work, detail): (Work, u64)) -> [PoolId; 2] {
        let number = if work.is_named() { detail as u32 } else { 0 };
        let name = || self.tree.child(ROOT, &self.recording.work_name(work, number), true);
        let context = *self.works.entry((work, number)).or_insert_with(name);
        // NCCL's kernels wait for those of other ranks.
        let is_exchange = self.tree.name(context).starts_with("nccl");
        let activity = if is_exchange { Activity::Unfollowed } else { Activity::Device };
        [self.named(main, Activity::Other, "[launch]"), self.unbounded(main, activity, context)]
    }

    #[inline]
    pub fn visit(&mut self, pool: PoolId, ns: u64, polling_ns: u64) {
        let pool = &mut self.pools[pool as usize];
        (pool.visits, pool.ns) = (pool.visits + 1, pool.ns.saturating_add(ns));
        pool.polling_ns = pool.polling_ns.saturating_add(polling_ns);
    }

    /// `amount` is a sample's periods, or the nanoseconds for which `blocker` kept the thread.
    pub fn add_sample(&mut self, pool: PoolId, frame: u32, blocker: Option<Blocker>, amount: u64) {
        let sum = match blocker {
            Some(Blocker::Futex | Blocker::Child) => &mut self.pools[pool as usize].unfollowed_ns,
            // It may be a wait for the job's own, or not.
            Some(Blocker::Stream | Blocker::Unknown) => return,
            _ => self.amounts.entry((pool, frame, blocker.is_some())).or_default(),
        };
        *sum = sum.saturating_add(amount);
    }

    /// Inlined code counts for the function that it is in, but can be asked about by its own name.
    fn add_place(&mut self, caller: Node, (depth, place): (usize, &Place)) -> Node {
        let name = around_openmp_region(&place.short).unwrap_or(&place.short);
        let is_telling = depth == 0 && place.has_symbol && place.owner() != Owner::Runtime;
        self.tree.child(caller, name, is_telling)
    }

    fn name_samples(&mut self) {
        let (recording, mut nodes) = (self.recording, FxHashMap::<u32, Node>::default());
        let mut amounts = Vec::from_iter(std::mem::take(&mut self.amounts));
        amounts.sort_unstable();
        for ((pool, frame, is_blocked), amount) in amounts {
            let (mut unnamed, mut next) = (Vec::new(), Some(frame));
            while let Some(frame) = next.filter(|it| !nodes.contains_key(it)) {
                unnamed.extend(recording.code_of(frame).map(|code| (frame, code)));
                next = recording.frames.get(frame as usize).and_then(|it| it.caller);
            }
            let mut node = next.map_or(ROOT, |frame| nodes[&frame]);
            for (frame, code) in unnamed.into_iter().rev() {
                node = recording
                    .places(code)
                    .iter()
                    .enumerate()
                    .fold(node, |at, it| self.add_place(at, it));
                nodes.insert(frame, node);
            }
            let Pool { samples, blocked, .. } = &mut self.pools[pool as usize];
            if is_blocked { blocked } else { samples }.push((node, amount));
        }
    }

    /// A worker's stacks begin at its region, though it works for the master's callers too.
    fn lend_callers(&mut self) {
        let team = |pool: &Pool, site| (self.locations[pool.location].main, site);
        let is_fork = |node: &Node| FORKS.iter().any(|it| self.tree.name(*node).starts_with(it));
        let mut callers = FxHashMap::<_, FxHashMap<Node, u64>>::default();
        for (&pool, &(site, _)) in self.regions.iter().filter(|(_, (_, is_master))| *is_master) {
            let pool = &self.pools[pool as usize];
            for &(node, periods) in &pool.samples {
                if let Some(fork) = self.tree.stack(node).find(is_fork) {
                    let sum = callers.entry(team(pool, site)).or_default().entry(fork).or_default();
                    *sum = sum.saturating_add(periods);
                }
            }
        }
        for (&pool, &(site, _)) in self.regions.iter().filter(|(_, (_, is_master))| !is_master) {
            let pool = &mut self.pools[pool as usize];
            let known = callers.get(&team(pool, site)).into_iter().flatten();
            pool.callers = known.map(|(node, periods)| (*node, *periods)).collect();
        }
    }

    pub fn finish(mut self) -> (Vec<Pool>, Tree) {
        self.name_samples();
        self.lend_callers();
        let mut periods = FxHashMap::default();
        for Pool { location, .. } in &self.pools {
            periods.entry(*location).or_insert_with(|| period_ns(&self.locations[*location]));
        }
        let usual = periods.values().flatten().copied().reduce(f64::min);
        for pool in &mut self.pools {
            pool.period_ns = periods[&pool.location].or(usual).unwrap_or(0.0);
            if let Activity::Polling { is_answered, is_by_poll } = pool.class.activity {
                let sleeps = is_by_poll && pool.period_ns > 0.0 && pool.on_cpu() < MIN_IN_POLLS;
                pool.class.activity = match sleeps || is_mostly_polls(pool.ns, pool.polling_ns) {
                    true if is_answered => Activity::Waiting,
                    true => Activity::Unfollowed,
                    false => Activity::Compute,
                };
            }
        }
        (self.pools, self.tree)
    }
}
