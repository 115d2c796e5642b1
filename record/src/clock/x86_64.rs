#![allow(unsafe_code)]

/// The kernel's name for the counter.
pub const CLOCK_SOURCE: &str = "tsc";

#[inline(always)]
pub fn read_counter() -> u64 {
    // SAFETY: every x86-64 CPU has `rdtsc`, and it touches no memory.
    unsafe { core::arch::x86_64::_rdtsc() }
}
