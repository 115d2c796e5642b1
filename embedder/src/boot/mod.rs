//! The boot code. glibc calls it with the program's arguments and environment.
//!
//! 1. It returns at once if the `guard` variable is set.
//! 2. It execs `rexec REQUEST EXECUTABLE PATH ARGUMENTS...`. `PATH` is what was given to `execve`.
//! 3. It prints `failure` and returns if that exec fails. It does the same, without trying, in a
//!    setuid program, in one that is an argument of the loader, and in one that has no file.
//!
//! glibc is not set up yet, so it only makes system calls. It has no relocations, and its data
//! follows it: a [`Header`], and then the texts, `guard` first, each with a NUL.
#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
#[macro_use]
mod aarch64;
#[cfg(target_arch = "x86_64")]
#[macro_use]
mod x86_64;

use std::mem::offset_of;

use bytemuck::{Pod, Zeroable};

/// Holds the boot code, in a copy and in a program that is linked with it.
pub const SECTION: &str = ".rexec.boot";
pub const ALIGNMENT: u64 = 16;

/// None of the texts may have a NUL.
pub struct Boot<'a> {
    /// A variable's name.
    pub guard: &'a [u8],
    /// The command's whole path.
    pub rexec: &'a [u8],
    pub request: &'a [u8],
    pub failure: &'a [u8],
}

/// Where the texts are, from its own start.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    rexec: u32,
    request: u32,
    failure: u32,
    failure_bytes: u32,
}

std::arch::global_asm!(
    ".pushsection .rodata.rexec_boot, \"a\"",
    ".globl rexec_boot_start, rexec_boot_end",
    ".hidden rexec_boot_start, rexec_boot_end",
    ".balign 16",
    "rexec_boot_start:",
    boot_code!(),
    ".Lrexec_own_link: .asciz \"/proc/self/exe\"",
    ".balign 16",
    ".Lrexec_header:",
    "rexec_boot_end:",
    ".popsection",
    guard = const size_of::<Header>(),
    rexec = const offset_of!(Header, rexec),
    request = const offset_of!(Header, request),
    failure = const offset_of!(Header, failure),
    failure_bytes = const offset_of!(Header, failure_bytes),
    path_max = const libc::PATH_MAX,
    at_base = const libc::AT_BASE,
    at_secure = const libc::AT_SECURE,
    at_execfn = const libc::AT_EXECFN,
    at_fdcwd = const libc::AT_FDCWD,
    x_ok = const libc::X_OK,
    readlinkat = const libc::SYS_readlinkat,
    faccessat = const libc::SYS_faccessat,
    execve = const libc::SYS_execve,
    write = const libc::SYS_write,
);

fn code() -> &'static [u8] {
    unsafe extern "C" {
        static rexec_boot_start: u8;
        static rexec_boot_end: u8;
    }
    let (start, end) = (&raw const rexec_boot_start, &raw const rexec_boot_end);
    // SAFETY: the two are labels around the constant bytes above.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
}

impl Boot<'_> {
    /// The code, which is entered at its first byte, and its data.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut texts = [self.guard, b"=\0"].concat();
        let [rexec, request, failure] = [self.rexec, self.request, self.failure].map(|text| {
            let place = size_of::<Header>() + texts.len();
            texts.extend(text.iter().chain(b"\0"));
            place as u32
        });
        let header = Header { rexec, request, failure, failure_bytes: self.failure.len() as u32 };
        [code(), bytemuck::bytes_of(&header), &texts].concat()
    }
}
