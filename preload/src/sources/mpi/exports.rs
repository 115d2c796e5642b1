//! Hiding the MPI exports for which there is no real function.
//!
//! Programs test for newer MPI functions by weak references, as mpi4py does, or with `dlsym`.
//! This library has every name, so it would make an old MPI, or none, look like the newest.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::sources::FUNCTIONS;
use rexec_record::stored::schema::Category;

use crate::interpose::exports::{hide_symbols, unbind_weak_references};
use crate::sys::{Object, elf};

pub fn hide_missing(objects: &[Object]) {
    let Some((ours, others)) = elf::ours_and_others(objects) else { return };
    let is_missing = |name: &[u8]| !others.clone().any(|object| object.defines(name));

    unbind_weak_references(objects, |name| {
        (name.starts_with(b"MPI_") || name.starts_with(b"PMPI_")) && is_missing(name)
    });

    // Later look-ups must not find the names either. But until an MPI is loaded, any may be needed.
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    let Some(mpi) = others.clone().find(|object| object.defines(b"PMPI_Init")) else { return };
    if IS_DONE.swap(true, Relaxed) {
        return;
    }
    let functions = FUNCTIONS.iter().filter(|it| it.category == Category::Mpi);
    // One buffer for all names, since each allocation is a system call.
    let mut prefixed = Vec::with_capacity(64 * FUNCTIONS.len());
    functions.for_each(|it| prefixed.extend(b"P".iter().chain(it.name.as_bytes()).chain(b" ")));
    let names =
        prefixed.split(|it| *it == b' ').filter(|it| !it.is_empty()).flat_map(|it| [it, &it[1..]]);
    hide_symbols(ours, names.filter(|name| !mpi.defines(name) && is_missing(name)));
}
