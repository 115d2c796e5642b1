//! What depends on the CPU: thread-local storage, entry stubs, registers and glibc's layouts.
#![allow(unsafe_code)]

use std::arch::{asm, global_asm};

/// The condition variable functions also exist in an older, incompatible version.
pub const COND_VERSION: &std::ffi::CStr = c"GLIBC_2.3.2";
pub const DLSYM_VERSION: &std::ffi::CStr = c"GLIBC_2.2.5";
/// The symbol versions of the malloc family.
pub const MALLOC_VERSIONS: [&std::ffi::CStr; 2] = [c"GLIBC_2.2.5", c"GLIBC_2.16"];
/// Which word of a `jmp_buf` holds the stack pointer.
const JUMP_STACK_INDEX: usize = 6;
/// Where `__kind` is among the `int`s of a `pthread_mutex_t`. Static initialisers fix it for good.
pub const MUTEX_KIND_INDEX: usize = 4;
pub const MUTEX_OWNER_INDEX: usize = 2;
/// A call pushes its return address, which is therefore at the call's frame.
pub const CALL_PUSHES_RETURN_ADDRESS: bool = true;
/// A large struct is passed on the stack, and not as a pointer to a copy.
pub const PASSES_STRUCTS_ON_STACK: bool = true;
/// Thread-local storage lies above a thread's descriptor, and still within its stack's size.
pub const TLS_IS_ABOVE_DESCRIPTOR: bool = false;
/// The low bits of an address that do not say which instruction it is in.
pub const INSTRUCTION_BITS: u32 = 0;
/// About the least that the kernel takes from a stack to run a handler.
pub const SIGNAL_FRAME_BYTES: u64 = 2048;

/// The address of the calling thread's copy of a block, by the initial-exec sequence. It needs an
/// `unsafe` block. As it reads memory, it is repeated after any call, which may change threads.
macro_rules! thread_local_address {
    ($symbol:literal) => {{
        let address: usize;
        std::arch::asm!(
            "mov {0}, qword ptr fs:[0]",
            concat!("add {0}, qword ptr [rip + ", $symbol, "@GOTTPOFF]"),
            out(reg) address,
            options(pure, readonly, nostack),
        );
        address
    }};
}

/// False where a runtime keeps thread-local storage its own way, as Go does without cgo. Neither
/// thread-local storage nor `errno` may then be touched.
pub fn has_glibcs_thread_pointer() -> bool {
    let own_address: usize;
    // SAFETY: it reads the first word of the thread's block, which glibc points at itself.
    unsafe { asm!("mov {}, qword ptr fs:[0]", out(reg) own_address, options(nostack, readonly)) };
    own_address != 0
}

/// The registers' part of a `jmp_buf`.
pub type JumpBuffer = [u64; 8];

/// Where `longjmp` is going to leave the stack pointer. glibc keeps it scrambled.
pub fn stack_in(jump_buffer: &JumpBuffer) -> u64 {
    let guard: u64;
    // SAFETY: it reads a word of the thread's block.
    unsafe { asm!("mov {}, qword ptr fs:[0x30]", out(reg) guard, options(nostack, readonly)) };
    jump_buffer[JUMP_STACK_INDEX].rotate_right(17) ^ guard
}

