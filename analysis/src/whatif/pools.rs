//! Stretches of time that are alike, with their samples.
//!
//! A stretch may be far shorter than the sampling period. To shorten only those that happen to hold
//! a sample would leave the others on the critical path, and so gain nothing. So all stretches of a
//! thread that lie between the same two call sites, in the same regions, share their samples.

use super::names::Node;
use crate::locations::{LocationId, SiteId};

/// An index into a list of [`Pool`]s.
pub type PoolId = u32;

/// What a thread or a stream does in a stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Activity {
    /// The program's own code.
    Compute,
    /// From a poll that finds nothing to the next call that is none. It becomes one of the others
    /// once the pool's totals are known. `is_answered`: that call completes an operation.
    /// `is_by_poll`: it is a poll too.
    Polling {
        is_answered: bool,
        is_by_poll: bool,
    },
    /// Polls that are part of the wait in the call after them.
    Waiting,
    /// A wait whose partner is unknown.
    Unfollowed,
    Mpi,
    /// `MPI_Init` and `MPI_Finalize`.
    Startup,
    Io,
    /// A wait for another thread.
    Threads,
    /// A call that waits for a device.
    Synchronize,
    /// A kernel or a copy.
    Device,
    Other,
}

impl Activity {
    /// Whether it is load, which can be moved to another rank.
    pub fn is_work(self) -> bool {
        matches!(self, Self::Compute | Self::Device)
    }
}

/// Where a stretch begins or ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Boundary {
    None,
    Site(SiteId),
    /// The thread lets another go on, as by an unlock.
    Handover,
}

/// What a pool has in common with its like on other threads and ranks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Class {
    pub activity: Activity,
    /// The open regions and instrumented functions, or the name of the call or the kernel.
    pub context: Node,
    pub from: Boundary,
    pub to: Boundary,
}

#[derive(Clone)]
pub struct Pool {
    pub class: Class,
    /// The thread. For a stream, and for OpenMP's tasks, its process's first.
    pub location: LocationId,
    /// How many stretches it has.
    pub visits: u64,
    /// Their length.
    pub ns: u64,
    /// The part of that inside polls.
    pub polling_ns: u64,
    /// The wall time that one sample stands for, or 0 if nothing was sampled.
    pub period_ns: f64,
    /// Stacks, with their periods.
    pub samples: Vec<(Node, u64)>,
    /// Stacks, with the nanoseconds for which they slept or waited for a file.
    pub blocked: Vec<(Node, u64)>,
    /// For how long it waited for another thread or process, outside all recorded calls.
    pub unfollowed_ns: u64,
    /// For an OpenMP worker: the stacks from which the master began the region, with their weights.
    pub callers: Vec<(Node, u64)>,
}

impl Pool {
    pub fn new(class: Class, location: LocationId) -> Self {
        let (visits, ns, polling_ns, period_ns, unfollowed_ns) = Default::default();
        let (samples, blocked, callers) = Default::default();
        Self {
            class,
            location,
            visits,
            ns,
            polling_ns,
            period_ns,
            samples,
            blocked,
            unfollowed_ns,
            callers,
        }
    }

    pub fn periods(&self) -> f64 {
        self.samples.iter().map(|(_, periods)| *periods as f64).sum()
    }

    /// The share of its time that so many nanoseconds are.
    pub fn share(&self, ns: f64) -> f64 {
        (ns / self.ns.max(1) as f64).min(1.0)
    }

    pub fn blocked_ns(&self) -> f64 {
        self.blocked.iter().map(|(_, ns)| *ns as f64).sum()
    }

    /// The share of its time that its samples stand for. That is all in which it was not blocked,
    /// unless they are fewer than chance explains.
    pub fn on_cpu(&self) -> f64 {
        /// Interrupts and a hypervisor take about so much, unseen.
        const STOLEN: f64 = 0.05;
        if self.period_ns == 0.0 {
            return 0.0;
        }
        let (expected, seen) = (self.ns as f64 / self.period_ns, self.periods());
        // Samples are periodic, so each long stretch is off by at most one.
        let variance = expected.min(self.visits as f64 / 4.0);
        let tolerance = 1.0 + 3.0 * variance.sqrt() + STOLEN * expected;
        let awake = 1.0 - self.share(self.blocked_ns() + self.unfollowed_ns as f64);
        if seen + tolerance >= expected { awake } else { awake.min(seen / expected) }
    }
}
