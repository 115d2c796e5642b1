//! The changes that are worth asking about.

use std::collections::BTreeMap;

use super::Simulator;
use super::change::Change;
use super::model::Question;
use super::names::ROOT;
use super::pools::Activity;
use crate::recording::Ranks;

const MAX_FUNCTIONS: usize = 8;
/// Of the busiest thread's work.
const MIN_SHARE: f64 = 0.02;
/// Twice as fast.
const SHARE: f64 = 0.5;
/// A rank is slow if it works for so much longer than the median.
const SLOW: f64 = 1.1;

impl Simulator<'_> {
    /// The functions, regions and kernels with the most time of their own.
    fn hot_names(&self) -> Vec<(&str, f64)> {
        let (tree, mut by_thread) = (&self.graph.tree, BTreeMap::<_, f64>::new());
        // An instrumented function has both its exact time and its samples.
        let mut times = BTreeMap::<&str, [f64; 2]>::new();
        for pool in self.graph.pools.iter().filter(|pool| pool.class.activity.is_work()) {
            *by_thread.entry(pool.location).or_default() += pool.ns as f64;
            if pool.class.context != ROOT {
                times.entry(tree.name(pool.class.context)).or_default()[0] += pool.ns as f64;
            }
            for &(node, ns) in &pool.blocked {
                times.entry(tree.function(node)).or_default()[1] += ns as f64;
            }
            let per_period = pool.ns as f64 * pool.on_cpu() / pool.periods();
            for &(node, periods) in pool.samples.iter().filter(|(node, _)| *node != ROOT) {
                times.entry(tree.function(node)).or_default()[1] += per_period * periods as f64;
            }
        }
        let least = MIN_SHARE * by_thread.into_values().fold(0.0, f64::max);
        let names = times.into_iter().map(|(name, [exact, sampled])| (name, exact.max(sampled)));
        let mut names = Vec::from_iter(
            names.filter(|(name, ns)| *ns > least && name.starts_with(|it| it != '[')),
        );
        names.sort_by(|a, b| b.1.total_cmp(&a.1));
        names.truncate(MAX_FUNCTIONS);
        names
    }

    /// With its callees, unless those are most of its time: then `main` would always come first.
    fn function_change(&self, name: &str, own_ns: f64) -> Change {
        let whole = self.faster(name, &self.graph.tree.stacks_with(|it| it == name), SHARE);
        if whole.savings.total_ns(&self.graph) <= 2.0 * own_ns {
            return whole;
        }
        self.faster(&format!("{name} (own code)"), &self.graph.tree.stacks_in(name), SHARE)
    }

    /// The slowest rank, if it is the only slow one.
    fn slow_rank(&self) -> Option<u32> {
        let mut work = BTreeMap::<u32, f64>::new();
        for pool in self.graph.pools.iter().filter(|pool| pool.class.activity.is_work()) {
            *work.entry(self.locations[pool.location].rank()).or_default() += pool.ns as f64;
        }
        let mut work = Vec::from_iter(work);
        work.sort_by(|a, b| a.1.total_cmp(&b.1));
        let [.., (_, next), (rank, most)] = work[..] else { return None };
        (work.len() > 2 && most > SLOW * next).then_some(rank)
    }

    pub(super) fn candidates(&self) -> Vec<Change> {
        let names = self.hot_names().into_iter();
        let mut changes = Vec::from_iter(names.map(|(name, ns)| self.function_change(name, ns)));
        let is_parallel = self.locations.programs().nth(1).is_some();
        if is_parallel || changes.is_empty() {
            changes.push(self.balance());
        }
        let ranks = self.slow_rank().map(|rank| Ranks::new(vec![rank..=rank]));
        changes.extend(
            ranks.and_then(|it| {
                self.change(&Question { ranks: Some(it), ..Question::default() }).ok()
            }),
        );
        if self.graph.pools.iter().any(|pool| pool.class.activity == Activity::Mpi) {
            changes.push(self.ideal_network());
        }
        changes
    }
}
