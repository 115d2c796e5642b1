//! What depends on the CPU: thread-local storage, entry stubs and glibc's layouts.
#![allow(unsafe_code)]

use std::arch::{asm, global_asm};

use crate::thread::Local;

/// The condition variable functions also exist in an older, incompatible version.
pub const COND_VERSION: &std::ffi::CStr = c"GLIBC_2.3.2";
/// Where `__kind` is among the `int`s of a `pthread_mutex_t`. Static initialisers fix it for good.
pub const MUTEX_KIND_INDEX: usize = 4;

// Rust's own thread-locals go through `__tls_get_addr`, which is slower and may allocate.
global_asm!(
    ".pushsection .tbss,\"awT\",@nobits",
    ".balign 8",
    ".globl rexec_local",
    ".hidden rexec_local",
    "rexec_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

/// The calling thread's state.
#[inline(always)]
pub fn local() -> &'static Local {
    let address: *const Local;
    // SAFETY: this is the initial-exec sequence for the block above. Zeroes are a valid `Local`,
    // and since it is not `Sync` the reference cannot leave the thread that owns the block.
    unsafe {
        asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + rexec_local@GOTTPOFF]",
            out(reg) address,
            options(nostack, readonly),
        );
        &*address
    }
}

/// Exports `$symbol`, which jumps to `$body` with a [`crate::hook::Caller`] and a
/// [`crate::hook::Target`] for `$real`.
///
/// These travel in floating-point registers. Integer arguments, however many, therefore stay
/// where the caller put them, and the stub needs no frame.
macro_rules! entry_stub {
    ($symbol:expr, $real:path, $body:path) => {
        #[unsafe(naked)]
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn stub() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "movq xmm0, qword ptr [rsp]",
                "movq xmm1, rsp",
                "lea r11, [rip + {real}]",
                "movq xmm2, r11",
                "jmp {body}",
                ".cfi_endproc",
                real = sym $real,
                body = sym $body,
            )
        }
    };
}
