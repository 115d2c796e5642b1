//! The shared memory between a program and its collector.
//!
//! ```text
//! collector ── one ControlBlock ─────────────────── every process of the rank
//!           └─ per process: chunks of slots
//!                           slot = main ring + signal ring + heap tally,
//!                                  used by one thread at a time
//! ```
//!
//! A process gets both by [`handshake`], and keeps no descriptor. A thread that ends leaves its
//! slot to a later one, which simply writes on: [`Record::ThreadStart`] tells them apart.

#[cfg(not(loom))]
mod config;
#[cfg(not(loom))]
mod control;
#[cfg(not(loom))]
pub mod handshake;
pub mod linked_mpi;
#[cfg(not(loom))]
mod mapping;
pub mod patch;
#[cfg(not(loom))]
mod record;
pub mod ring;
#[cfg(not(loom))]
mod tally;

/// Names the CUPTI library to use, or its folder.
pub const CUPTI_VARIABLE: &str = "REXEC_CUPTI_PATH";
/// Set where Python's calls are to be recorded, with its two filters.
pub const PYTHON_VARIABLES: [&std::ffi::CStr; 3] =
    [c"REXEC_TRACING_PYTHON", c"REXEC_TRACING_DEPTH", c"REXEC_TRACING_MODULES"];

#[cfg(not(loom))]
pub use {
    config::{MAX_METRICS, RecorderConfig, Trigger},
    control::{ControlBlock, Phase},
    mapping::{Chunk, Mapping, ThreadRings, map_in_program},
    record::*,
    tally::HeapTally,
};
/// The path of rexec and that of the run, on a line each, for `MPI_Comm_spawn`.
pub const SPAWN_VARIABLE: &std::ffi::CStr = c"REXEC_SPAWNER";
/// The first argument of a rexec that has been spawned. The run and a token follow, and then the program.
pub const SPAWNED_FLAG: &std::ffi::CStr = c"--spawned-into";

/// Whether a library may well be deleted while it is loaded: it is not where software is installed.
pub fn may_vanish(path: &[u8]) -> bool {
    let starts = |folders: &[&str]| folders.iter().any(|it| path.starts_with(it.as_bytes()));
    let is_for_libraries = |folder: &[u8]| matches!(folder, b"lib" | b"lib64");
    starts(&["/tmp/", "/var/tmp/", "/dev/shm/"])
        || !path.split(|it| *it == b'/').any(is_for_libraries)
}
