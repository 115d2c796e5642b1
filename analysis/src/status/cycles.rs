//! Finding the threads that wait for each other. Whatever is in doubt is taken to go on.

use rustc_hash::FxHashMap;

use super::accounts::Need;
use super::graph::{Knot, Node, Quorum, WaitGraph};
use super::meetings::{FINALIZE, ranks_in};
use super::needs::{Needs, Target, waits_for_any};
use super::scene::{Actor, PATIENCE_NS, Scene, Stance};

#[derive(Clone, Copy, PartialEq)]
pub enum Standard {
    Proof,
    /// Takes it that polling loops never give up, and that idle threads stay idle.
    Suspicion,
}

pub struct Cycle {
    /// Actors, each with the index of the awaited operation that keeps it in the cycle.
    pub steps: Vec<(usize, Option<usize>)>,
    /// Each step waits for the next, and the last for the first.
    pub is_ring: bool,
}

pub struct Cycles {
    pub all: Vec<Cycle>,
    /// By actor: it is in a cycle, or waits for one.
    pub is_stuck: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Shared<'a> {
    Target(Target<'a>, Quorum),
    /// The program's threads in the process that starts at this actor.
    Threads(usize),
}

struct Builder<'a, 'b> {
    scene: &'b Scene<'a>,
    needs: &'b Needs<'a>,
    standard: Standard,
    /// Its first nodes are the actors.
    graph: WaitGraph,
    /// All waiters share these, which keeps the graph linear in the number of ranks.
    shared: FxHashMap<Shared<'a>, Node>,
    /// The actor and the index of the operation that a node stands for.
    operations: FxHashMap<Node, (usize, usize)>,
}

pub fn find<'a>(scene: &Scene<'a>, needs: &Needs<'a>, standard: Standard) -> Cycles {
    let (graph, shared, operations) = Default::default();
    let mut builder = Builder { scene, needs, standard, graph, shared, operations };
    let actors: Vec<_> = scene.actors.iter().map(|_| builder.graph.add()).collect();
    for (node, actor) in actors.iter().zip(&scene.actors).filter(|(_, it)| it.has_lasted()) {
        let (quorum, targets) = builder.targets_of(node.index(), actor);
        builder.graph.wait(*node, quorum, &targets);
    }
    builder.graph.reduce();
    let all: Vec<_> = builder.graph.knots().iter().filter_map(|it| builder.cycle(it)).collect();
    let members = all.iter().flat_map(|cycle| &cycle.steps).map(|(actor, _)| actors[*actor]);
    let mut is_stuck = builder.graph.behind(members);
    is_stuck.truncate(actors.len());
    Cycles { all, is_stuck }
}

