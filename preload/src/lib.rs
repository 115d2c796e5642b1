//! `librexec.so`: hooks that stamp events into rings.
//!
//! It writes no file, keeps no descriptor but for perf metrics, and starts no thread but for CUDA
//! and HIP. It never uses the program's allocator or changes `errno`, and outside [`gpu`] a hook's
//! usual path takes no lock. Whatever goes wrong, a hook still calls the real function.

// Rust's usual lints assume that Rust calls these functions and names them.
#![allow(non_snake_case, clippy::too_many_arguments)]

#[macro_use]
#[cfg_attr(target_arch = "aarch64", path = "arch/aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
mod arch;
#[macro_use]
mod hook;
#[macro_use]
mod gate;

mod coarse_clock;
mod crash;
mod elf;
mod exec;
mod exports;
mod fabric;
mod functions;
mod gpu;
mod heap;
mod io;
mod lane;
mod last_stack;
mod lifecycle;
mod link;
mod memory;
mod metrics;
mod mpi;
mod names;
mod nesting;
mod openmp;
mod pacing;
mod process;
mod pthread;
mod python;
mod regions;
mod sampling;
mod signal_action;
mod span;
mod spare_stack;
mod stacks;
mod standstill;
mod system_calls;
mod thread;
mod unwind;
mod withdrawal;
