//! The recording on disk, format version 2.
//!
//! A run's folder holds a folder `rank.N` for each collector, with these files. All consist of
//! [`block`]s, so each can be read up to wherever it was cut off.
//!
//! | File | Written | Blocks |
//! |---|---|---|
//! | `checkpoint.0`, `checkpoint.1` | In turn, in place, each second | One [`schema::Checkpoint`], then padding |
//! | `retired` | Appended, once many threads have ended or many stacks are new | [`schema::Retired`] |
//! | `timeline.N` | Appended | One [`schema::Opening`], then [`timeline`] events |
//!
//! Beside those folders, `symbols` holds one [`schema::Symbols`] for all ranks, and `index` may
//! hold one [`schema::Index`]. Both are written by rename, after the program has ended.
//!
//! **The checkpoint is the commit point.** The valid one with the higher serial number counts.
//! It says how much of `retired` and of the timeline it covers, and readers ignore the rest, so
//! totals and timeline always describe the same instant. Overwriting the older of two padded
//! files needs neither new disk space nor a rename.
//!
//! **A timeline segment can be read without the others.** Its opening lists the calls in
//! progress and each channel's message count. Timeline blocks are numbered through all segments;
//! a jump in the numbers is a gap, after which reading resumes at the next opening.
//!
//! To extend the format, add protobuf fields or event kinds and raise [`block::VERSION`] if an
//! older reader would misread the result. Never change the meaning of an existing number.
//! Version 1 differs only in what it lacks: the events of kinds 18 to 23, and some fields.

pub mod block;
pub mod schema;
pub mod timeline;

pub const CHECKPOINT_FILES: [&str; 2] = ["checkpoint.0", "checkpoint.1"];
pub const RETIRED_FILE: &str = "retired";
pub const SYMBOLS_FILE: &str = "symbols";
pub const INDEX_FILE: &str = "index";
/// Followed by the segment's number.
pub const SEGMENT_PREFIX: &str = "timeline.";
/// Followed by the rank.
pub const RANK_PREFIX: &str = "rank.";
