//! A run's folder and its outputs, which many processes share without a message.

pub mod files;
pub mod merge;
pub mod naming;
pub mod outputs;
pub mod run;
mod trace_size;
