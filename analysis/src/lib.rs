//! Reads a recording, and works out what happened in it.
//!
//! The modules are layers, and each uses only those below it:
//!
//! | Module | Answers |
//! |---|---|
//! | [`report`], [`status`] | Where did the time go? What is each rank doing now? |
//! | [`whatif`] | How long would the job take after a change? |
//! | [`dependencies`], `clocks` | Which call waited for which? How far apart are the hosts' clocks? |
//! | [`steps`] | Which loop is the main one, and when did its steps run? |
//! | [`trace`], [`locations`] | What did each thread do, in order, and in total? |
//! | [`recording`] | What is in the files? No other module reads the stored format |
//! | [`humanize`], [`parallel`], [`spans`], [`Progress`] | Helpers |
#![deny(missing_docs)]

mod clocks;
pub mod dependencies;
pub mod humanize;
pub mod locations;
pub mod parallel;
mod progress;
pub mod recording;
pub mod report;
pub mod spans;
pub mod status;
pub mod steps;
pub mod trace;
pub mod whatif;

pub use rexec_record::durable;

pub use progress::Progress;
pub use recording::{Job, Process, RankRecording};
