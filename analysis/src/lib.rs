//! A recording as a job: its processes and threads, on one clock, with names and matched messages.

mod clocks;
mod degradations;
pub mod devices;
mod ending;
mod excerpt;
pub mod find;
mod index;
mod job;
mod long_calls;
mod messages;
pub mod parallel;
mod part;
mod replay;
pub mod report;
mod segments;
mod shortcut;
pub mod stacks;
pub mod status;
pub mod symbols;
pub mod tau;
mod timebase;
mod unseen_mpi;
mod windows;
mod within;
pub mod words;

pub use clocks::Alignment;
pub use degradations::degradations;
pub use ending::signal_name;
pub use excerpt::Excerpt;
pub use index::{load_index, wrap_up_ns};
pub use job::{Job, Ranks};
pub use messages::MessageId;
pub use part::{Process, RankRecording};
pub use replay::{Arrival, Observer, Started, Thinned, replay};
pub use timebase::Timebase;
pub use windows::replay_excerpt;
