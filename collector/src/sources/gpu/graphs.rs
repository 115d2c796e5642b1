//! The operations of NCCL's that a graph runs each time that it is launched.

use rustc_hash::FxHashMap;

use super::exchanges::Operation;

/// In all graphs together.
const MAX_OPERATIONS: usize = 1 << 20;

/// By the handle of a graph, or of its executable form.
#[derive(Default)]
pub struct Graphs {
    operations: FxHashMap<u64, Vec<Operation>>,
    count: usize,
}

impl Graphs {
    pub fn of(&self, graph: u64) -> &[Operation] {
        self.operations.get(&graph).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, graph: u64, operations: &[Operation]) {
        if !operations.is_empty() && self.count + operations.len() <= MAX_OPERATIONS {
            self.count += operations.len();
            self.operations.entry(graph).or_default().extend(operations);
        }
    }

    pub fn remove_last(&mut self, graph: u64) {
        self.count -= self.operations.get_mut(&graph).and_then(Vec::pop).map_or(0, |_| 1);
    }

    pub fn copy(&mut self, from: u64, to: u64, is_added: bool) {
        let operations = self.of(from).to_vec();
        if !is_added {
            self.end(to);
        }
        self.add(to, &operations);
    }

    pub fn end(&mut self, graph: u64) {
        self.count -= self.operations.remove(&graph).map_or(0, |it| it.len());
    }
}
