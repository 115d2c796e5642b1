//! The share of each pool's time that a change saves, and how well that is known.

use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::names::Node;
use super::pools::{Activity, Class, Pool};
use crate::locations::{LocationId, Locations};
use crate::recording::Ranks;

/// By pool.
pub struct Savings {
    /// From 0 to 1.
    pub shares: Vec<f32>,
    /// What to add to all of those, or to take from them, for one standard error of each thread's sum.
    pub errors: Vec<f32>,
    /// Some of the shares come from samples.
    pub is_sampled: bool,
}

/// What one pool's samples say of a value that each of them has.
#[derive(Clone, Copy, Default)]
struct Sums {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Sums {
    fn of(stacks: &[(Node, u64)], values: &[f32]) -> Self {
        let mut sums = Self::default();
        for &(node, periods) in stacks {
            let (value, weight) = (f64::from(values[node as usize]), periods as f64);
            sums.add(Self { count: weight, sum: weight * value, squares: weight * value * value });
        }
        sums
    }

    fn add(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    fn mean(self) -> f64 {
        if self.count > 0.0 { self.sum / self.count } else { 0.0 }
    }

    fn variance(self) -> f64 {
        (self.squares / self.count.max(1.0) - self.mean().powi(2)).max(0.0)
    }
}

/// All pools of one class, on all threads.
#[derive(Default)]
struct Kin {
    all: Sums,
    /// How many of them have samples.
    sampled: f64,
    /// The sums over those of the squared count, and of the count times the squared mean.
    counts_squared: f64,
    means_squared: f64,
}

impl Kin {
    /// How far a pool's own mean is to be trusted over the class's. Threads that truly differ keep
    /// their own. Otherwise the noise in each would put the unluckiest on the critical path.
    fn trust(&self, own: Sums) -> f64 {
        let Sums { count, squares, .. } = self.all;
        let within = (squares - self.means_squared).max(0.0) / (count - self.sampled).max(1.0);
        let between = self.means_squared - count * self.all.mean().powi(2);
        // The variance of the threads' true means, by the method of moments.
        let excess = (between - (self.sampled - 1.0) * within).max(0.0);
        let true_variance = excess / (count - self.counts_squared / count).max(1.0);
        let weight = true_variance * own.count;
        if weight > 0.0 { weight / (weight + within) } else { 0.0 }
    }
}

impl Savings {
    pub fn none(graph: &Graph) -> Self {
        let zeros = vec![0.0; graph.pools.len()];
        Self { shares: zeros.clone(), errors: zeros, is_sampled: false }
    }

    /// `values` has, by node, the share that is saved of the time in that stack. With `in_calls` it
    /// is that of recorded calls, and otherwise that of the program's own code and its kernels.
    pub fn of_stacks(graph: &Graph, values: &[f32], in_calls: bool) -> Self {
        let is_sampled = |pool: &Pool| !in_calls && pool.class.activity == Activity::Compute;
        let sums = Vec::from_iter(graph.pools.iter().map(|pool| Sums::of(&pool.samples, values)));
        let mut kins = FxHashMap::<Class, Kin>::default();
        for (pool, own) in
            graph.pools.iter().zip(&sums).filter(|(it, own)| is_sampled(it) && own.count > 0.0)
        {
            let kin = kins.entry(pool.class).or_default();
            kin.all.add(*own);
            kin.sampled += 1.0;
            kin.counts_squared += own.count.powi(2);
            kin.means_squared += own.count * own.mean().powi(2);
        }
        let (mut savings, largest) =
            (Self::none(graph), f64::from(values.iter().copied().fold(0.0, f32::max)));
        for (index, (pool, own)) in graph.pools.iter().zip(sums).enumerate() {
            let Class { activity, context, .. } = pool.class;
            let is_own = activity.is_work() || activity == Activity::Io;
            let exact = if is_own != in_calls || activity == Activity::Io {
                values[context as usize]
            } else {
                0.0
            };
            let blocked = if is_sampled(pool) {
                pool.share(Sums::of(&pool.blocked, values).sum)
            } else {
                0.0
            };
            savings.shares[index] = exact.max(blocked as f32);
            let borrowed = Sums::of(&pool.callers, values).mean();
            let kin =
                kins.get(&pool.class).filter(|it| is_sampled(pool) && it.all.sum + borrowed > 0.0);
            let Some(kin) = kin else { continue };
            let (trust, on_cpu) = (kin.trust(own), pool.on_cpu());
            let mean = (trust * own.mean() + (1.0 - trust) * kin.all.mean()).max(borrowed);
            let share = (on_cpu * mean + blocked).min(1.0) as f32;
            if share > exact {
                // Samples that all agree may still have missed something.
                let error = |it: Sums| {
                    ((it.variance() + largest.powi(2) / (it.count + 4.0)) / (it.count + 1.0)).sqrt()
                };
                savings.shares[index] = share;
                savings.errors[index] =
                    (on_cpu * (trust * error(own) + (1.0 - trust) * error(kin.all))) as f32;
                savings.is_sampled |= on_cpu * mean > blocked;
            }
        }
        savings.combine_errors(graph);
        savings
    }

