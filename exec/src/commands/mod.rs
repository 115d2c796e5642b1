//! The subcommands, which work on recordings.

pub mod annotate;
pub mod avail;
pub mod catalogue;
pub mod clean;
pub mod diff;
pub mod embed;
pub mod export;
pub mod finish;
pub mod ncu;
pub mod pause;
mod progress;
pub mod reading;
pub mod report;
pub mod status;
pub mod view;
pub mod whatif;
