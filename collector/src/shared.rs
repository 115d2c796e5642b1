//! What the threads of all processes write to.

use rexec_record::stored::schema::Retired;

use crate::config::Spawns;
use crate::definitions::{Definitions, Stacks};
use crate::storage::Timeline;

pub struct Shared {
    pub definitions: Definitions,
    pub timeline: Timeline,
    pub stacks: Stacks,
    /// Ended since the last checkpoint.
    pub ended: Retired,
    /// No event is earlier.
    pub first_tick: u64,
    /// As measured from then to this pass.
    pub ticks_per_ns: f64,
    /// When the collector last paused its processes.
    pub paused_at: u64,
    /// The ticks that one reading of the clock takes.
    pub clock_cost: f64,
    pub spawns: Option<Box<dyn Spawns>>,
}
