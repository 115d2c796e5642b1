//! Finding the MPI library's symbols, wherever it was loaded.

use std::ffi::{CStr, c_void};
use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use libc::RTLD_DEFAULT;
use once_cell::race::OnceNonZeroUsize;

use super::{exports, fortran};
use crate::elf;
use crate::hook::{keeping_errno, look_up, next, open_definer_of};

/// The real function of a name that this library exports too.
pub fn find(name: &CStr) -> *mut c_void {
    survey();
    let found = next(name);
    if found.is_null() { find_in_local_scope(name) } else { found }
}

pub fn is_function(name: &[u8]) -> bool {
    [&b"MPI_"[..], b"PMPI_", b"mpi_"].iter().any(|start| name.starts_with(start))
}

/// The wrapper that leads to `real`, which the program has found under `name` in a library.
pub fn wrapper_of(name: &CStr, real: usize) -> Option<usize> {
    let own = |objects: &[elf::Object]| {
        objects.iter().find(|it| it.is_this_library())?.extent_of(name.to_bytes())
    };
    let wrapper = elf::with_objects(own)??.start;
    (keeping_errno(|| find(name)) as usize == real).then_some(wrapper)
}

/// Takes note of the libraries that have been loaded since the last time.
fn survey() {
    static SURVEYED: AtomicU64 = AtomicU64::new(0);
    let loads = elf::loads();
    if SURVEYED.load(Acquire) != loads {
        elf::with_objects(|objects| {
            exports::withdraw_missing(objects);
            fortran::find_bindings(objects);
        });
        SURVEYED.store(loads, Release);
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        keeping_errno(survey);
    }
    construct
};

/// A data symbol. The executable's copy, if it has one, is the one in use.
pub fn find_data(name: &CStr) -> *mut c_void {
    let found = look_up(RTLD_DEFAULT, name);
    if found.is_null() { find_in_local_scope(name) } else { found }
}

/// A plug-in such as mpi4py loads MPI where `RTLD_NEXT` does not look.
fn find_in_local_scope(name: &CStr) -> *mut c_void {
    static SCOPE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let scope = SCOPE.get_or_try_init(|| open_definer_of(c"PMPI_Init").ok_or(())).ok();
    let found_in = |scope: Option<NonZeroUsize>| {
        Some(look_up(scope?.get() as *mut c_void, name)).filter(|found| !found.is_null())
    };
    // A serial stand-in for MPI has no PMPI names.
    found_in(scope).or_else(|| found_in(open_definer_of(name))).unwrap_or_default()
}
