//! Which call needed which, and who waited for whom.
//!
//! A dependency has two ends. A *wait point* is a call that could not end before something happened
//! on another thread, and a *release* is when that happened. For example, a receive is a wait point,
//! and the start of its send is the release. Both ends get the same [`Key`] from their own rank's
//! events, so ranks are read one by one.
//!
//! - [`scan`] streams both ends of every dependency of one rank. It drops nothing, and keeps nothing
//!   in memory. A simulator starts here.
//! - [`Waits::find`] joins the ends across the job, and keeps for each call the release that really
//!   held it up. [`Limits`] say what it may drop to stay cheap.

mod callers;
mod matching;
mod scan;

use std::ops::Range;

pub use self::matching::{Limits, Thinning};
pub use self::scan::{Call, Item, Key, MIN_IN_POLLS, Release, scan};
use crate::locations::{LocationId, SiteId};
use crate::spans::{Spans, length};

/// What a call waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WaitKind {
    /// A receive waits for its send.
    LateSender,
    /// A send waits for its receive.
    LateReceiver,
    /// A collective waits for its last member.
    Collective,
    /// A barrier of threads waits for the last of them.
    Barrier,
    /// A thread waits for the holder of a mutex.
    Lock,
    /// A thread waits for another to end, or an OpenMP worker for the next region.
    Join,
}

impl WaitKind {
    /// Whether the two threads were to meet, and the partner came later.
    pub fn is_lateness(self) -> bool {
        !matches!(self, Self::Lock | Self::Join)
    }
}

/// A wait state: the part of a call before its partner came.
pub struct Wait {
    /// The thread that waits.
    pub location: LocationId,
    /// The call in which it waits.
    pub site: SiteId,
    /// The same with its callers, as in [`Call`].
    pub full_site: SiteId,
    /// What it waits for.
    pub kind: WaitKind,
    /// From the call's start to the release.
    pub span: Range<f64>,
    /// The thread that ends the wait.
    pub partner: LocationId,
    /// The call that ends the wait, with its callers if they are known. Meaningless for a lock or a join.
    pub partner_site: SiteId,
    /// How many waits it stands for: 1, unless there is [`Thinning`].
    pub weight: f32,
}

impl Wait {
    /// The seconds of all the waits that it stands for.
    pub fn cost(&self) -> f64 {
        length(&self.span) * f64::from(self.weight)
    }
}

/// The wait states of a job.
pub struct Waits {
    /// In the order of their ends.
    pub all: Vec<Wait>,
    /// By location: when rexec kept it from running.
    pub stalls: Vec<Spans>,
    /// When some rank has no timeline, or was not read.
    pub gaps: Spans,
    /// Waits of so many seconds are known in all of those gaps too.
    pub min_long_wait: Option<f64>,
    /// Which of the short waits were examined.
    pub thinning: Thinning,
}

impl Waits {
    /// How much of `span` is outside the gaps.
    pub fn examined(&self, span: Range<f64>) -> f64 {
        length(&span) - self.gaps.within(span)
    }
}
