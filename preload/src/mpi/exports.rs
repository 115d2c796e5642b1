//! Taking back the MPI exports for which there is no real function.
//!
//! Programs test for newer MPI functions by weak references, as mpi4py does, or with `dlsym`.
//! This library has every name, so it would make an old MPI, or none, look like the newest.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::sources::FUNCTIONS;
use rexec_record::stored::schema::Category;

use crate::elf::Object;
use crate::exports::{unbind_weak_references, withdraw};

/// Longer than any MPI function's name.
const MAX_NAME: usize = 64;

pub fn withdraw_missing(objects: &[Object]) {
    let Some(ours) = objects.iter().find(|object| object.is_this_library()) else { return };
    let others = || objects.iter().filter(|object| !std::ptr::eq(*object, ours));
    let is_missing = |name: &[u8]| !others().any(|object| object.defines(name));

    unbind_weak_references(objects, ours, |name| {
        (name.starts_with(b"MPI_") || name.starts_with(b"PMPI_")) && is_missing(name)
    });

    // Later look-ups must not find the names either. But until an MPI is loaded, any may be needed.
    static WITHDRAWN: AtomicBool = AtomicBool::new(false);
    let Some(mpi) = others().find(|object| object.defines(b"PMPI_Init")) else { return };
    if WITHDRAWN.swap(true, Relaxed) {
        return;
    }
    let mut values = Vec::with_capacity(2 * FUNCTIONS.len());
    for name in FUNCTIONS.iter().filter(|it| it.category == Category::Mpi).map(|it| it.name) {
        let mut prefixed = [b'P'; MAX_NAME];
        prefixed[1..=name.len()].copy_from_slice(name.as_bytes());
        let names = [name.as_bytes(), &prefixed[..=name.len()]].into_iter();
        let missing = names.filter(|name| !mpi.defines(name) && is_missing(name));
        values.extend(missing.filter_map(|name| ours.definition(name)));
    }
    withdraw(ours, values);
}
