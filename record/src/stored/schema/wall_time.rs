//! Why threads did not run, and the CPUs that they ran on.

use prost::{Enumeration, Message};

use super::{Context, Tally};

/// What a blocked thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Enumeration)]
pub enum Blocker {
    /// It blocked in a call that has no hook. The stack is that of the next sample.
    Unknown = 0,
    /// The end of a sleep, or a signal.
    Sleep = 1,
    /// Data from a file.
    Read = 2,
    /// Room for data in a file.
    Write = 3,
    /// `fsync` and its like.
    Sync = 4,
    /// Opening, closing, locking or looking up a file.
    Metadata = 5,
    /// A page from a file or from swap. The stack is that of the next sample.
    Paging = 6,
    /// A pipe, a socket or a terminal, or any of several descriptors.
    Stream = 7,
    /// A child process.
    Child = 8,
    /// Another thread, by a bare futex.
    Futex = 9,
}

/// The time for which a thread was blocked in one context.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct BlockedTotal {
    /// Where. The innermost frame is the function that blocked, if that has a hook.
    #[prost(message, required, tag = 1)]
    pub context: Context,
    /// On what.
    #[prost(enumeration = "Blocker", tag = 2)]
    pub blocker: i32,
    /// The count is of records, and the amount is nanoseconds.
    #[prost(message, required, tag = 3)]
    pub share: Tally,
}

/// A host's CPUs, and what all processes have made of them while the rank ran.
#[derive(Clone, PartialEq, Message)]
pub struct Cpus {
    /// For how long they were watched.
    #[prost(uint64, tag = 1)]
    pub watched_ns: u64,
    /// A byte for each CPU number: the percentage of that time in which it ran anything, or
    /// [`Self::OFFLINE`].
    #[prost(bytes = "vec", tag = 2)]
    pub busy: Vec<u8>,
    /// Likewise, the percentage in which the hypervisor kept it from running.
    #[prost(bytes = "vec", tag = 3)]
    pub stolen: Vec<u8>,
    /// If the rank is bound to few CPUs, each of their cores that has several, such as `0,64`.
    #[prost(string, repeated, tag = 4)]
    pub siblings: Vec<String>,
    /// Present if a cgroup limits the rank's CPU time.
    #[prost(message, optional, tag = 5)]
    pub quota: Option<Quota>,
    /// The launched process's resident bytes on the NUMA nodes of its CPUs. 0 if it may run on all.
    #[prost(uint64, tag = 6)]
    pub near_bytes: u64,
    /// Those on the other nodes.
    #[prost(uint64, tag = 7)]
    pub far_bytes: u64,
}

impl Cpus {
    /// In place of a percentage.
    pub const OFFLINE: u8 = u8::MAX;

    /// The numbers in one of the kernel's lists, such as `0,4-7`.
    pub fn parse_list(list: &str) -> impl Iterator<Item = u16> {
        let parse = |range: &str| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        list.trim().split(',').filter_map(parse).flatten()
    }
}

/// The tightest limit among a process's cgroups.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Quota {
    /// How many CPUs' worth of time it allows.
    #[prost(double, tag = 1)]
    pub cpus: f64,
    /// For how long it has stopped its processes in [`Cpus::watched_ns`], added up over CPUs.
    #[prost(uint64, tag = 2)]
    pub throttled_ns: u64,
}
