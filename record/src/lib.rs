//! What rexec's parts agree on.
//!
//! - [`live`] is the shared memory between a program and its collector. Both ends always come
//!   from one build, so it may change freely.
//! - [`stored`] is the recording on disk. Every later release must read it.

#![deny(missing_docs)]

pub mod build_id;
pub mod channels;
pub mod clock;
pub mod counters;
pub mod cupti;
pub mod durable;
pub mod live;
pub mod secrets;
pub mod sources;
pub mod stored;
pub mod table;
