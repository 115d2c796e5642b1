//! A recording as a job: its processes and threads, on one clock, with names and matched messages.

mod job;
mod messages;
mod part;
mod replay;
mod segments;
pub mod symbols;
mod timebase;

pub use job::*;
pub use messages::MessageId;
pub use part::{Part, Process};
pub use replay::{Arrival, Observer, replay};
pub use timebase::Timebase;
