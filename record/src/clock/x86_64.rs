#![allow(unsafe_code)]

/// The kernel's name for the counter.
pub const CLOCK_SOURCE: &str = "tsc";

/// Keeps a later reading from running ahead of earlier loads.
#[inline(always)]
pub fn fence() {
    // SAFETY: every x86-64 CPU has `lfence`.
    unsafe { core::arch::x86_64::_mm_lfence() }
}

#[inline(always)]
pub fn read_counter() -> u64 {
    // SAFETY: every x86-64 CPU has `rdtsc`, and it touches no memory.
    unsafe { core::arch::x86_64::_rdtsc() }
}

/// Most CPUs are within a factor of 1.5.
pub fn nominal_megahertz() -> u64 {
    2500
}
