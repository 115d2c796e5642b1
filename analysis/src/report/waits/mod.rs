//! Who waited for whom, from the timeline.

pub mod activity;
pub mod blame;
pub mod critical;
pub mod matching;
mod spans;
mod walk;

use std::ops::Range;

use self::matching::Thinning;
use self::spans::Spans;
use super::cast::{ActorId, length};
use super::sites::SiteId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    LateSender,
    LateReceiver,
    Collective,
    Barrier,
    Lock,
    Join,
}

impl Reason {
    /// The two threads were to meet, and the partner came later.
    pub fn is_lateness(self) -> bool {
        !matches!(self, Self::Lock | Self::Join)
    }
}

/// The part of a call before its partner came.
pub struct Wait {
    pub actor: ActorId,
    pub site: SiteId,
    pub reason: Reason,
    pub span: Range<f64>,
    pub partner: ActorId,
    /// The call that ended the wait. Meaningless for a lock or a join.
    pub partner_site: SiteId,
    /// How many waits it stands for.
    pub weight: f32,
}

impl Wait {
    pub fn cost(&self) -> f64 {
        length(&self.span) * f64::from(self.weight)
    }
}

pub struct Waits {
    /// In the order of their ends.
    pub all: Vec<Wait>,
    /// By actor: when rexec kept it from running.
    stalls: Vec<Spans>,
    /// When some rank has no timeline.
    gaps: Spans,
    /// Waits of so many seconds are known in all of those too.
    pub min_long_wait: Option<f64>,
    thinning: Thinning,
}

impl Waits {
    /// The stretches of the run that were not examined.
    pub fn gaps(&self) -> impl Iterator<Item = &Range<f64>> {
        self.gaps.iter().filter(|gap| !gap.is_empty())
    }

    /// How much of `span` is outside the gaps.
    pub fn examined(&self, span: Range<f64>) -> f64 {
        length(&span) - self.gaps.within(span)
    }

    /// Short waits were examined in one of so many slices of time.
    pub fn stride(&self) -> u32 {
        self.thinning.stride
    }
}
