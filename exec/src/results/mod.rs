//! A run's outputs, and what is stored with its recording after the ranks have ended.

pub mod completion;
pub mod files;
pub mod merge;
pub mod outputs;
pub mod profiles;
mod recording;
pub mod symbolize;
pub mod trace_size;