impl<'a> Builder<'a, '_> {
    fn targets_of(&mut self, index: usize, actor: &Actor) -> (Quorum, Vec<Node>) {
        let suspects = self.standard == Standard::Suspicion;
        let target = match actor.stance {
            Stance::Mpi => return self.targets_in_mpi(index, actor),
            Stance::Polling if suspects => return self.targets_in_mpi(index, actor),
            // A holder that was already in its present call when it was seen cannot have let go.
            Stance::Mutex => (self.scene.holder(actor))
                .filter(|(holder, seen)| self.scene.actors[*holder].since < *seen)
                .map(|(holder, _)| Node::new(holder)),
            Stance::Join | Stance::Signal => self.other_threads(actor),
            Stance::Outside if suspects && actor.is_idle() => self.other_threads(actor),
            _ => None,
        };
        (Quorum::Any, Vec::from_iter(target))
    }

    fn other_threads(&mut self, actor: &Actor) -> Option<Node> {
        // If none waits for anything that rexec can follow, the cause is outside the process.
        let is_followed =
            |it: &Actor| matches!(it.stance, Stance::Mpi | Stance::Polling | Stance::Mutex);
        let siblings = &self.scene.actors[actor.siblings.clone()];
        siblings.iter().any(is_followed).then(|| self.node(Shared::Threads(actor.siblings.start)))
    }

    fn targets_in_mpi(&mut self, index: usize, actor: &Actor) -> (Quorum, Vec<Node>) {
        let awaited = &self.needs.by_actor[index];
        let has = |test: fn(&Need<Target>) -> bool| awaited.iter().any(|it| test(&it.need));
        let is_held = !waits_for_any(actor) && has(|need| matches!(need, Need::Certain(_)));
        // A polling loop need not be looking at the request that is complete.
        let is_served =
            waits_for_any(actor) && actor.stance == Stance::Mpi && has(|need| *need == Need::Met);
        if !is_held && (is_served || has(|need| *need == Need::Open)) {
            return (Quorum::Any, Vec::new());
        }
        let mut targets = Vec::new();
        for (position, it) in awaited.iter().enumerate() {
            let target = match it.need {
                Need::Certain(target) => Shared::Target(target, Quorum::All),
                // Beside a certain need, these may be long complete.
                Need::Likely(target) if !is_held => Shared::Target(target, Quorum::Any),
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
        let (scene, needs) = (self.scene, self.needs);
        let (quorum, targets) = match key {
            Shared::Target(Target::Rank(rank), Quorum::Any) => return self.rank(rank),
            Shared::Target(Target::Rank(rank), _) => (Quorum::Any, self.speakers(rank)),
            Shared::Target(Target::AnyOf(ranks), _) => {
                (Quorum::Any, ranks_in(ranks).map(|rank| self.rank(rank)).collect())
            }
            Shared::Target(Target::Meeting(index), quorum) => (
                quorum,
                needs.meetings.all[index].missing.iter().map(|it| self.rank(*it)).collect(),
            ),
            Shared::Threads(first) => {
                let threads = scene.actors_in(&scene.actors[first].siblings);
                let threads = threads.filter(|(_, actor)| actor.is_the_programs());
                (Quorum::Any, threads.map(|(index, _)| Node::new(index)).collect())
            }
        };
        let node = self.graph.add();
        self.graph.wait(node, quorum, &targets);
        self.shared.insert(key, node);
        node
    }

    /// The threads that could make a rank's next MPI call. None if the rank is not known well.
    fn speakers(&self, rank: u32) -> Vec<Node> {
        let Some(account) = self.needs.accounts.get(rank) else { return Vec::new() };
        let threads = self.scene.actors_in(&self.scene.members[&rank].actors);
        let (inside, others): (Vec<_>, Vec<_>) = (threads.filter(|(_, it)| it.is_the_programs()))
            .partition(|(_, it)| it.stance == Stance::Mpi);
        let has_the_floor = match inside[..] {
            [(_, only)] => {
                !account.message_counts.is_thread_multiple || only.function() == FINALIZE
            }
            _ => false,
        };
        let others = others.into_iter().filter(|_| !has_the_floor);
        inside.into_iter().chain(others).map(|(index, _)| Node::new(index)).collect()
    }

    fn cycle(&self, knot: &Knot) -> Option<Cycle> {
        let actors = &self.scene.actors;
        let members =
            || knot.nodes.iter().filter_map(|it| Some((it.index(), actors.get(it.index())?)));
        let has = |stance| members().any(|(_, actor)| actor.stance == stance);
        // A condition or a barrier may be shared with another process.
        let is_closed = self.standard == Standard::Suspicion || !has(Stance::Signal);
        // A thread that sleeps with a mutex in hand gives no sign of waiting for the others.
        let is_at_mutexes = has(Stance::Mutex) && is_closed && !has(Stance::Outside);
        let is_explained = has(Stance::Mpi) || has(Stance::Polling) || is_at_mutexes;
        // A receive from any source counts its own rank among the senders.
        let is_bystander = members().count() == 1 && knot.has_exit;
        // Checkpoints of different ages may show waits that were never in progress together.
        let start = members().map(|(_, actor)| actor.span_ns().start).max()?;
        let end = members().map(|(_, actor)| actor.span_ns().end).min()?;
        if !is_explained || is_bystander || end.saturating_sub(start) < PATIENCE_NS {
            return None;
        }
        let through: FxHashMap<_, _> =
            knot.nodes.iter().filter_map(|node| self.operations.get(node).copied()).collect();
        let steps = members().map(|(index, _)| (index, through.get(&index).copied())).collect();
        Some(Cycle { steps, is_ring: knot.is_ring })
    }
}
