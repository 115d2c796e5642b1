//! The CPU, the kernel, glibc and the loaded ELF objects. Nothing here knows of recording.

#[macro_use]
pub mod arch;
mod coarse_clock;
pub mod elf;
mod glibc;
pub mod link_map;
mod memory;
pub mod probe;
pub mod signal;

pub use self::arch::{Caller, Registers, Target};
pub use self::coarse_clock::CoarseClock;
pub use self::glibc::*;
pub use self::memory::{ForkMark, leak, leak_one, reserved};
