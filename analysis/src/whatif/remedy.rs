//! What the job would gain without the cause of one of a report's findings.

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::change::Change;
use super::model::{Kind, Scenario};
use super::pools::{Activity, Boundary, Pool};
use super::savings::Savings;
use super::{NO_ROOM, Simulator};
use crate::Progress;
use crate::locations::{LocationId, NamedSite, Role};
use crate::recording::Ranks;

/// A function that has less of a cause's time is not where all of it lies.
const MIN_IN_FUNCTION: f64 = 0.8;

/// A change that removes a cause. Sites are such as `solve (grid.c:40)`.
#[derive(Clone, PartialEq)]
pub enum Remedy {
    /// Every rank and thread gets the mean work.
    Balance,
    /// These ranks work as fast as the others.
    Mend(Vec<u32>),
    /// MPI's calls at this site, or all, cost nothing but their waits.
    FreeMessages(Option<String>),
    /// Nobody waits for the locks at this site, or for any.
    Unlock(Option<String>),
    /// Time goes from the thread of each of these ranks that has most of it, and from its other
    /// threads in proportion.
    Spare {
        /// In order.
        ranks: Vec<u32>,
        /// Where that time is, if that is known.
        function: Option<String>,
        /// How much.
        seconds: f64,
        /// It may be in recorded I/O calls.
        is_io: bool,
    },
}

impl Simulator<'_> {
    fn calls_at(&self, pool: &Pool, place: &Option<String>) -> Option<&NamedSite> {
        let Boundary::Site(site) = pool.class.to else { return None };
        Some(&self.locations.sites[site])
            .filter(|it| place.as_ref().is_none_or(|at| *at == it.place))
    }

    /// By rank: the most that `savings` take from one of its threads.
    fn most_saved(&self, savings: &Savings) -> FxHashMap<u32, f64> {
        let (mut threads, mut ranks) =
            (FxHashMap::<LocationId, f64>::default(), FxHashMap::default());
        for (pool, share) in self.graph.pools.iter().zip(&savings.shares) {
            let ns = threads.entry(pool.location).or_default();
            *ns += pool.ns as f64 * f64::from(*share);
            let most: &mut f64 = ranks.entry(self.locations[pool.location].rank()).or_default();
            *most = most.max(*ns);
        }
        ranks
    }

    fn spare(&self, ranks: &[u32], function: Option<&str>, ns: f64, is_io: bool) -> Savings {
        let (graph, rank) = (&self.graph, |pool: &Pool| self.locations[pool.location].rank());
        let stacks = graph.tree.stacks_with(|name| Some(name) == function);
        let by_stack = Vec::from_iter(stacks.iter().map(|it| f32::from(u8::from(*it))));
        // From the likeliest place to any that will do.
        let mut places = [
            Savings::of_stacks(graph, &by_stack, false),
            Savings::none(graph),
            Savings::none(graph),
        ];
        for (index, pool) in graph.pools.iter().enumerate() {
            let is_own = pool.class.activity == Activity::Compute;
            let in_io = f32::from(u8::from(is_io && pool.class.activity == Activity::Io));
            places[0].shares[index] = places[0].shares[index].max(in_io);
            places[1].shares[index] = if is_own { 1.0 - pool.on_cpu() as f32 } else { in_io };
            places[2].shares[index] = if is_own { 1.0 } else { in_io };
        }
        let (most, mut savings) =
            (places.each_ref().map(|it| self.most_saved(it)), Savings::none(graph));
        for (index, pool) in graph.pools.iter().enumerate() {
            if ranks.is_empty() || ranks.binary_search(&rank(pool)).is_ok() {
                let most = most.each_ref().map(|it| it[&rank(pool)]);
                let place = most.iter().position(|most| *most >= MIN_IN_FUNCTION * ns).unwrap_or(2);
                savings.shares[index] =
                    places[place].shares[index] * (ns / most[place].max(ns).max(1.0)) as f32;
            }
        }
        savings
    }

    fn remedy(&self, remedy: &Remedy) -> Change {
        let (graph, unchanged) = (&self.graph, self.unchanged(Kind::Combined, ""));
        match remedy {
            Remedy::Balance => self.balance(),
            Remedy::Mend(ranks) => {
                let ranks = Ranks::new(ranks.iter().map(|rank| *rank..=*rank).collect());
                Change { savings: Savings::of_mending(graph, self.locations, &ranks), ..unchanged }
            }
            Remedy::FreeMessages(place) => {
                let mut change = self.ideal_network();
                change.savings.keep(graph, |pool| self.calls_at(pool, place).is_some());
                change
            }
            Remedy::Unlock(place) => {
                let is_freed = |pool: &Pool| {
                    pool.class.activity == Activity::Threads
                        && self.calls_at(pool, place).is_some_and(|site| site.role == Role::Lock)
                };
                Change { is_unblocked: graph.pools.iter().map(is_freed).collect(), ..unchanged }
            }
            Remedy::Spare { ranks, function, seconds, is_io } => {
                let ns = seconds * 1e9 / self.extrapolation * self.share_read();
                Change { savings: self.spare(ranks, function.as_deref(), ns, *is_io), ..unchanged }
            }
        }
    }

    /// Of the stretch that was read, the share outside gaps.
    pub(super) fn share_read(&self) -> f64 {
        (self.length_ns() - self.graph.gaps.total()) / self.read_ns.max(1.0)
    }

    /// In the order of `remedies`.
    pub fn try_out(&self, remedies: &[Remedy], progress: Progress) -> Result<Vec<Scenario>> {
        self.predict(&Vec::from_iter(remedies.iter().map(|it| self.remedy(it))), progress)
            .context(NO_ROOM)
    }
}
