//! How one function is instrumented. The collector works it out, and the process carries it out.
//!
//! The function's first instructions give way to a jump to its *thunk*, [`Patch::code`]:
//!
//! ```text
//! x86-64           aarch64
//! call [stub]      adr x17, .       The stub records the entry. It then has the moved code called
//! jmp [rsp - 24]   ldr x16, stub    by a trampoline, so that the function returns to rexec.
//!                  br x16
//! ...              ...              The instructions that were moved.
//! jmp resume       b resume
//! ```
//!
//! A function that is [diverted](Purpose::Diverted) just jumps to its stub.
//!
//! Addresses are those that the module was linked at, until the process adds its bias.

use bytemuck::{Pod, Zeroable};

/// Set where there may be patches to ask for.
pub const PATCH_VARIABLE: &std::ffi::CStr = c"REXEC_PATCHING";

/// The length of the longest jump that goes into a function, which is x86-64's.
pub const JUMP_BYTES: usize = 5;
/// Where in an x86-64 thunk the stub returns to.
pub const AFTER_STUB: usize = 6;
/// Where in any thunk the moved instructions begin.
pub const MOVED: usize = 12;

/// Why a function is patched.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Its calls are recorded.
    Timed = 0,
    /// A call of it only tells that an exception has been caught.
    Catch = 1,
    /// It needs no patch, since it calls the compiler's hooks.
    Hooked = 2,
    /// Its calls go to a hook, which calls the moved instructions as the real function.
    Diverted = 3,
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
    /// the thunk were at address 0. On aarch64 these are `b` and `adrp` instructions, each as if it
    /// were the function's first.
    pub distances: u64,
    /// Those in use come first.
    pub places: [Place; 8],
    /// The bytes that the jump may replace, from this far into the function.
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