    /// A thread's pools err independently, so their errors add up in quadrature.
    fn combine_errors(&mut self, graph: &Graph) {
        let mut threads = FxHashMap::<LocationId, [f64; 2]>::default();
        for (pool, error) in graph.pools.iter().zip(&self.errors).filter(|(_, it)| **it > 0.0) {
            let ([sum, squares], ns) =
                (threads.entry(pool.location).or_default(), pool.ns as f64 * f64::from(*error));
            (*sum, *squares) = (*sum + ns, *squares + ns * ns);
        }
        for (pool, error) in graph.pools.iter().zip(&mut self.errors).filter(|(_, it)| **it > 0.0) {
            let [sum, squares] = threads[&pool.location];
            *error *= (squares.sqrt() / sum.max(1.0)) as f32;
        }
    }

    /// Each of `ranks` takes no longer for each class of work than the median of the other ranks.
    pub fn of_mending(graph: &Graph, locations: &Locations, ranks: &Ranks) -> Self {
        let key = |pool: &Pool| (pool.class, locations[pool.location].rank());
        let is_work = |pool: &&Pool| pool.class.activity.is_work();
        let (mut totals, mut others) =
            (FxHashMap::<_, u64>::default(), FxHashMap::<_, Vec<u64>>::default());
        for pool in graph.pools.iter().filter(is_work) {
            let total = totals.entry(key(pool)).or_default();
            *total = total.saturating_add(pool.ns);
        }
        for (&(class, _), &ns) in totals.iter().filter(|((_, rank), _)| !ranks.contains(*rank)) {
            others.entry(class).or_default().push(ns);
        }
        others.values_mut().for_each(|all| all.sort_unstable());
        let mut savings = Self::none(graph);
        for (share, pool) in savings.shares.iter_mut().zip(&graph.pools) {
            if let Some(all) = others.get(&pool.class).filter(|_| ranks.contains(key(pool).1)) {
                *share =
                    (1.0 - all[all.len() / 2] as f32 / totals[&key(pool)].max(1) as f32).max(0.0);
            }
        }
        savings
    }

    /// Of two savings in one pool, the second is taken from what the first leaves.
    pub fn add(&mut self, other: &Self) {
        for (own, other) in self.shares.iter_mut().zip(&other.shares) {
            *own = 1.0 - (1.0 - *own) * (1.0 - other);
        }
        self.errors.iter_mut().zip(&other.errors).for_each(|(own, other)| *own = own.hypot(*other));
        self.is_sampled |= other.is_sampled;
    }

    /// Leaves the other pools as they are.
    pub fn keep(&mut self, graph: &Graph, is_wanted: impl Fn(&Pool) -> bool) {
        for (index, _) in graph.pools.iter().enumerate().filter(|(_, pool)| !is_wanted(pool)) {
            (self.shares[index], self.errors[index]) = (0.0, 0.0);
        }
    }

    /// Gives all work the same share. Once the load is balanced, it matters no more who saves.
    pub fn spread(&mut self, graph: &Graph) {
        let is_work = |index: &usize| graph.pools[*index].class.activity.is_work();
        let work = Vec::from_iter((0..graph.pools.len()).filter(is_work));
        let ns = |index: &usize| graph.pools[*index].ns as f64;
        for values in [&mut self.shares, &mut self.errors] {
            let sum: f64 = work.iter().map(|index| ns(index) * f64::from(values[*index])).sum();
            let mean = sum / work.iter().map(ns).sum::<f64>().max(1.0);
            work.iter().for_each(|index| values[*index] = mean as f32);
        }
    }

    /// Added up over threads.
    pub fn total_ns(&self, graph: &Graph) -> f64 {
        graph.pools.iter().zip(&self.shares).map(|(pool, it)| pool.ns as f64 * f64::from(*it)).sum()
    }
}
