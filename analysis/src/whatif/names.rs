//! The stacks of a whole job as one tree of names.

use rustc_hash::FxHashMap;

/// An index into a [`Tree`]. It stands for the stack that ends there.
pub type Node = u32;

/// The empty stack.
pub const ROOT: Node = 0;

#[derive(Clone, Copy, Default)]
struct Frame {
    parent: Node,
    name: u32,
    /// It has a name, and is no runtime's.
    is_telling: bool,
    /// The innermost frame of the stack that is, if any.
    telling: Option<Node>,
}

/// Parents come before their children.
pub struct Tree {
    names: Vec<String>,
    numbers: FxHashMap<String, u32>,
    frames: Vec<Frame>,
    children: FxHashMap<(Node, u32, bool), Node>,
}

impl Default for Tree {
    fn default() -> Self {
        let (numbers, children) = Default::default();
        Self { names: vec![String::new()], numbers, frames: vec![Frame::default()], children }
    }
}

impl Tree {
    fn number(&mut self, name: &str) -> u32 {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            let number = self.names.len() as u32;
            self.names.push(name.into());
            self.numbers.insert(name.into(), number);
            number
        })
    }

    fn numbered_child(&mut self, parent: Node, name: u32, is_telling: bool) -> Node {
        *self.children.entry((parent, name, is_telling)).or_insert_with(|| {
            let node = self.frames.len() as Node;
            let telling =
                if is_telling { Some(node) } else { self.frames[parent as usize].telling };
            self.frames.push(Frame { parent, name, is_telling, telling });
            node
        })
    }

    pub fn child(&mut self, parent: Node, name: &str, is_telling: bool) -> Node {
        let name = self.number(name);
        self.numbered_child(parent, name, is_telling)
    }

    /// Returns, for each node of `other`, the one that it has become.
    pub fn absorb(&mut self, other: &Self) -> Vec<Node> {
        let numbers = Vec::from_iter(other.names.iter().map(|name| self.number(name)));
        let mut nodes = vec![ROOT];
        for frame in &other.frames[1..] {
            let (parent, name) = (nodes[frame.parent as usize], numbers[frame.name as usize]);
            nodes.push(self.numbered_child(parent, name, frame.is_telling));
        }
        nodes
    }

    /// Of the innermost frame.
    pub fn name(&self, node: Node) -> &str {
        &self.names[self.frames[node as usize].name as usize]
    }

    /// The function that the stack's time counts for: the innermost that is no runtime's.
    pub fn function(&self, node: Node) -> &str {
        self.name(self.frames[node as usize].telling.unwrap_or(node))
    }

    pub fn parent(&self, node: Node) -> Node {
        self.frames[node as usize].parent
    }

    /// The node and its callers, innermost first.
    pub fn stack(&self, node: Node) -> impl Iterator<Item = Node> {
        std::iter::successors(Some(node), |it| Some(self.parent(*it))).take_while(|it| *it != ROOT)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| !name.is_empty())
    }

    /// By node: whether any frame of its stack has a name that `is_wanted`.
    pub fn stacks_with(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<bool> {
        let wanted = Vec::from_iter(self.names.iter().map(|it| !it.is_empty() && is_wanted(it)));
        let mut found = vec![false];
        for frame in &self.frames[1..] {
            found.push(found[frame.parent as usize] || wanted[frame.name as usize]);
        }
        found
    }

    /// By node: whether `name` is its [`Self::function`].
    pub fn stacks_in(&self, name: &str) -> Vec<bool> {
        (0..self.frames.len() as Node).map(|node| self.function(node) == name).collect()
    }
}
