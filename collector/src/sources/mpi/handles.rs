//! The handles that a process holds, counted by the call path that has made them.

use std::collections::BTreeMap;

use rexec_record::stored::schema::{HandleCount, Handles};
use rustc_hash::FxHashMap;

use super::Mpi;

/// A thread's id, and an index into its paths.
pub type Maker = (u32, u32);

/// Who has made each communicator, window and file that is not yet freed.
#[derive(Default)]
pub struct Makers(pub FxHashMap<u64, Maker>);

fn count(makers: impl Iterator<Item = Maker>) -> Vec<HandleCount> {
    let mut counts = BTreeMap::<Maker, u64>::new();
    makers.for_each(|maker| *counts.entry(maker).or_default() += 1);
    counts.into_iter().map(|((thread, path), count)| HandleCount { thread, path, count }).collect()
}

impl Mpi {
    pub(super) fn handles(&self) -> Handles {
        Handles {
            communicators: count(self.makers.0.values().copied()),
            requests: count(self.requests.operations().map(|it| (it.thread, it.path))),
            freed_wildcards: self.freed_wildcards,
            shared_requests: self.requests.unlisted.max(0) as u64,
        }
    }
}
