//! A wait-for graph whose nodes need all, or any, of their targets.

use petgraph::Direction::Incoming;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;

pub type Node = NodeIndex;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Quorum {
    All,
    Any,
}

/// A node's weight is how many of its targets must go on before it can.
#[derive(Default)]
pub struct WaitGraph(DiGraph<usize, ()>);

/// A strongly connected set of nodes that can never go on: each waits for all the others, directly
/// or not.
pub struct Knot {
    /// Depth first from the earliest added, which for a ring is its order.
    pub nodes: Vec<Node>,
    /// Each node waits for exactly one other in it.
    pub is_ring: bool,
    /// Some node also waits for one outside that can never go on.
    pub has_exit: bool,
}

impl WaitGraph {
    /// It can go on, unless it is made to [`Self::wait`] for something.
    pub fn add(&mut self) -> Node {
        self.0.add_node(0)
    }

    pub fn wait(&mut self, node: Node, quorum: Quorum, targets: &[Node]) {
        self.0[node] = if quorum == Quorum::All { targets.len() } else { targets.len().min(1) };
        targets.iter().for_each(|target| _ = self.0.add_edge(node, *target, ()));
    }

    /// Lets every node go on that can, and keeps only the edges between the others.
    pub fn reduce(&mut self) {
        let graph = &mut self.0;
        let mut freed: Vec<_> = graph.node_indices().filter(|node| graph[*node] == 0).collect();
        while let Some(node) = freed.pop() {
            let mut waiters = graph.neighbors_directed(node, Incoming).detach();
            while let Some(waiter) = waiters.next_node(graph) {
                freed.extend((graph[waiter] == 1).then_some(waiter));
                graph[waiter] = graph[waiter].saturating_sub(1);
            }
        }
        self.0 = self.with_edges(|from, to| self.0[from] > 0 && self.0[to] > 0);
    }

    /// A copy, since removing an edge in place takes a pass over its nodes' other edges.
    fn with_edges(&self, is_kept: impl Fn(Node, Node) -> bool) -> DiGraph<usize, ()> {
        let edge = |edge, _: &()| {
            self.0.edge_endpoints(edge).filter(|(from, to)| is_kept(*from, *to)).map(drop)
        };
        self.0.filter_map(|_, weight| Some(*weight), edge)
    }

    /// After [`Self::reduce`].
    pub fn knots(&self) -> Vec<Knot> {
        let components = kosaraju_scc(&self.0);
        let mut component_of = vec![0; self.0.node_count()];
        for (index, nodes) in components.iter().enumerate() {
            nodes.iter().for_each(|node| component_of[node.index()] = index);
        }
        let inner = self.with_edges(|a, b| component_of[a.index()] == component_of[b.index()]);
        let mut firsts: Vec<_> = components.iter().filter_map(|it| it.iter().min()).collect();
        firsts.retain(|first| inner.neighbors(**first).next().is_some());
        firsts.sort();
        let mut walk = Dfs::empty(&inner);
        let knot = |first: &Node| {
            walk.move_to(*first);
            let nodes: Vec<_> = std::iter::from_fn(|| walk.next(&inner)).collect();
            let edges = |graph: &DiGraph<_, _>| -> usize {
                nodes.iter().map(|node| graph.neighbors(*node).count()).sum()
            };
            let (is_ring, has_exit) =
                (edges(&inner) == nodes.len(), edges(&self.0) > edges(&inner));
            Knot { nodes, is_ring, has_exit }
        };
        firsts.into_iter().map(knot).collect()
    }

    /// After [`Self::reduce`]: by node, whether it is one of `nodes` or is held up by them.
    pub fn behind(&self, nodes: impl Iterator<Item = Node>) -> Vec<bool> {
        let (mut is_behind, mut due) = (vec![false; self.0.node_count()], Vec::from_iter(nodes));
        while let Some(node) = due.pop() {
            if !std::mem::replace(&mut is_behind[node.index()], true) {
                due.extend(self.0.neighbors_directed(node, Incoming));
            }
        }
        is_behind
    }
}