/// Unlike `syscall`, it passes no hook and leaves `errno` alone: an error is a negative result.
///
/// # Safety
/// The arguments must suit the call.
pub unsafe fn system_call<const N: usize>(number: i64, arguments: [usize; N]) -> i64 {
    let [first, second, third, fourth, fifth, sixth] =
        std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    let result;
    // SAFETY: this is the kernel's convention, and the caller answers for the rest.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") first,
            in("rsi") second,
            in("rdx") third,
            in("r10") fourth,
            in("r8") fifth,
            in("r9") sixth,
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// A saved return address as code sees it. Only aarch64 may have signed it.
pub fn unsigned(address: u64) -> u64 {
    address
}

/// Whether the `code` before a return address calls a function pointer, and no symbol.
pub fn ends_in_indirect_call(code: [u8; 8]) -> bool {
    !matches!(code, [.., 0xe8, _, _, _, _] | [.., 0xff, 0x15, _, _, _, _])
}

/// Whether the `code` before an address ends in a system call.
pub fn ends_in_system_call(code: [u8; 8]) -> bool {
    code.ends_with(&[0x0f, 0x05])
}

/// The general registers and the instruction pointer, by their DWARF numbers.
#[derive(Clone, Copy, Default)]
pub struct Registers(pub [u64; 17]);

impl Registers {
    pub const STACK: usize = 7;
    pub const FRAME: usize = 6;
    /// The loader's lazy binding keeps its frame in this one.
    pub const SECOND_FRAME: usize = 3;
    pub const INSTRUCTION: usize = 16;
    /// How much a function may use below the stack pointer.
    pub const RED_ZONE: u64 = 128;

    /// Those that unwinding from the calling function needs.
    #[inline(always)]
    pub fn here() -> Self {
        let mut all = [0; 17];
        // SAFETY: it only copies registers, into ones that are none of those.
        unsafe {
            asm!(
                "lea rax, [rip]",
                "mov rcx, rsp",
                "mov rdx, rbp",
                "mov rsi, rbx",
                out("rax") all[Self::INSTRUCTION],
                out("rcx") all[Self::STACK],
                out("rdx") all[Self::FRAME],
                out("rsi") all[Self::SECOND_FRAME],
                options(nostack, preserves_flags),
            );
        }
        Self(all)
    }

    /// By its DWARF number.
    pub fn value_of(&self, number: usize) -> Option<u64> {
        self.0.get(number).copied()
    }

    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        use libc::*;
        let places = [
            REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8, REG_R9,
            REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
        ];
        Self(places.map(|place| context.uc_mcontext.gregs[place as usize] as u64))
    }

    /// After a call to where there is no code, they are the caller's. `read` gets a stack's word.
    pub fn crashed(context: &libc::ucontext_t, read: impl Fn(u64) -> Option<u64>) -> Self {
        const PAGE_FAULT: i64 = 14;
        let saved = |place: i32| context.uc_mcontext.gregs[place as usize];
        let Self(mut all) = Self::interrupted(context);
        if saved(libc::REG_TRAPNO) == PAGE_FAULT
            && saved(libc::REG_CR2) == saved(libc::REG_RIP)
            && let Some(return_address @ 1..) = read(all[Self::STACK])
        {
            all[Self::INSTRUCTION] = return_address - 1;
            all[Self::STACK] += 8;
        }
        Self(all)
    }
}

/// Calls `work`, which must not unwind, with `stack` as its stack. No handler may run meanwhile.
pub fn on_stack(stack: &mut [std::mem::MaybeUninit<u128>], mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }
    // SAFETY: the top is aligned, and the old pointer waits in a register that calls preserve.
    unsafe {
        asm!(
            "mov r12, rsp",
            "mov rsp, {top}",
            "call {run}",
            "mov rsp, r12",
            top = in(reg) stack.as_mut_ptr_range().end,
            run = sym run,
            in("rdi") &raw mut work,
            out("r12") _,
            clobber_abi("C"),
        );
    }
}

// Unwinders and debuggers know a signal frame by these very bytes, where no unwind table covers
// them or the byte before.
global_asm!(
    ".pushsection .text.rexec_signal_return,\"ax\",@progbits",
    "nop",
    ".globl rexec_signal_return",
    ".hidden rexec_signal_return",
    "rexec_signal_return: .byte 0x48, 0xc7, 0xc0, 15, 0, 0, 0",
    "syscall",
    ".popsection",
);

/// What a handler of rexec's returns to.
pub fn signal_return() -> Option<usize> {
    unsafe extern "C" {
        fn rexec_signal_return();
    }
    Some(rexec_signal_return as *const () as usize)
}

/// Exports the variadic `$symbol`, which calls `$body` with its first argument and an array of the
/// others. Those in registers are put next to those on the stack, in place of the return address.
macro_rules! listing_stub {
    ($symbol:expr, $body:path) => {
        exported_stub!($symbol, [
            "pop r11",
            ".cfi_adjust_cfa_offset -8",
            ".cfi_register rip, r11",
            ".irp register, r9, r8, rcx, rdx, rsi, r11",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            ".cfi_offset rip, -48",
            "lea rsi, [rsp + 8]",
            "call {body}",
            "mov r11, [rsp]",
            "mov [rsp + 40], r11",
            ".cfi_offset rip, -8",
            "add rsp, 40",
            ".cfi_adjust_cfa_offset -40",
            "ret",
        ], body = sym $body);
    };
}

/// Exports the variadic `$symbol`. While `$disabled` has bit `$bit`, it only jumps to `$real`.
/// Otherwise it calls `$body` with a [`super::Caller`], the first six integer arguments,
/// and a `va_list` of those after the first `$fixed`.
macro_rules! variadic_stub {
    ($symbol:expr, $fixed:expr, $disabled:path, $bit:expr, $real:path, $body:path) => {
        exported_stub!($symbol, [
            "mov r11, qword ptr [rip + {real}]",
            "test r11, r11",
            "jz 2f",
            "test dword ptr [rip + {disabled}], {mask}",
            "jz 2f",
            "jmp r11",
            // 176 bytes of saved registers, then the `va_list`, as the ABI lays them out.
            "2: sub rsp, 200",
            ".cfi_adjust_cfa_offset 200",
            "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            "movaps [rsp + 48 + 16 * \\n], xmm\\n",
            ".endr",
            "mov dword ptr [rsp + 176], {fixed} * 8",
            "mov dword ptr [rsp + 180], 48",
            "lea rax, [rsp + 208]",
            "mov [rsp + 184], rax",
            "mov [rsp + 192], rsp",
            "lea rax, [rsp + 200]",
            "movq xmm0, qword ptr [rax]",
            "movq xmm1, rax",
            "mov rdi, rsp",
            "lea rsi, [rsp + 176]",
            "call {body}",
            "add rsp, 200",
            ".cfi_adjust_cfa_offset -200",
            "ret",
        ], fixed = const $fixed, mask = const 1 << $bit,
        disabled = sym $disabled, real = sym $real, body = sym $body);
    };
}

