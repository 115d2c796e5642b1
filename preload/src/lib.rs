//! `librexec.so`: hooks that write events into the collector's rings.
//!
//! It writes no file, keeps no descriptor but for perf metrics, and starts no thread but for CUDA
//! and HIP. It never uses the program's allocator or changes `errno`, and outside the GPU sources a
//! hook's usual path takes no lock. Whatever goes wrong, a hook still calls the real function.
//!
//! The modules below are its layers, from the bottom up. None imports one that is above it.

// Rust's usual lints assume that Rust calls these functions and names them.
#![allow(non_snake_case, clippy::too_many_arguments)]

#[macro_use]
mod sys;
#[macro_use]
mod interpose;
mod unwind;
#[macro_use]
mod recorder;
mod sources;

mod lifecycle;
