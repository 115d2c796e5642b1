#![allow(unsafe_code)]

use std::arch::asm;

/// The kernel's name for the generic timer. All cores share it, and its rate never changes. That
/// rate is from 25 MHz to 1 GHz, and is measured like the TSC's: firmware may misstate it.
pub const CLOCK_SOURCE: &str = "arch_sys_counter";

/// Keeps a later reading from running ahead of earlier loads.
#[inline(always)]
pub fn fence() {
    // SAFETY: the barriers only wait.
    unsafe { asm!("dsb ishld", "isb", options(nostack, preserves_flags)) }
}

#[inline(always)]
pub fn read_counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets a program read the virtual counter, or emulates that on a faulty CPU.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags)) };
    ticks
}

pub fn nominal_megahertz() -> u64 {
    let hertz: u64;
    // SAFETY: as for the counter.
    unsafe { asm!("mrs {}, cntfrq_el0", out(reg) hertz, options(nostack, preserves_flags)) };
    (hertz / 1_000_000).max(1)
}
