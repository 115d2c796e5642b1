//! The list of sources, and the hooks that pass the process's events on to them.
#![allow(unsafe_code)]

mod detach;
mod exec;
mod jumps;
mod loader;
mod process;
mod system_calls;

use crate::interpose::Interposer;
use crate::recorder::events::Sources;
use crate::sources::{
    callers, crash, functions, gpu, heap, io, mpi, openmp, pthread, python, sampling,
};

/// Every source that has an event to handle, in the order in which they get each one. Those that
/// only export hooks, such as `fabric` and `regions`, need no entry.
const SOURCES: Sources = &[
    &callers::Callers,
    // Before `sampling`, whose handler runs on its alternate stack.
    &crash::Crash,
    &sampling::Sampling,
    &heap::Memory,
    &pthread::Pthread,
    &mpi::Mpi,
    &io::Io,
    &gpu::Gpu,
    &openmp::OpenMp,
    &functions::Functions,
    &python::Python,
];

register_sources!(SOURCES);

fn interposer_tables() -> impl Iterator<Item = &'static crate::interpose::Table> {
    SOURCES.iter().flat_map(|source| source.interposers()).copied()
}

fn interposer_named(name: &[u8]) -> Option<&'static Interposer> {
    interposer_tables().find_map(|table| table.named(name))
}
