//! The recording on disk, format version 3.
//!
//! A run's folder holds a folder `rank.N` for each collector, with these files. All consist of
//! [`block`]s, so each can be read up to wherever it was cut off.
//!
//! | File | Written | Blocks |
//! |---|---|---|
//! | `checkpoint.0`, `checkpoint.1` | In turn, in place, each second | One [`schema::Checkpoint`], then padding |
//! | `retired` | Appended, once many threads have ended or many stacks are new | [`schema::Retired`] |
//! | `timeline.N` | Appended | A [`schema::SegmentHeader`], then [`timeline`] events, with more headers between them |
//! | `long-calls` | By rename, once the timeline has gaps | One of events: the long calls, and those that may have ended them |
//!
//! Beside those folders, `symbols` holds one [`schema::Symbols`] for all ranks, `index` may hold
//! one [`schema::Index`], and `wrap-up` one [`schema::WrapUp`]. They are written by rename, after the program has ended.
//!
//! **The checkpoint is the commit point.** The valid one with the higher serial number counts.
//! It says how much of `retired` and of the timeline it covers, and readers ignore the rest, so
//! totals and timeline always describe the same instant. Overwriting the older of two padded
//! files needs neither new disk space nor a rename.
//!
//! **The timeline can be read from any header.** That lists the calls in progress and each
//! channel's message count. Timeline blocks are numbered through all segments;
//! a jump in the numbers is a gap, after which reading resumes at the next header.
//!
//! To extend the format, add protobuf fields, event kinds, or fields at the end of a kind. Raise
//! [`block::VERSION`] only if an older reader would misread the result, and never change the meaning
//! of a number. Version 2 spells events differently, and has one header a file and no `long-calls`.

pub mod block;
pub mod schema;
pub mod timeline;

/// In a rank's folder. They are overwritten in turn.
pub const CHECKPOINT_FILES: [&str; 2] = ["checkpoint.0", "checkpoint.1"];
/// In a rank's folder.
pub const RETIRED_FILE: &str = "retired";
/// In a rank's folder.
pub const LONG_CALLS_FILE: &str = "long-calls";
/// In the run's folder.
pub const SYMBOLS_FILE: &str = "symbols";
/// In the run's folder.
pub const INDEX_FILE: &str = "index";
/// In the run's folder.
pub const WRAP_UP_FILE: &str = "wrap-up";
/// Followed by the segment's number.
pub const SEGMENT_PREFIX: &str = "timeline.";
/// Followed by the rank.
pub const RANK_PREFIX: &str = "rank.";
