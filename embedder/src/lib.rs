//! Giving a program the code that starts it anew under rexec.
//!
//! That [`Boot`] code is an entry of the program's `.preinit_array`, so it runs before any
//! constructor. It is part of the program and needs no library, so the program outlives rexec.

mod boot;
mod copy;
mod elf;
mod executable;
mod linkable;

pub use self::boot::Boot;
pub use self::copy::copy_with;
pub use self::executable::Executable;
pub use self::linkable::object_with;