/// Exports `$symbol`, which jumps to `$body` if its first argument is one of three, or if `$real`
/// is not known yet. Otherwise it jumps to `$real`, so that even a `vfork` finds its caller's
/// frame.
macro_rules! selective_stub {
    ($symbol:expr, [$first:expr, $second:expr, $third:expr, $fourth:expr], $real:path, $body:path) => {
        exported_stub!($symbol, [
            ".irp watched, {first}, {second}, {third}, {fourth}",
            "cmp edi, \\watched",
            "je {body}",
            ".endr",
            "mov r11, qword ptr [rip + {real}]",
            "test r11, r11",
            "jz {body}",
            "jmp r11",
        ], first = const $first, second = const $second, third = const $third, fourth = const $fourth, real = sym $real, body = sym $body);
    };
}

pub const ARGUMENT_REGISTERS: usize = 6;

/// Passes a name for each of those registers to another macro.
macro_rules! with_argument_registers {
    ($consumer:ident!($($rest:tt)*)) => { $consumer!([a b c d e f] $($rest)*); };
}

pub const TRAMPOLINE_BYTES: usize = 11;

/// The lines of `{count}` trampolines. Each puts its number in `r11`, and jumps to the next line.
macro_rules! numbered_jumps {
    () => {
        // `mov r11d, number` and a jump, spelled out so that all have one length.
        ".set .Lrexec_number, 0
        .rept {count}
        .byte 0x41, 0xbb; .long .Lrexec_number
        .byte 0xe9; .long 2f - . - 4
        .set .Lrexec_number, .Lrexec_number + 1
        .endr
        2:"
    };
}

/// The lines that pass three arguments and a fourth to `{choose}`, and jump to the address that it
/// gives, leaving no frame. The fourth is a trampoline's `number`, or the `return_slot`.
macro_rules! choose_and_jump {
    (number) => {
        choose_and_jump!("mov ecx, r11d")
    };
    (return_slot) => {
        choose_and_jump!("lea rcx, [rsp + 24]")
    };
    ($fourth:literal) => {
        concat!(
            "sub rsp, 24; .cfi_adjust_cfa_offset 24\n",
            "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx\n",
            $fourth,
            "; call {choose}; mov r11, rax\n",
            "mov rdi, [rsp]; mov rsi, [rsp + 8]; mov rdx, [rsp + 16]\n",
            "add rsp, 24; .cfi_adjust_cfa_offset -24\n",
            stub_lines!(pass_caller),
            "; xor eax, eax; jmp r11",
        )
    };
}

/// The lines of a signal handler that runs `{body}` on the stack of `{bytes}` that the thread-local
/// `$symbol` points to. They use none of the interrupted stack, and stay on it if there is no such
/// stack, if it is that one, or if `si_code` is `{unless}`.
macro_rules! call_on_spare_stack {
    ($symbol:literal) => {
        concat!(
            "cmp dword ptr [rsi + 8], {unless}; je {body}\n",
            "cmp qword ptr fs:[0], 0; je {body}\n",
            "mov rax, qword ptr [rip + ",
            $symbol,
            "@GOTTPOFF]; mov rax, qword ptr fs:[rax]; test rax, rax; jz {body}\n",
            "mov rcx, rsp; sub rcx, rax; cmp rcx, {bytes}; jb {body}\n",
            "mov [rax + {bytes} - 16], rsp; lea rsp, [rax + {bytes} - 16]\n",
            // DW_CFA_def_cfa_expression: the word at `rsp`, plus 8.
            ".cfi_escape 0x0f, 5, 0x77, 0, 0x06, 0x23, 8\n",
            "call {body}; pop rsp; .cfi_def_cfa rsp, 8; ret",
        )
    };
}

/// The single steps of which the shared stubs are made.
macro_rules! stub_lines {
    // It needs the stub to have no frame at the moment.
    (pass_caller) => {
        "movq xmm0, qword ptr [rsp]; movq xmm1, rsp"
    };
    (start) => {
        ""
    };
    (address_of_real) => {
        "lea r11, [rip + {real}]"
    };
    // That address, or a trampoline's number, is the target.
    (jump_with_target) => {
        "movq xmm2, r11; jmp {body}"
    };
}
