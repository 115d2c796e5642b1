//! The CPU, the kernel, glibc and the loaded ELF objects. Nothing here knows of recording.

#[macro_use]
pub mod arch;
mod coarse_clock;
pub mod elf;
mod glibc;
pub mod link_map;
mod memory;
pub mod own_file;
pub mod probe;
mod signal;

pub use self::link_map::{MappedObject, is_in_rexec, rexec_code};
pub use self::{arch::*, coarse_clock::CoarseClock, elf::Object, glibc::*, memory::*, signal::*};
