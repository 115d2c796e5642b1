//! Using glibc and the kernel without the program noticing.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::time::Duration;

use super::memory::leak;

pub fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the location is the calling thread's own, and valid as long as the thread.
    let errno = unsafe { std::cell::Cell::from_mut(&mut *libc::__errno_location()) };
    let saved = errno.get();
    let result = work();
    errno.set(saved);
    result
}

/// Disables thread cancellation during `work`. Closing a descriptor would otherwise act on a
/// pending request, which should wait for a call of the program's.
pub fn without_cancellation<R>(work: impl FnOnce() -> R) -> R {
    const DISABLED: c_int = 1;
    unsafe extern "C-unwind" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }
    let mut before = DISABLED;
    pthread_setcancelstate(DISABLED, &mut before);
    let result = work();
    pthread_setcancelstate(before, &mut 0);
    result
}

/// A copy of an environment variable, which is never freed. `None` if it is unset or empty.
pub fn read_variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: `getenv` returns null or a C string, which is copied before anything can change it.
    let value = unsafe { CStr::from_ptr(libc::getenv(name.as_ptr()).as_ref()?) }.to_bytes();
    if value.is_empty() { None } else { leak(value.len(), value.iter().copied()) }
}

/// An entry of the auxiliary vector, or 0.
pub fn auxiliary(entry: u64) -> u64 {
    // SAFETY: it only reads the auxiliary vector.
    keeping_errno(|| unsafe { libc::getauxval(entry) })
}

/// Unlike `std::thread::sleep`, it is no cancellation point, and a signal ends it.
pub fn sleep_ms(ms: u64) {
    let _ = rustix::thread::nanosleep(&Duration::from_millis(ms).try_into().unwrap_or_default());
}

/// The function at `address`, or `None` for 0.
///
/// # Safety
/// `F` is a function pointer, of the signature that the function has.
#[inline(always)]
pub unsafe fn function_at<F: Copy>(address: usize) -> Option<F> {
    const { assert!(size_of::<Option<F>>() == size_of::<usize>()) };
    // SAFETY: as the caller promises. A function pointer's `None` is null.
    unsafe { std::mem::transmute_copy(&address) }
}
