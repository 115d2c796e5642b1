//! Finding the threads that wait for each other. A thread in doubt is assumed to go on.

use rustc_hash::FxHashMap;

use super::blockers::{Blockers, Target, waits_for_any};
use super::collectives::ranks_in;
use super::graph::{Knot, Node, Quorum, WaitGraph};
use super::matching::Blocker;
use super::snapshot::{BlockedOn, LiveThread, MIN_STUCK_NS, Snapshot};
use crate::recording::Action;

#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    /// Only what can never go on.
    Proven,
    /// Assumes that polling loops never give up, and that idle threads stay idle.
    Suspected,
}

pub struct Cycle {
    /// Threads, each with the index of the awaited operation that keeps it in the cycle.
    pub steps: Vec<(usize, Option<usize>)>,
    /// Each step waits for the next, and the last for the first.
    pub is_ring: bool,
}

pub struct Cycles {
    pub all: Vec<Cycle>,
    /// By thread: it is in a cycle, or waits for one.
    pub is_stuck: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared<'a> {
    Target(Target<'a>, Quorum),
    /// The program's threads in the process that starts at this thread.
    Threads(usize),
}

struct Builder<'a, 'b> {
    snapshot: &'b Snapshot<'a>,
    blockers: &'b Blockers<'a>,
    certainty: Certainty,
    /// Its first nodes are the threads.
    graph: WaitGraph,
    /// All waiters share these, which keeps the graph linear in the number of ranks.
    shared: FxHashMap<Shared<'a>, Node>,
    /// The thread and the index of the operation that a node stands for.
    operations: FxHashMap<Node, (usize, usize)>,
}

pub fn find<'a>(snapshot: &Snapshot<'a>, blockers: &Blockers<'a>, certainty: Certainty) -> Cycles {
    let (shared, operations) = (FxHashMap::default(), FxHashMap::default());
    let mut builder =
        Builder { snapshot, blockers, certainty, graph: WaitGraph::default(), shared, operations };
    let nodes: Vec<_> = snapshot.threads.iter().map(|_| builder.graph.add()).collect();
    for (node, live) in nodes.iter().zip(&snapshot.threads).filter(|(_, it)| it.has_lasted()) {
        let (quorum, targets) = builder.targets_of(node.index(), live);
        builder.graph.wait(*node, quorum, &targets);
    }
    builder.graph.reduce();
    let all: Vec<_> = builder.graph.knots().iter().filter_map(|it| builder.cycle(it)).collect();
    let members = all.iter().flat_map(|cycle| &cycle.steps).map(|(live, _)| nodes[*live]);
    let mut is_stuck = builder.graph.behind(members);
    is_stuck.truncate(nodes.len());
    Cycles { all, is_stuck }
}

