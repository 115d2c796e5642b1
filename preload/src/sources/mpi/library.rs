//! Finding the MPI library's symbols, wherever it was loaded.

use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use once_cell::race::OnceRef;

use super::{exports, fortran, linked, stand_ins};
use crate::interpose::{Library, in_any_scope, next};
use crate::sys::{elf, keeping_errno, leak_one};

/// The real function of a name that this library exports too.
pub fn find(name: &CStr) -> usize {
    survey();
    let found = linked::get().and_then(|it| it.find(name.to_bytes())).unwrap_or_else(|| next(name));
    if found == 0 { find_in_local_scope(name) } else { found }
}

/// A function that rexec calls for itself. It must be of the very MPI that the program uses.
pub(super) fn find_query(name: &CStr) -> usize {
    let Some(linked) = linked::get() else { return find(name) };
    linked.find(name.to_bytes()).or_else(|| stand_ins::find(linked, name)).unwrap_or(0)
}

pub(super) fn is_mpich() -> bool {
    linked::get().map_or_else(|| find_data(c"MPIR_Dup_fn") != 0, stand_ins::is_mpich)
}

pub fn is_function(name: &[u8]) -> bool {
    [&b"MPI_"[..], b"PMPI_", b"mpi_"].iter().any(|start| name.starts_with(start))
}

/// The wrapper that leads to `real`, which the program has found under `name` in a library.
pub fn wrapper_of(name: &CStr, real: usize) -> Option<usize> {
    let wrapper = elf::find_map(|it| it.is_this_library().then(|| it.extent_of(name.to_bytes())))??;
    (keeping_errno(|| find(name)) == real).then_some(wrapper.start)
}

/// Takes note of the libraries that have been loaded since the last time.
pub(super) fn survey() {
    static SURVEYED: AtomicU64 = AtomicU64::new(0);
    let loads = elf::loads();
    if SURVEYED.load(Acquire) != loads {
        elf::with_objects(|objects| {
            exports::hide_missing(objects);
            fortran::find_bindings(objects);
        });
        SURVEYED.store(loads, Release);
    }
}

/// A data symbol. The executable's copy, if it has one, is the one in use.
pub fn find_data(name: &CStr) -> usize {
    if let Some(linked) = linked::get() {
        return linked.find(name.to_bytes()).unwrap_or(0);
    }
    let found = Library::GLOBAL.look_up(name);
    if found == 0 { find_in_local_scope(name) } else { found }
}

/// A plug-in such as mpi4py loads MPI where `RTLD_NEXT` does not look.
fn find_in_local_scope(name: &CStr) -> usize {
    static SCOPE: OnceRef<Library> = OnceRef::new();
    let open = || Some(&*leak_one(Library::defining(c"PMPI_Init")?)?);
    let found = SCOPE.get_or_try_init(|| open().ok_or(())).map_or(0, |scope| scope.look_up(name));
    // A serial stand-in for MPI has no PMPI names.
    if found == 0 { in_any_scope(name) } else { found }
}
