//! What a process uses up: the kernel's counts, memory that grows, and MPI's handles.

use prost::Message;

use super::Tally;

/// What the kernel had counted for a process at its last reading.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct KernelCounts {
    /// System calls that read, and their bytes. Pipes count, but `recv` and its kin do not.
    #[prost(message, required, tag = 1)]
    pub reads: Tally,
    /// The same for writing.
    #[prost(message, required, tag = 2)]
    pub writes: Tally,
    /// Minor and major.
    #[prost(uint64, tag = 3)]
    pub page_faults: u64,
    /// In bytes.
    #[prost(uint32, tag = 4)]
    pub page_size: u32,
}

/// When an amount has risen above all its earlier values.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Growth {
    /// How often.
    #[prost(uint64, tag = 1)]
    pub rises: u64,
    /// Its highest value.
    #[prost(uint64, tag = 2)]
    pub highest: u64,
    /// The tick of the first rise.
    #[prost(uint64, tag = 3)]
    pub first: u64,
    /// That of the last.
    #[prost(uint64, tag = 4)]
    pub last: u64,
    /// The sum over the rises of their size times their ticks since the first.
    #[prost(double, tag = 5)]
    pub first_moment: f64,
    /// The same with the ticks squared.
    #[prost(double, tag = 6)]
    pub second_moment: f64,
}

impl Growth {
    /// Fewer rises show no trend, and are not stored.
    pub const MIN_RISES: u64 = 8;

    /// The amount is `value` at `tick`.
    #[inline(always)]
    pub fn follow(&mut self, value: u64, tick: u64) {
        if value > self.highest {
            self.rise(value, tick);
        }
    }

    #[inline(never)]
    fn rise(&mut self, value: u64, tick: u64) {
        if self.rises == 0 {
            self.first = tick;
        }
        let (size, age) = ((value - self.highest) as f64, tick.saturating_sub(self.first) as f64);
        self.first_moment += size * age;
        self.second_moment += size * age * age;
        (self.rises, self.highest, self.last) = (self.rises + 1, value, tick.max(self.last));
    }

    /// The mean and the standard deviation of the rises' ticks since the first, weighted by size.
    pub fn mean_and_deviation(&self) -> (f64, f64) {
        let all = self.highest.max(1) as f64;
        let mean = self.first_moment / all;
        (mean, (self.second_moment / all - mean * mean).max(0.0).sqrt())
    }
}

/// The MPI handles that a process holds.
#[derive(Clone, PartialEq, Message)]
pub struct Handles {
    /// Communicators, windows and files that have not been freed.
    #[prost(message, repeated, tag = 1)]
    pub communicators: Vec<HandleCount>,
    /// Requests that have been started and not completed.
    #[prost(message, repeated, tag = 2)]
    pub requests: Vec<HandleCount>,
    /// At least so many more have not been completed. They were complete at once, and MPI gave
    /// them all one handle, so their call paths are unknown.
    #[prost(uint64, tag = 3)]
    pub shared_requests: u64,
    /// Receives with a wildcard that were freed, so that nothing tells what they have got.
    #[prost(uint64, tag = 4)]
    pub freed_wildcards: u64,
}

/// The handles from one call path.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct HandleCount {
    /// Its [`super::Thread::id`].
    #[prost(uint32, tag = 1)]
    pub thread: u32,
    /// An index into the thread's paths, unless it is out of range.
    #[prost(uint32, tag = 2)]
    pub path: u32,
    /// How many there are.
    #[prost(uint64, tag = 3)]
    pub count: u64,
}
