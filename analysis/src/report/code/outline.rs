//! A tree of names, as rows from the top down.

use rustc_hash::FxHashMap;

use super::TreeRow;
use crate::report::amounts::share;

struct Node<'a> {
    parent: usize,
    name: &'a str,
    depth: usize,
    seconds: f64,
    self_seconds: f64,
}

/// Its first node is the root, which has no row.
pub struct Outline<'a> {
    nodes: Vec<Node<'a>>,
    children: FxHashMap<(usize, &'a str), usize>,
}

impl<'a> Outline<'a> {
    pub fn new() -> Self {
        let root = Node { parent: 0, name: "", depth: 0, seconds: 0.0, self_seconds: 0.0 };
        Self { nodes: vec![root], children: FxHashMap::default() }
    }

    /// A name that comes again leads back to its first place, so a recursion takes few rows.
    pub fn add(&mut self, names: impl Iterator<Item = &'a str>, seconds: f64) {
        let mut path = Vec::new();
        for name in names {
            match path.iter().position(|earlier| *earlier == name) {
                Some(place) => path.truncate(place + 1),
                None => path.push(name),
            }
        }
        let mut parent = 0;
        for (depth, name) in path.into_iter().enumerate() {
            parent = *self.children.entry((parent, name)).or_insert_with(|| {
                self.nodes.push(Node { parent, name, depth, seconds: 0.0, self_seconds: 0.0 });
                self.nodes.len() - 1
            });
            self.nodes[parent].seconds += seconds;
        }
        self.nodes[parent].self_seconds += seconds;
    }

    /// The `most` heaviest nodes that have `min_seconds`. Shares are of `total`.
    pub fn rows(&self, most: usize, min_seconds: f64, total: f64) -> Vec<TreeRow> {
        let nodes = &self.nodes;
        let mut kept =
            Vec::from_iter((1..nodes.len()).filter(|it| nodes[*it].seconds >= min_seconds));
        // No node outweighs its parent, so those that are kept form a tree.
        let order = |node: usize| (nodes[node].depth, nodes[node].name);
        kept.sort_by(|a, b| {
            nodes[*b].seconds.total_cmp(&nodes[*a].seconds).then(order(*a).cmp(&order(*b)))
        });
        kept.truncate(most);
        let mut children = FxHashMap::<usize, Vec<usize>>::default();
        kept.iter()
            .rev()
            .for_each(|node| children.entry(nodes[*node].parent).or_default().push(*node));
        let (mut rows, mut pending) = (Vec::new(), children.remove(&0).unwrap_or_default());
        while let Some(node) = pending.pop() {
            let Node { name, depth, seconds, self_seconds, .. } = nodes[node];
            let share = share(seconds, total);
            rows.push(TreeRow { name: name.into(), depth, seconds, share, self_seconds });
            pending.extend(children.remove(&node).unwrap_or_default());
        }
        rows
    }
}