#[cfg(test)]
mod tests {
    use super::Quorum::{All, Any};
    use super::*;

    /// The n-th entry says what node n waits for.
    fn reduced(waits: &[(Quorum, &[usize])]) -> WaitGraph {
        let mut graph = WaitGraph::default();
        let nodes = Vec::from_iter(waits.iter().map(|_| graph.add()));
        for (node, (quorum, targets)) in nodes.iter().zip(waits) {
            graph.wait(*node, *quorum, &Vec::from_iter(targets.iter().map(|it| nodes[*it])));
        }
        graph.reduce();
        graph
    }

    /// Each with whether it is a ring, and whether it has an exit.
    fn knots(waits: &[(Quorum, &[usize])]) -> Vec<(Vec<usize>, bool, bool)> {
        let describe = |it: Knot| {
            (it.nodes.iter().map(|node| node.index()).collect(), it.is_ring, it.has_exit)
        };
        reduced(waits).knots().into_iter().map(describe).collect()
    }

    #[test]
    fn a_chain_that_ends_in_a_running_node_is_no_deadlock() {
        assert_eq!(knots(&[(All, &[1]), (All, &[2]), (Any, &[])]), []);
    }

    #[test]
    fn a_ring_comes_in_its_order() {
        assert_eq!(knots(&[(All, &[2]), (All, &[0]), (All, &[1])]), [(vec![0, 2, 1], true, false)]);
        assert_eq!(knots(&[(All, &[0])]), [(vec![0], true, false)]);
    }

    #[test]
    fn one_running_target_frees_a_wait_for_any_but_not_one_for_all() {
        assert_eq!(knots(&[(Any, &[1, 2]), (All, &[0]), (Any, &[])]), []);
        assert_eq!(knots(&[(All, &[1, 2]), (All, &[0]), (Any, &[])]), [(vec![0, 1], true, false)]);
    }

    #[test]
    fn nodes_that_each_wait_for_any_other_are_one_knot_and_no_ring() {
        let [(nodes, is_ring, _)] = &knots(&[(Any, &[1, 2]), (Any, &[0, 2]), (Any, &[0, 1])])[..]
        else {
            panic!("there is not exactly one knot")
        };
        assert_eq!((nodes.len(), *is_ring), (3, false));
    }

    #[test]
    fn nodes_behind_a_knot_are_stuck_but_not_in_it() {
        let waits: [(_, &[_]); 6] =
            [(All, &[1]), (All, &[0]), (All, &[0]), (Any, &[2, 3]), (Any, &[0, 5]), (Any, &[])];
        assert_eq!(knots(&waits), [(vec![0, 1], true, false), (vec![3], true, true)]);
        let behind = reduced(&waits).behind([Node::new(0)].into_iter());
        assert_eq!(behind, [true, true, true, true, false, false]);
    }

    #[test]
    fn the_stuck_nodes_are_those_that_no_order_of_steps_can_free() {
        for seed in 0..500 {
            let mut dice = fastrand::Rng::with_seed(seed);
            let count = dice.usize(1..9);
            let mut random_wait = |_| {
                let targets = Vec::from_iter((0..dice.usize(..4)).map(|_| dice.usize(..count)));
                (if dice.bool() { All } else { Any }, targets)
            };
            let waits = Vec::from_iter((0..count).map(&mut random_wait));
            let mut is_stuck = vec![true; count];
            for (node, (quorum, targets)) in waits.iter().enumerate().cycle().take(count * count) {
                let stuck = targets.iter().filter(|it| is_stuck[**it]).count();
                is_stuck[node] &= stuck > 0 && (*quorum == All || stuck == targets.len());
            }
            let graph =
                reduced(&Vec::from_iter(waits.iter().map(|(quorum, it)| (*quorum, &it[..]))));
            let in_knots = graph.knots().into_iter().flat_map(|knot| knot.nodes);
            assert_eq!(graph.behind(in_knots), is_stuck, "seed {seed}");
        }
    }
}
