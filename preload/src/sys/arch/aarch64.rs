//! What depends on the CPU: thread-local storage, entry stubs, registers and glibc's layouts.
//!
//! A call leaves its return address in `x30` and not on the stack. A call's *frame* is still the
//! word below its caller's stack pointer, so that frames compare as they do on x86-64.
//!
//! For branch target identification, each stub begins with `bti c` (`hint 34`), and jumps on only
//! through `x16`, which any function's own landing pad accepts.
#![allow(unsafe_code)]

use std::arch::asm;

const FIRST_VERSION: &std::ffi::CStr = c"GLIBC_2.17";
pub const COND_VERSION: &std::ffi::CStr = FIRST_VERSION;
pub const DLSYM_VERSION: &std::ffi::CStr = FIRST_VERSION;
/// The symbol versions of the malloc family.
pub const MALLOC_VERSIONS: [&std::ffi::CStr; 1] = [FIRST_VERSION];
/// Which word of a `jmp_buf` holds the stack pointer.
const JUMP_STACK_INDEX: usize = 13;
/// Where `__kind` is among the `int`s of a `pthread_mutex_t`. Static initialisers fix it for good.
pub const MUTEX_KIND_INDEX: usize = 4;
pub const MUTEX_OWNER_INDEX: usize = 2;
/// A call pushes its return address, which is therefore at the call's frame.
pub const CALL_PUSHES_RETURN_ADDRESS: bool = false;
/// A large struct is passed on the stack, and not as a pointer to a copy.
pub const PASSES_STRUCTS_ON_STACK: bool = false;
/// Thread-local storage lies above a thread's descriptor, and still within its stack's size.
pub const TLS_IS_ABOVE_DESCRIPTOR: bool = true;
/// The low bits of an address that do not say which instruction it is in.
pub const INSTRUCTION_BITS: u32 = 2;
/// The least that the kernel takes from a stack to run a handler.
pub const SIGNAL_FRAME_BYTES: u64 = 4688;

#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags))
    };
    pointer
}

/// The address of the calling thread's copy of a block, by the initial-exec sequence. It needs an
/// `unsafe` block.
macro_rules! thread_local_address {
    ($symbol:literal) => {{
        let offset: usize;
        std::arch::asm!(
            concat!("adrp {0}, :gottprel:", $symbol),
            concat!("ldr {0}, [{0}, :gottprel_lo12:", $symbol, "]"),
            out(reg) offset,
            options(pure, nomem, nostack, preserves_flags),
        );
        $crate::sys::arch::thread_pointer().wrapping_add(offset)
    }};
}

/// False in a thread that a runtime has made without one. Neither thread-local storage nor `errno`
/// may then be touched.
pub fn has_glibcs_thread_pointer() -> bool {
    thread_pointer() != 0
}

/// The registers' part of a `jmp_buf`.
pub type JumpBuffer = [u64; 22];

/// Where `longjmp` is going to leave the stack pointer. glibc keeps it scrambled by a private key,
/// which shows in a buffer whose stack pointer is known.
pub fn stack_in(jump_buffer: &JumpBuffer) -> u64 {
    unsafe extern "C" {
        fn _setjmp();
    }
    // A whole `jmp_buf`, with its signal mask.
    let (mut known, stack): ([u64; 39], u64);
    known = [0; _];
    // SAFETY: nothing jumps to the buffer, so the call returns once, like any other.
    unsafe {
        asm!(
            "bl {setjmp}",
            "mov x0, sp",
            setjmp = sym _setjmp,
            inout("x0") &raw mut known => stack,
            clobber_abi("C"),
        );
    }
    jump_buffer[JUMP_STACK_INDEX] ^ known[JUMP_STACK_INDEX] ^ stack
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
            "svc 0",
            in("x8") number,
            inlateout("x0") first => result,
            in("x1") second,
            in("x2") third,
            in("x3") fourth,
            in("x4") fifth,
            in("x5") sixth,
            options(nostack),
        );
    }
    result
}

