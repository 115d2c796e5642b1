//! How one function is instrumented. The collector works it out, and the process carries it out.
//!
//! The function's first instructions give way to a jump to its *thunk*, [`Patch::code`]:
//!
//! ```text
//! call [stub]       records the entry, and pops the function's return address too
//! jmp [rsp - 24]    to what the stub has chosen, which calls the rest of the thunk
//! ...               the instructions that were moved
//! jmp resume
//! ```
//!
//! Addresses are those that the module was linked at, until the process adds its bias.

use bytemuck::{Pod, Zeroable};

/// Set where there may be patches to ask for.
pub const PATCH_VARIABLE: &std::ffi::CStr = c"REXEC_PATCHING";

/// The length of the jump that goes into the function.
pub const JUMP_BYTES: usize = 5;
/// Where in a thunk the stub returns to.
pub const AFTER_STUB: usize = 6;
/// And where the moved instructions begin.
pub const MOVED: usize = 10;

/// Why a function is patched.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Its calls are recorded.
    Timed = 0,
    /// A call of it only tells that an exception has been caught.
    Catch = 1,
    /// It needs no patch, since it calls the compiler's hooks.
    Hooked = 2,
}

/// An instruction of a thunk, which has no unwind table of its own.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    /// Its offset in the thunk.
    pub at: u8,
    /// The offset in the function of the instruction that it stands for.
    pub original: u8,
    /// Adding this gives the stack pointer that the function would have there.
    pub stack: i8,
}

/// One function's.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Patch {
    /// The thunk.
    pub code: [u8; 64],
    /// The function's address.
    pub function: u64,
    /// The first instruction that was not moved.
    pub resume: u64,
    /// The process fills it in.
    pub stub: u64,
    /// A bit for each byte of `code` where a 32-bit distance to the module starts. Each is as if
    /// the thunk were at address 0.
    pub distances: u64,
    /// Those in use come first.
    pub places: [Place; 8],
    /// The bytes that the jump replaces, from this far into the function.
    pub original: [u8; JUMP_BYTES],
    /// See `original`.
    pub start: u8,
    /// A [`Purpose`].
    pub purpose: u8,
    /// Padding.
    pub unused: u8,
}

impl Patch {
    /// One that has no thunk yet.
    pub fn new(function: u64, purpose: Purpose) -> Self {
        Self { function, purpose: purpose as u8, ..Zeroable::zeroed() }
    }

    /// Compares `purpose`.
    pub fn is_for(&self, purpose: Purpose) -> bool {
        self.purpose == purpose as u8
    }
}
