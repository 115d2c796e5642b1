//! The stacks of one thread's calls and samples, as one tree.

use rustc_hash::FxHashMap;

/// A line of a function under one chain of callers, or a call that is made there.
pub type Node = usize;

pub const ROOT: Node = 0;

/// What a call says about the loop that makes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CallKind {
    /// Every rank gets its result, so it may test for convergence.
    Reduction,
    /// A barrier, or a collective with a root, as output needs.
    Rooted,
    Other,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Label {
    /// A compiler may copy a line many times, so the offset is 0 unless the line is unknown.
    Line { function: String, line: u32, offset: u64 },
    /// The calls at one of the recording's sites.
    Call(u32, CallKind),
}

pub struct Tree {
    /// Each node's parent, which comes before it, its depth and its label.
    nodes: Vec<(Node, usize, Label)>,
    ids: FxHashMap<(Node, Label), Node>,
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            nodes: vec![(ROOT, 0, Label::Line { function: String::new(), line: 0, offset: 0 })],
            ids: FxHashMap::default(),
        }
    }
}

impl Tree {
    /// The node at the end of `labels`, which are outermost first.
    pub fn add(&mut self, labels: impl IntoIterator<Item = Label>) -> Node {
        labels.into_iter().fold(ROOT, |parent, label| {
            *self.ids.entry((parent, label)).or_insert_with_key(|(_, label)| {
                self.nodes.push((parent, self.nodes[parent].1 + 1, label.clone()));
                self.nodes.len() - 1
            })
        })
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn parent(&self, node: Node) -> Node {
        self.nodes[node].0
    }

    pub fn depth(&self, node: Node) -> usize {
        self.nodes[node].1
    }

    pub fn label(&self, node: Node) -> &Label {
        &self.nodes[node].2
    }

    pub fn call_kind(&self, node: Node) -> Option<CallKind> {
        if let Label::Call(_, kind) = self.label(node) { Some(*kind) } else { None }
    }

    /// 0 if it is unknown.
    pub fn line(&self, node: Node) -> u32 {
        if let Label::Line { line, .. } = self.label(node) { *line } else { 0 }
    }

    /// By node: whether it is one of `tops`, or below one.
    pub fn within(&self, tops: &[Node]) -> Vec<bool> {
        let mut is_within = vec![false; self.len()];
        tops.iter().for_each(|top| is_within[*top] = true);
        (1..self.len()).for_each(|node| is_within[node] |= is_within[self.parent(node)]);
        is_within
    }

    /// Gives `enter` each node that a thread enters on its way from one node to another. A call is
    /// entered anew each time.
    pub fn walk(&self, mut from: Node, mut to: Node, mut enter: impl FnMut(Node)) {
        if from == to && self.call_kind(to).is_some() {
            enter(to);
        }
        while from != to {
            if self.depth(to) >= self.depth(from) {
                enter(to);
                to = self.parent(to);
            } else {
                from = self.parent(from);
            }
        }
    }
}