/// A saved return address, without the code that pointer authentication may have put in it.
#[inline(always)]
pub fn unsigned(mut address: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which touches only `x30`, and does nothing on an older CPU.
    unsafe { asm!("hint 7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

pub fn has_sve() -> bool {
    const HWCAP_SVE: usize = 1 << 22;
    rustix::param::linux_hwcap().0 & HWCAP_SVE != 0
}

/// The general registers and the instruction pointer, by their DWARF numbers, and then a flag.
#[derive(Clone, Copy)]
pub struct Registers(pub [u64; 34]);

impl Registers {
    pub const FRAME: usize = 29;
    /// It is 0 in any frame but one that was interrupted: a call overwrites it.
    pub const LINK: usize = 30;
    pub const STACK: usize = 31;
    pub const INSTRUCTION: usize = 32;
    /// Not 0 after a frame of unknown size. The stack pointer may then be too low.
    pub const IS_STACK_VAGUE: usize = 33;
    /// How much a function may use below the stack pointer.
    pub const RED_ZONE: u64 = 0;

    /// Those that unwinding from the calling function needs.
    #[inline(always)]
    pub fn here() -> Self {
        let mut all = [0; _];
        // SAFETY: it only copies registers. Giving up `x30` makes the function save it first.
        unsafe {
            asm!(
                "adr x0, .",
                "mov x1, sp",
                "mov x2, x29",
                out("x0") all[Self::INSTRUCTION],
                out("x1") all[Self::STACK],
                out("x2") all[Self::FRAME],
                out("x30") _,
                options(preserves_flags),
            );
        }
        Self(all)
    }

    /// By its DWARF number. A frame that holds SVE registers is measured in their length.
    pub fn value_of(&self, number: usize) -> Option<u64> {
        const VECTOR_WORDS: usize = 46;
        if number != VECTOR_WORDS || !has_sve() {
            return self.0.get(number).copied();
        }
        let words;
        // SAFETY: this is `cntd x0`, and the CPU has it.
        unsafe {
            asm!(".inst 0x04e0e3e0", out("x0") words, options(nomem, nostack, preserves_flags))
        };
        Some(words)
    }

    pub fn interrupted(context: &libc::ucontext_t) -> Self {
        let (saved, mut all) = (&context.uc_mcontext, [0; _]);
        all[..Self::STACK].copy_from_slice(&saved.regs);
        (all[Self::STACK], all[Self::INSTRUCTION]) = (saved.sp, saved.pc);
        Self(all)
    }

    /// After a call to where there is no code, they are the caller's.
    pub fn crashed(context: &libc::ucontext_t, _: impl Fn(u64) -> Option<u64>) -> Self {
        let Self(mut all) = Self::interrupted(context);
        if context.uc_mcontext.fault_address == all[Self::INSTRUCTION]
            && let return_address @ 1.. = unsigned(all[Self::LINK])
        {
            (all[Self::INSTRUCTION], all[Self::LINK]) = (return_address - 1, 0);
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
            "mov x20, sp",
            "mov sp, {top}",
            "bl {run}",
            "mov sp, x20",
            top = in(reg) stack.as_mut_ptr_range().end,
            run = sym run,
            in("x0") &raw mut work,
            out("x20") _,
            clobber_abi("C"),
        );
    }
}

/// What a handler of rexec's returns to. Here the kernel has its own, in the vDSO.
pub fn signal_return() -> Option<usize> {
    None
}

/// Makes a frame of this many bytes, with `x29` and `x30` at its bottom.
macro_rules! push_frame {
    ($bytes:literal) => {
        concat!(
            concat!("stp x29, x30, [sp, -", $bytes, "]!\n"),
            concat!(".cfi_def_cfa_offset ", $bytes, "\n"),
            concat!(".cfi_offset x29, -", $bytes, "\n"),
            concat!(".cfi_offset x30, 8 - ", $bytes, "\n"),
            "mov x29, sp",
        )
    };
}

macro_rules! pop_frame {
    ($bytes:literal) => {
        concat!(
            concat!("ldp x29, x30, [sp], ", $bytes, "\n"),
            ".cfi_def_cfa_offset 0\n.cfi_restore x29\n.cfi_restore x30",
        )
    };
}

/// Exports the variadic `$symbol`, which calls `$body` with its first argument and an array of the
/// others. Those in registers are put next to those on the stack.
macro_rules! listing_stub {
    ($symbol:expr, $body:path) => {
        exported_stub!($symbol, [
            "hint 34",
            push_frame!(80),
            "str x1, [sp, 24]",
            "stp x2, x3, [sp, 32]",
            "stp x4, x5, [sp, 48]",
            "stp x6, x7, [sp, 64]",
            "add x1, sp, 24",
            "bl {body}",
            pop_frame!(80),
            "ret",
        ], body = sym $body);
    };
}

/// Exports the variadic `$symbol`. While `$disabled` has bit `$bit`, it only jumps to `$real`.
/// Otherwise it calls `$body` with a [`super::Caller`], the integer argument registers,
/// and a `va_list` of the arguments after the first `$fixed`.
macro_rules! variadic_stub {
    ($symbol:expr, $fixed:expr, $disabled:path, $bit:expr, $real:path, $body:path) => {
        exported_stub!($symbol, [
            "hint 34",
            "adrp x16, {real}",
            "ldr x16, [x16, :lo12:{real}]",
            "cbz x16, 2f",
            "adrp x17, {disabled}",
            "ldr w17, [x17, :lo12:{disabled}]",
            "tbz w17, {bit}, 2f",
            "br x16",
            "2:",
            push_frame!(240),
            "stp q0, q1, [sp, 48]",
            "stp q2, q3, [sp, 80]",
            "stp q4, q5, [sp, 112]",
            "stp q6, q7, [sp, 144]",
            "stp x0, x1, [sp, 176]",
            "stp x2, x3, [sp, 192]",
            "stp x4, x5, [sp, 208]",
            "stp x6, x7, [sp, 224]",
            // The `va_list`: the arguments on the stack, the ends of the integer and of the
            // vector registers, and how far before each end the next argument is.
            "add x16, sp, 240",
            "stp x16, x16, [sp, 16]",
            "add x0, sp, 176",
            "str x0, [sp, 32]",
            "mov w1, ({fixed} - 8) * 8",
            "mov w2, -128",
            "stp w1, w2, [sp, 40]",
            "fmov d0, x30",
            "sub x16, x16, 8",
            "fmov d1, x16",
            "add x1, sp, 16",
            "bl {body}",
            pop_frame!(240),
            "ret",
        ], fixed = const $fixed, bit = const $bit,
        disabled = sym $disabled, real = sym $real, body = sym $body);
    };
}

/// Exports `$symbol`, which jumps to `$body` if its first argument is one of three, or if `$real`
/// is not known yet. Otherwise it jumps to `$real`, so that even a `vfork` finds its caller's
/// frame.
macro_rules! selective_stub {
    ($symbol:expr, [$first:expr, $second:expr, $third:expr, $fourth:expr], $real:path, $body:path) => {
        exported_stub!($symbol, [
            "hint 34",
            ".irp watched, {first}, {second}, {third}, {fourth}",
            "cmp w0, \\watched",
            "b.eq 2f",
            ".endr",
            "adrp x16, {real}",
            "ldr x16, [x16, :lo12:{real}]",
            "cbz x16, 2f",
            "br x16",
            "2: b {body}",
        ], first = const $first, second = const $second, third = const $third, fourth = const $fourth, real = sym $real, body = sym $body);
    };
}

pub const ARGUMENT_REGISTERS: usize = 8;

/// Passes a name for each of those registers to another macro.
macro_rules! with_argument_registers {
    ($consumer:ident!($($rest:tt)*)) => { $consumer!([a b c d e f g h] $($rest)*); };
}

pub const TRAMPOLINE_BYTES: usize = 12;

/// The lines of `{count}` trampolines. Each puts its number in `x16`, and jumps to the next line.
macro_rules! numbered_jumps {
    () => {
        ".set .Lrexec_number, 0
        .rept {count}
        hint 34; movz w16, .Lrexec_number; b 2f
        .set .Lrexec_number, .Lrexec_number + 1
        .endr
        2:"
    };
}

/// The lines that pass three arguments and a fourth to `{choose}`, and jump to the address that it
/// gives, leaving no frame. The fourth is a trampoline's `number`, or the `return_slot`.
macro_rules! choose_and_jump {
    (number) => {
        choose_and_jump!("mov w3, w16")
    };
    (return_slot) => {
        choose_and_jump!("add x3, sp, 8")
    };
    ($fourth:literal) => {
        concat!(
            push_frame!(48),
            "; stp x0, x1, [sp, 16]; str x2, [sp, 32]\n",
            $fourth,
            "; bl {choose}; mov x16, x0\n",
            "ldp x0, x1, [sp, 16]; ldr x2, [sp, 32]\n",
            pop_frame!(48),
            "\n",
            stub_lines!(pass_caller),
            "; br x16",
        )
    };
}

/// The lines of a signal handler that runs `{body}` on the stack of `{bytes}` that the thread-local
/// `$symbol` points to. They use none of the interrupted stack, and stay on it if there is no such
/// stack, if it is that one, or if `si_code` is `{unless}`.
macro_rules! call_on_spare_stack {
    ($symbol:literal) => {
        concat!(
            "hint 34; ldr w9, [x1, #8]; cmp w9, #{unless}; b.eq 2f\n",
            "mrs x9, tpidr_el0; cbz x9, 2f\n",
            "adrp x10, :gottprel:",
            $symbol,
            "; ldr x10, [x10, :gottprel_lo12:",
            $symbol,
            "]; ldr x9, [x9, x10]; cbz x9, 2f\n",
            "mov x10, sp; sub x11, x10, x9; cmp x11, #{bytes}; b.lo 2f\n",
            "add x9, x9, #{bytes}; stp x10, x30, [x9, #-16]!; mov sp, x9\n",
            ".cfi_remember_state; .cfi_undefined x30\n",
            "bl {body}; ldp x10, x30, [sp]; mov sp, x10; .cfi_restore_state; ret\n",
            "2: b {body}",
        )
    };
}

/// The single steps of which the shared stubs are made.
macro_rules! stub_lines {
    // It needs the stub to have no frame at the moment.
    (pass_caller) => {
        "fmov d0, x30; sub x17, sp, 8; fmov d1, x17"
    };
    (start) => {
        "hint 34"
    };
    (address_of_real) => {
        "adrp x16, {real}; add x16, x16, :lo12:{real}"
    };
    // That address, or a trampoline's number, is the target.
    (jump_with_target) => {
        "fmov d2, x16; b {body}"
    };
}

/// Whether the `code` before a return address calls a function pointer, and no symbol.
pub fn ends_in_indirect_call(code: [u8; 8]) -> bool {
    // It is no `bl`.
    code[7] >> 2 != 0b10_0101
}

/// Whether the `code` before an address ends in a system call.
pub fn ends_in_system_call(code: [u8; 8]) -> bool {
    code.ends_with(&0xd400_0001u32.to_le_bytes())
}
