//! `librexec.so`: hooks that stamp events into rings.
//!
//! It starts no thread, writes no file and, but for perf metrics, keeps no descriptor.
//! It never uses the program's
//! allocator or changes `errno`, and a hook's usual path takes no lock. Whatever goes wrong, a
//! hook still calls the real function.

// Rust's usual lints assume that Rust calls these functions and names them.
#![allow(non_snake_case, clippy::too_many_arguments)]

#[macro_use]
#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
mod arch;
#[macro_use]
mod hook;

mod crash;
mod elf;
mod exec;
mod exports;
mod fabric;
mod heap;
mod io;
mod lane;
mod last_stack;
mod lifecycle;
mod link;
mod memory;
mod metrics;
mod mpi;
mod process;
mod pthread;
mod sampling;
mod span;
mod spare_stack;
mod stacks;
mod standstill;
mod system_calls;
mod thread;
mod unwind;
mod withdrawal;
