//! Finding the MPI library's symbols, wherever it was loaded.

use std::ffi::{CStr, CString, c_int, c_void};

use libc::{RTLD_DEFAULT, RTLD_LAZY, RTLD_NOLOAD, dl_phdr_info};
use once_cell::race::OnceNonZeroUsize;

use crate::hook::{forget_failure, next};

/// The real function of a name that this library exports too.
pub fn find(name: &CStr) -> *mut c_void {
    let found = next(name);
    if found.is_null() { find_in_local_scope(name) } else { found }
}

/// A data symbol. The executable's copy, if it has one, is the one in use.
pub fn find_data(name: &CStr) -> *mut c_void {
    let found = look_up(RTLD_DEFAULT, name);
    if found.is_null() { find_in_local_scope(name) } else { found }
}

fn look_up(scope: *mut c_void, name: &CStr) -> *mut c_void {
    // SAFETY: `scope` is `RTLD_DEFAULT` or an open handle, and `name` is a C string.
    forget_failure(unsafe { libc::dlsym(scope, name.as_ptr()) })
}

/// A plug-in such as mpi4py loads MPI where `RTLD_NEXT` does not look.
fn find_in_local_scope(name: &CStr) -> *mut c_void {
    static SCOPE: OnceNonZeroUsize = OnceNonZeroUsize::new();
    let search = || loaded_objects().iter().find_map(|path| open_if_it_has_mpi(path)).ok_or(());
    match SCOPE.get_or_try_init(search) {
        Ok(scope) => look_up(scope.get() as *mut c_void, name),
        Err(()) => std::ptr::null_mut(),
    }
}

/// The handle stays open, so the addresses found through it stay valid.
fn open_if_it_has_mpi(path: &CStr) -> Option<std::num::NonZeroUsize> {
    // SAFETY: with `RTLD_NOLOAD` nothing is loaded and no constructor runs.
    let handle = forget_failure(unsafe { libc::dlopen(path.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) });
    if handle.is_null() {
        return None;
    }
    let init = look_up(handle, c"PMPI_Init");
    if !init.is_null() && base_of(init) != base_of(find as *mut c_void) {
        return std::num::NonZeroUsize::new(handle as usize);
    }
    // SAFETY: this only undoes the `dlopen` above.
    unsafe { libc::dlclose(handle) };
    None
}

fn base_of(address: *mut c_void) -> *mut c_void {
    // SAFETY: `Dl_info` is all pointers, for which null is valid, and `dladdr` only fills it in.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        info.dli_fbase
    }
}

/// Copied, because opening an object while the loader lists them can deadlock.
fn loaded_objects() -> Vec<CString> {
    unsafe extern "C" fn collect(info: *mut dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid entry, and `paths` is the vector below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: `collect` matches the data pointer.
    unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut paths).cast()) };
    paths
}
