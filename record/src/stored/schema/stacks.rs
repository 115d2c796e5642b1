//! Call stacks, and the time and memory that fell to them.

use prost::Message;

use super::{BlockedTotal, Code, Growth, Line, Sizes};

/// A collector's frames and totals are those of all its `Stacks` joined, in the order written.
#[derive(Clone, PartialEq, Message)]
pub struct Stacks {
    /// Callers come before their callees.
    #[prost(message, repeated, tag = 1)]
    pub frames: Vec<Frame>,
    /// Counts are sampling periods, and amounts nanoseconds.
    #[prost(message, repeated, tag = 2)]
    pub samples: Vec<StackTotal>,
    /// Counts are allocations, and amounts the bytes asked for. Both are estimates unless
    /// [`super::Launch::every_allocation`].
    #[prost(message, repeated, tag = 3)]
    pub allocations: Vec<StackTotal>,
    /// Lines of Python: see [`Code::script`].
    #[prost(message, repeated, tag = 4)]
    pub scripts: Vec<Line>,
    /// Who made the calls.
    #[prost(message, repeated, tag = 30)]
    pub callers: Vec<CallerTotal>,
    /// They may come in a later block than the frames that they name.
    #[prost(message, repeated, tag = 31)]
    pub generated: Vec<GeneratedName>,
    /// The part of `samples` that fell in the kernel.
    #[prost(message, repeated, tag = 40)]
    pub in_kernel: Vec<StackTotal>,
    /// Time off the CPU, other than in a queue for one.
    #[prost(message, repeated, tag = 41)]
    pub blocked: Vec<BlockedTotal>,
}

impl Stacks {
    /// Joins the next that was written.
    pub fn append(&mut self, later: Self) {
        self.frames.extend(later.frames);
        self.samples.extend(later.samples);
        self.allocations.extend(later.allocations);
        self.scripts.extend(later.scripts);
        self.callers.extend(later.callers);
        self.generated.extend(later.generated);
        self.in_kernel.extend(later.in_kernel);
        self.blocked.extend(later.blocked);
    }
}

/// The calls of one path that were made from one stack. Only some calls have their stacks taken,
/// and stand for others.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct CallerTotal {
    /// The path is the call's own.
    #[prost(message, required, tag = 1)]
    pub context: Context,
    /// How many calls had their stacks taken.
    #[prost(uint64, tag = 2)]
    pub stacks: u64,
    /// The time of all that they stand for.
    #[prost(uint64, tag = 3)]
    pub ticks: u64,
    /// The number of those.
    #[prost(double, tag = 4)]
    pub calls: f64,
    /// What those moved.
    #[prost(double, tag = 5)]
    pub bytes: f64,
}

impl CallerTotal {
    /// It keeps its own context.
    pub fn add(&mut self, other: &Self) {
        self.stacks = self.stacks.saturating_add(other.stacks);
        self.ticks = self.ticks.saturating_add(other.ticks);
        self.calls += other.calls;
        self.bytes += other.bytes;
    }
}

/// What a JIT has said of a place in its code.
#[derive(Clone, PartialEq, Message)]
pub struct GeneratedName {
    /// See [`Code::generated`].
    #[prost(uint32, tag = 1)]
    pub number: u32,
    /// In the JIT's own words.
    #[prost(message, required, tag = 2)]
    pub line: Line,
}

/// A stack is named by its innermost frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Frame {
    /// An earlier frame.
    #[prost(uint32, optional, tag = 1)]
    pub caller: Option<u32>,
    /// Inside the instruction that was running: for a caller, one byte before the return address.
    #[prost(message, required, tag = 2)]
    pub code: Code,
}

/// Where a thread was. Several totals may have the same context, and then add up.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Context {
    /// Its [`super::Thread::id`].
    #[prost(uint32, tag = 1)]
    pub thread: u32,
    /// The innermost open call, as an index into the thread's paths.
    #[prost(uint32, optional, tag = 2)]
    pub path: Option<u32>,
    /// The stack's innermost frame.
    #[prost(uint32, tag = 3)]
    pub frame: u32,
}

/// What has fallen to one context.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct StackTotal {
    /// Where.
    #[prost(message, required, tag = 1)]
    pub context: Context,
    /// How much.
    #[prost(message, required, tag = 2)]
    pub share: Tally,
}

/// A number of samples or blocks, and what they amount to.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Tally {
    /// How many.
    #[prost(uint64, tag = 1)]
    pub count: u64,
    /// Nanoseconds or bytes.
    #[prost(uint64, tag = 2)]
    pub amount: u64,
}

impl Tally {
    /// It wraps around.
    pub fn add(&mut self, other: Self) {
        self.count = self.count.wrapping_add(other.count);
        self.amount = self.amount.wrapping_add(other.amount);
    }

    /// It wraps around.
    pub fn remove(&mut self, other: Self) {
        self.count = self.count.wrapping_sub(other.count);
        self.amount = self.amount.wrapping_sub(other.amount);
    }
}

/// One process's heap. A forked child's starts empty.
#[derive(Clone, PartialEq, Message)]
pub struct Heap {
    /// Usable bytes, which include the allocator's rounding.
    #[prost(uint64, tag = 1)]
    pub peak_bytes: u64,
    /// When the [`Holder`]s together held the most.
    #[prost(uint64, tag = 2)]
    pub peak_tick: u64,
    /// The stacks whose blocks were live at the peak, or are now.
    #[prost(message, repeated, tag = 3)]
    pub holders: Vec<Holder>,
    /// Filled in once it has ended, if every allocation was recorded.
    #[prost(message, repeated, tag = 4)]
    pub leaks: Vec<Leak>,
}

/// The blocks from one stack that were not freed, in the units of [`Stacks::allocations`].
/// Several holders may have the same stack, and then add up.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Holder {
    /// The stack's innermost frame.
    #[prost(uint32, tag = 1)]
    pub frame: u32,
    /// At [`Heap::peak_tick`].
    #[prost(message, required, tag = 2)]
    pub at_peak: Tally,
    /// At the checkpoint.
    #[prost(message, required, tag = 3)]
    pub now: Tally,
    /// Of its bytes, if they have risen at least [`Growth::MIN_RISES`] times.
    #[prost(message, optional, tag = 50)]
    pub growth: Option<Growth>,
}

/// Blocks that were never freed.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Leak {
    /// Where they were allocated.
    #[prost(message, required, tag = 1)]
    pub context: Context,
    /// As they were asked for.
    #[prost(message, required, tag = 2)]
    pub sizes: Sizes,
}
