//! One thread's exact totals, by call path, call site and peer.

use rexec_record::functions::FunctionId;
use rexec_record::stored::schema::{Path, Traffic, Transfer};
use rustc_hash::FxHashMap;

/// The parent of outermost calls.
pub const ROOT: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Node {
    pub path: u32,
    pub site: u32,
    pub polls: bool,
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
            None => self.add(key, parent, site()?, function.polls()),
        };
        self.paths[node.path as usize].calls += 1;
        Some(node)
    }

    pub fn known(&self, parent: u32, function: FunctionId, address: u64) -> Option<Node> {
        self.by_address.get(&key(parent, function, address)).copied()
    }

    #[cold]
    fn add(&mut self, key: (u64, u64), parent: u32, site: u32, polls: bool) -> Node {
        let path = *self.by_site.entry((parent, site)).or_insert_with(|| {
            self.polling.extend(polls.then_some(self.paths.len() as u32));
            self.paths.push(Path {
                parent: (parent != ROOT).then_some(parent),
                site,
                ..Path::default()
            });
            self.paths.len() as u32 - 1
        });
        *self.by_address.entry(key).or_insert(Node { path, site, polls })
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
