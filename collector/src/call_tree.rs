//! One thread's exact totals, by call path, call site and peer.

use rexec_record::functions::FunctionId;
use rexec_record::stored::schema::{Path, Traffic, Transfer};
use rustc_hash::FxHashMap;

/// The parent of outermost calls.
pub const ROOT: u32 = u32::MAX;
/// Past this depth, or this many paths, a function inside itself shares the outer one's path.
const FOLDING_DEPTH: usize = 64;
const FOLDING_PATHS: usize = 1 << 15;
/// Past this many, a call on a new path is filed under the thread's outermost.
const MOST_PATHS: usize = 1 << 17;

#[derive(Clone, Copy)]
pub struct Node {
    pub path: u32,
    pub site: u32,
    pub polls: bool,
    pub is_own: bool,
    /// Its path is not below its caller's.
    pub is_moved: bool,
}

#[derive(Default)]
pub struct CallTree {
    pub paths: Vec<Path>,
    /// The paths whose function is a poll.
    pub polling: Vec<u32>,
    /// By parent and function in one word, and raw address: the one look-up that a call needs.
    by_address: FxHashMap<(u64, u64), Node>,
    by_site: FxHashMap<(u32, u32), u32>,
    /// Indices into a path's traffic, by path, transfer and peer.
    traffic: FxHashMap<(u32, Transfer, i32), usize>,
}

#[inline(always)]
fn key(parent: u32, function: FunctionId, address: u64) -> (u64, u64) {
    (u64::from(parent) << 16 | u64::from(function.0), address)
}

fn lineage(paths: &[Path], path: u32) -> impl Iterator<Item = u32> {
    std::iter::successors((path != ROOT).then_some(path), |path| paths[*path as usize].parent)
}

/// Adds a moved call's time along its own path, and takes it from its caller's. So every path
/// keeps its exact exclusive time.
#[inline(never)]
pub fn shift(paths: &mut [Path], [from, to]: [u32; 2], ticks: u64) {
    let (mut from, mut to) = (Some(from), Some(to));
    while from != to {
        // Parents come first, so the later of the two is not one that they share.
        let (later, ticks) =
            if from > to { (&mut from, ticks.wrapping_neg()) } else { (&mut to, ticks) };
        let path = &mut paths[later.unwrap_or_default() as usize];
        (path.ticks, *later) = (path.ticks.wrapping_add(ticks), path.parent);
    }
}

impl CallTree {
    /// Counts a call. `site` is asked only the first time.
    #[inline(always)]
    pub fn call(
        &mut self,
        parent: u32,
        function: FunctionId,
        address: u64,
        site: impl FnOnce() -> Option<u32>,
    ) -> Option<Node> {
        let key = key(parent, function, address);
        let node = match self.by_address.get(&key) {
            Some(node) => *node,
            None => self.add(key, parent, site()?, function),
        };
        self.paths[node.path as usize].calls += 1;
        Some(node)
    }

    pub fn known(&self, parent: u32, function: FunctionId, address: u64) -> Option<Node> {
        self.by_address.get(&key(parent, function, address)).copied()
    }

    #[cold]
    fn add(&mut self, key: (u64, u64), parent: u32, site: u32, function: FunctionId) -> Node {
        let (polls, is_own) = (function.polls(), crate::thread::is_own(function));
        let (known, outer) =
            (self.by_site.get(&(parent, site)).copied(), || lineage(&self.paths, parent));
        let folds = self.paths.len() >= FOLDING_PATHS || outer().nth(FOLDING_DEPTH).is_some();
        let itself = outer().take_while(|_| folds).find(|it| self.paths[*it as usize].site == site);
        let outermost = outer().last().filter(|_| self.paths.len() >= MOST_PATHS);
        let path = known
            .or(itself)
            .unwrap_or_else(|| self.add_path(outermost.unwrap_or(parent), site, polls));
        let is_moved = self.paths[path as usize].parent.unwrap_or(ROOT) != parent;
        *self.by_address.entry(key).or_insert(Node { path, site, polls, is_own, is_moved })
    }

    fn add_path(&mut self, parent: u32, site: u32, polls: bool) -> u32 {
        *self.by_site.entry((parent, site)).or_insert_with(|| {
            self.polling.extend(polls.then_some(self.paths.len() as u32));
            let parent = (parent != ROOT).then_some(parent);
            self.paths.push(Path { parent, site, ..Path::default() });
            self.paths.len() as u32 - 1
        })
    }

    pub fn forget_addresses(&mut self) {
        self.by_address.clear();
    }

    #[inline(always)]
    pub fn count_messages(
        &mut self,
        path: u32,
        transfer: Transfer,
        peer: i32,
        bytes: u64,
        count: u64,
    ) {
        let traffic = &mut self.paths[path as usize].traffic;
        // Most sites have one peer.
        if let Some(first) = traffic.first_mut()
            && (first.transfer, first.peer) == (transfer.into(), peer)
        {
            return first.bytes.add(bytes, count);
        }
        let index = *self.traffic.entry((path, transfer, peer)).or_insert_with(|| {
            traffic.push(Traffic { transfer: transfer.into(), peer, ..Traffic::default() });
            traffic.len() - 1
        });
        traffic[index].bytes.add(bytes, count);
    }
}
