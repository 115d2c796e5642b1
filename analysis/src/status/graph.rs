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

/// Nodes that can never go on, and that each wait for all the others, directly or not.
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
