//! What rexec records, with a module for each source. `stacks` is shared by those that take stacks.
//!
//! A source exports its own hooks. It keeps per-thread state by `source_state!` or
//! `thread_local_block!`, and hears of the process's events by implementing `Lifecycle`.

pub mod callers;
pub mod crash;
mod fabric;
pub mod functions;
pub mod gpu;
pub mod heap;
pub mod io;
pub mod mpi;
pub mod openmp;
pub mod pthread;
pub mod python;
mod regions;
pub mod sampling;
mod stacks;
