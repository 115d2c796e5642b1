//! What holds for a job as a whole, so that some of its ranks can be read without the others.
//!
//! It only saves work: a reader that finds it missing or out of date reads all ranks.

use prost::Message;

/// The job's ranks, its span and its clocks.
#[derive(Clone, PartialEq, Message)]
pub struct Index {
    /// Each collector that could be read, in rank order.
    #[prost(message, repeated, tag = 1)]
    pub parts: Vec<IndexedPart>,
    /// The job's start and end, in nanoseconds since the epoch.
    #[prost(uint64, tag = 2)]
    pub start_ns: u64,
    /// See `start_ns`.
    #[prost(uint64, tag = 3)]
    pub end_ns: u64,
    /// With more than one, the next two say how well they agree.
    #[prost(uint32, tag = 4)]
    pub clocks: u32,
    /// How far apart the aligned clocks may be.
    #[prost(uint64, optional, tag = 5)]
    pub uncertainty_ns: Option<u64>,
    /// By how much a message still seems to arrive before it was sent.
    #[prost(uint64, optional, tag = 6)]
    pub conflict_ns: Option<u64>,
    /// Each range's start, and then its end.
    #[prost(uint32, repeated, tag = 7)]
    pub missing_ranks: Vec<u32>,
    /// The warnings that reading all ranks has given.
    #[prost(string, repeated, tag = 8)]
    pub problems: Vec<String>,
}

/// One collector's entry.
#[derive(Clone, PartialEq, Message)]
pub struct IndexedPart {
    /// The collector's [`Launch::rank`](super::Launch::rank).
    #[prost(uint32, tag = 1)]
    pub rank: u32,
    /// A hash of the checkpoint's clock, which tells whether it is still the same.
    #[prost(fixed64, tag = 2)]
    pub mark: u64,
    /// Each process's rank, and its number within that.
    #[prost(uint32, repeated, tag = 3)]
    pub ranks: Vec<u32>,
    /// See `ranks`.
    #[prost(uint32, repeated, tag = 4)]
    pub numbers: Vec<u32>,
    /// Its clock, aligned with the others.
    #[prost(message, required, tag = 5)]
    pub timebase: Conversion,
}

/// From a clock's ticks to the job's time.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Conversion {
    /// One instant, on the clock.
    #[prost(uint64, tag = 1)]
    pub tick: u64,
    /// The same instant, in nanoseconds since the epoch.
    #[prost(uint64, tag = 2)]
    pub wall_ns: u64,
    /// The clock's rate.
    #[prost(double, tag = 3)]
    pub ns_per_tick: f64,
}

/// The work that the job has waited for after its program had ended.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct WrapUp {
    /// How long it took.
    #[prost(uint64, tag = 1)]
    pub ns: u64,
}
