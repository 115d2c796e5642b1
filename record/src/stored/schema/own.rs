//! What the program has said about itself, and which of its functions were instrumented.

use prost::{Enumeration, Message};

use super::KeyValue;

/// One process's.
#[derive(Clone, PartialEq, Message)]
pub struct Annotations {
    /// Each key has the last value that it was given.
    #[prost(message, repeated, tag = 1)]
    pub metadata: Vec<KeyValue>,
    /// Further keys, for which there was no room.
    #[prost(uint64, tag = 2)]
    pub metadata_left_out: u64,
    /// How often regions did not nest.
    #[prost(uint64, tag = 3)]
    pub imbalance_count: u64,
    /// How the first did not.
    #[prost(enumeration = "Imbalance", tag = 4)]
    pub imbalance: i32,
    /// The number of its name.
    #[prost(uint32, tag = 5)]
    pub unbalanced_name: u32,
}

/// A way in which regions fail to nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Imbalance {
    /// It was still open at the end.
    NeverEnded = 0,
    /// It was ended without being open.
    NeverBegun = 1,
    /// It ended while one that began later was open.
    Overlapping = 2,
    /// Too many were open for it to be recorded.
    TooDeep = 3,
}

/// The values that a thread has given one name.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Counter {
    /// An index into [`super::Checkpoint::names`].
    #[prost(uint32, tag = 1)]
    pub name: u32,
    /// How many values there were.
    #[prost(uint64, tag = 2)]
    pub count: u64,
    /// The smallest.
    #[prost(double, tag = 3)]
    pub min: f64,
    /// The largest.
    #[prost(double, tag = 4)]
    pub max: f64,
    /// Of all values.
    #[prost(double, tag = 5)]
    pub sum: f64,
    /// For the standard deviation.
    #[prost(double, tag = 6)]
    pub sum_of_squares: f64,
}

impl Counter {
    /// One that has had a single value.
    pub fn of(name: u32, value: f64) -> Self {
        Self { name, count: 1, min: value, max: value, sum: value, sum_of_squares: value * value }
    }

    /// Adds all of `other`'s values.
    pub fn merge(&mut self, other: &Self) {
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.count = self.count.saturating_add(other.count);
        self.sum += other.sum;
        self.sum_of_squares += other.sum_of_squares;
    }
}

/// What `--instrument` came to, in all of a collector's processes. Lists keep their first items.
#[derive(Clone, PartialEq, Message)]
pub struct Instrumented {
    /// How many functions are instrumented.
    #[prost(uint64, tag = 1)]
    pub count: u64,
    /// How many were chosen, and could not be.
    #[prost(uint64, tag = 2)]
    pub skipped_count: u64,
    /// Names, each with the reason.
    #[prost(message, repeated, tag = 3)]
    pub skipped: Vec<KeyValue>,
    /// Patterns.
    #[prost(string, repeated, tag = 4)]
    pub unmatched: Vec<String>,
    /// The paths of modules that a pattern is about.
    #[prost(string, repeated, tag = 5)]
    pub stripped: Vec<String>,
    /// Such paths, each with an error.
    #[prost(message, repeated, tag = 6)]
    pub unreadable: Vec<KeyValue>,
}

/// When calls were recorded, from the clock's first anchor.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Window {
    /// When it opens.
    #[prost(uint64, tag = 1)]
    pub delay_ns: u64,
    /// How long it stays open. Absent if it does to the end.
    #[prost(uint64, optional, tag = 2)]
    pub duration_ns: Option<u64>,
}