impl<'a> Builder<'a, '_> {
    fn targets_of(&mut self, index: usize, live: &LiveThread) -> (Quorum, Vec<Node>) {
        let suspects = self.certainty == Certainty::Suspected;
        let target = match live.blocked_on {
            BlockedOn::Mpi => return self.targets_in_mpi(index, live),
            BlockedOn::Polling if suspects => return self.targets_in_mpi(index, live),
            // A holder that was already in its present call when it was seen cannot have let go.
            BlockedOn::Mutex => (self.snapshot.holder(live))
                .filter(|(holder, seen)| self.snapshot.threads[*holder].since < *seen)
                .map(|(holder, _)| Node::new(holder)),
            BlockedOn::Join | BlockedOn::Condition => self.other_threads(live),
            BlockedOn::Nothing if suspects && live.is_idle() => self.other_threads(live),
            _ => None,
        };
        (Quorum::Any, Vec::from_iter(target))
    }

    fn other_threads(&mut self, live: &LiveThread) -> Option<Node> {
        // If none waits for anything that rexec can follow, the cause is outside the process.
        let is_followed =
            |it: &LiveThread| it.awaits_messages() || it.blocked_on == BlockedOn::Mutex;
        let siblings = &self.snapshot.threads[live.siblings.clone()];
        siblings.iter().any(is_followed).then(|| self.node(Shared::Threads(live.siblings.start)))
    }

    fn targets_in_mpi(&mut self, index: usize, live: &LiveThread) -> (Quorum, Vec<Node>) {
        let awaited = &self.blockers.by_thread[index];
        let has = |test: fn(&Blocker<Target>) -> bool| awaited.iter().any(|it| test(&it.blocker));
        let is_held = !waits_for_any(live) && has(|blocker| matches!(blocker, Blocker::Certain(_)));
        // A polling loop need not be looking at the request that is complete.
        let is_served = waits_for_any(live)
            && live.blocked_on == BlockedOn::Mpi
            && has(|blocker| *blocker == Blocker::Done);
        if !is_held && (is_served || has(|blocker| *blocker == Blocker::Unknown)) {
            return (Quorum::Any, Vec::new());
        }
        let mut targets = Vec::new();
        for (position, it) in awaited.iter().enumerate() {
            let target = match it.blocker {
                Blocker::Certain(target) => Shared::Target(target, Quorum::All),
                // Beside a certain need, these may be long complete.
                Blocker::Likely(target) if !is_held => Shared::Target(target, Quorum::Any),
                _ => continue,
            };
            let (node, target) = (self.graph.add(), self.node(target));
            self.graph.wait(node, Quorum::All, &[target]);
            self.operations.insert(node, (index, position));
            targets.push(node);
        }
        (if is_held { Quorum::All } else { Quorum::Any }, targets)
    }

    fn rank(&mut self, rank: u32) -> Node {
        self.node(Shared::Target(Target::Rank(rank), Quorum::All))
    }

    fn node(&mut self, key: Shared<'a>) -> Node {
        if let Some(node) = self.shared.get(&key) {
            return *node;
        }
        let (snapshot, blockers) = (self.snapshot, self.blockers);
        let (quorum, targets) = match key {
            Shared::Target(Target::Rank(rank), Quorum::Any) => return self.rank(rank),
            Shared::Target(Target::Rank(rank), _) => (Quorum::Any, self.progress_threads(rank)),
            Shared::Target(Target::AnyOf(ranks), _) => {
                (Quorum::Any, ranks_in(ranks).map(|rank| self.rank(rank)).collect())
            }
            Shared::Target(Target::PendingCollective(index), quorum) => {
                let missing = &blockers.collectives.all[index].missing;
                (quorum, missing.iter().map(|it| self.rank(*it)).collect())
            }
            Shared::Threads(first) => {
                let threads = snapshot.threads_in(&snapshot.threads[first].siblings);
                let threads = threads.filter(|(_, live)| live.is_the_programs());
                (Quorum::Any, threads.map(|(index, _)| Node::new(index)).collect())
            }
        };
        let node = self.graph.add();
        self.graph.wait(node, quorum, &targets);
        self.shared.insert(key, node);
        node
    }

    /// The threads that could make a rank's next MPI call. None if the rank is not known well.
    fn progress_threads(&self, rank: u32) -> Vec<Node> {
        let Some(counts) = self.blockers.matching.get(rank) else { return Vec::new() };
        let threads = self.snapshot.threads_in(&self.snapshot.members[&rank].threads);
        let (inside, others): (Vec<_>, Vec<_>) = (threads.filter(|(_, it)| it.is_the_programs()))
            .partition(|(_, it)| it.blocked_on == BlockedOn::Mpi);
        // Unless MPI allows several callers at once, only the thread that is inside it can.
        let is_alone = matches!(inside[..], [(_, only)]
            if !counts.counts.is_thread_multiple || only.action() == Action::Finalize);
        let others = others.into_iter().filter(|_| !is_alone);
        inside.into_iter().chain(others).map(|(index, _)| Node::new(index)).collect()
    }

    fn cycle(&self, knot: &Knot) -> Option<Cycle> {
        let threads = &self.snapshot.threads;
        let members =
            || knot.nodes.iter().filter_map(|it| Some((it.index(), threads.get(it.index())?)));
        let has = |blocked_on| members().any(|(_, live)| live.blocked_on == blocked_on);
        // A condition or a barrier may be shared with another process.
        let is_closed = self.certainty == Certainty::Suspected || !has(BlockedOn::Condition);
        // A thread that sleeps with a mutex in hand gives no sign of waiting for the others.
        let is_at_mutexes = has(BlockedOn::Mutex) && is_closed && !has(BlockedOn::Nothing);
        let is_explained = has(BlockedOn::Mpi) || has(BlockedOn::Polling) || is_at_mutexes;
        // A receive from any source counts its own rank among the senders.
        let is_bystander = members().count() == 1 && knot.has_exit;
        // Checkpoints of different ages may show waits that were never in progress together.
        let start = members().map(|(_, live)| live.span_ns().start).max()?;
        let end = members().map(|(_, live)| live.span_ns().end).min()?;
        if !is_explained || is_bystander || end.saturating_sub(start) < MIN_STUCK_NS {
            return None;
        }
        let through: FxHashMap<_, _> =
            knot.nodes.iter().filter_map(|node| self.operations.get(node).copied()).collect();
        let steps = members().map(|(index, _)| (index, through.get(&index).copied())).collect();
        Some(Cycle { steps, is_ring: knot.is_ring })
    }
}
