//! The code that runs before and after a patched function.
//!
//! It keeps every register but the flags, since a compiler may know which ones a function leaves
//! alone. Each `ret` matches a `call`, so that the CPU predicts them all. With `S` the place of the
//! function's return address:
//!
//! ```text
//! thunk       call [stub]     which leaves a trampoline at S - 16, and the moved code at S - 24
//!             jmp [S - 16]
//! trampoline  call [S - 24]   which puts the trampoline's own address at S
//!             push [myself]
//!             jmp exit        which returns to the original address
//! ```
#![allow(unsafe_code)]

use std::arch::global_asm;
use std::mem::offset_of;

use rexec_record::live::kinds;
use rexec_record::live::patch::{AFTER_STUB, MOVED, Patch};
use rexec_record::live::ring::Producer;
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::Outcome;

use super::returns::{self, Return};
use crate::recorder::{ThreadState, process};

unsafe extern "C" {
    fn rexec_enter_function();
}

/// `None` on a CPU that cannot run it.
pub fn entry() -> Option<u64> {
    is_x86_feature_detected!("xsave").then_some(rexec_enter_function as *const () as u64)
}

/// How far a call's frame is above the place where a `chooser_stub!` has its return address.
pub const FRAME_ABOVE_RETURN_SLOT: u64 = 0;
/// What a trampoline has on the stack once the function has returned.
pub const TRAMPOLINE_PUSHES: i64 = 8;

global_asm!(
    r#"
.macro rexec_save
    .irp register, rax, rcx, rdx, rsi, rdi, r8
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro rexec_restore
    .irp register, r8, rdi, rsi, rdx, rcx, rax
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
.endm

// Starts a record of this many words, for the frame in rcx. Leaves the thread in rdi, the record's
// place in rdx, and the words that the window has left in r8.
.macro rexec_begin words, kind, otherwise
    mov rdi, qword ptr [rip + rexec_thread@GOTTPOFF]
    mov rdi, qword ptr fs:[rdi]
    test rdi, rdi
    jz \otherwise
    mov rax, [rdi + {mark}]
    movzx eax, byte ptr [rax]
    test byte ptr [rdi + {is_plain}], al
    jz \otherwise
    cmp qword ptr [rdi + {writer}], 0
    jne \otherwise
    mov [rdi + {writer}], rcx
    mov r8, [rdi + {window} + 8]
    sub r8, \words
    jae 1f
    mov qword ptr [rdi + {writer}], 0
    jmp \otherwise
1:  rdtsc
    shl rdx, 40
    shl rax, 8
    lea rax, [rax + rdx + \kind]
    mov rdx, [rdi + {window}]
    mov [rdx], rax
.endm

.macro rexec_publish words
    mov [rdx + 8 * \words - 8], rcx
    add rdx, 8 * \words
    mov [rdi + {window}], rdx
    mov [rdi + {window} + 8], r8
    mov rax, [rdi + {window_end}]
    sub rax, r8
    mov rdx, [rdi + {header}]
    mov [rdx], rax
    mov qword ptr [rdi + {writer}], 0
.endm

.pushsection .text.rexec_functions, "ax", @progbits
.balign 64
.globl rexec_enter_function
.hidden rexec_enter_function
rexec_enter_function:
    .cfi_startproc
    // To an unwinder, the function's caller has called this.
    .cfi_def_cfa_offset 16
    sub rsp, 16
    .cfi_adjust_cfa_offset 16
    rexec_save
    mov rsi, [rsp + 64]
    lea rax, [rsi + {moved} - {after_stub}]
    mov [rsp + 48], rax
    cmp byte ptr [rsi - {after_stub} + {purpose}], 0
    jne 5f
    mov rax, qword ptr [rip + {is_outside_window}]
    mov ecx, dword ptr [rip + {disabled}]
    and ecx, {disabling}
    or ecx, [rax]
    jnz 6f
    mov rcx, [rsp + 72]
    imul eax, ecx, {hash_factor}
    shr eax, 32 - {index_bits}
    lea rdx, [rip + {index}]
    mov eax, [rdx + 4 * rax]
    lea rdx, [rip + {all}]
2:  test eax, eax
    jz 5f
    cmp [rdx + rax], rcx
    je 3f
    mov eax, [rdx + rax + {next}]
    jmp 2b
3:  lea rcx, [rsp + 72]
    add rcx, [rdx + rax + 16]
    shr eax, 1
    lea rdx, [rip + rexec_return_trampolines]
    add rax, rdx
    mov [rsp + 56], rax
    rexec_begin 4, {enter_kind}, 5f
    mov qword ptr [rdx + 8], {function_id}
    mov rax, [rsi - {after_stub} + {function}]
    mov [rdx + 16], rax
    rexec_publish 4
4:  .cfi_remember_state
    rexec_restore
    add rsp, 16
    .cfi_adjust_cfa_offset -16
    ret 8
    .cfi_restore_state
5:  lea rdi, [rsi - {after_stub}]
    lea rsi, [rsp + 72]
    lea rcx, [rip + {enter_slowly}]
    call .Lrexec_keeping_all
    test rax, rax
    jnz 7f
6:  lea rax, [rip + .Lrexec_no_trampoline]
7:  mov [rsp + 56], rax
    jmp 4b
    .cfi_endproc

.Lrexec_no_trampoline:
    .cfi_startproc
    .cfi_def_cfa_offset 0
    sub rsp, 8
    .cfi_def_cfa_offset 8
    jmp qword ptr [rsp - 24]
    .cfi_endproc

.balign 64
.Lrexec_exit_function:
    .cfi_startproc
    // The return address is where the word on the stack points.
    .cfi_escape 0x10, 16, 3, 0x38, 0x1c, 0x06
    rexec_save
    lea rcx, [rsp + 48]
    mov rax, [rcx]
    mov rdx, [rax]
    mov [rcx], rdx
    .cfi_offset rip, -8
    add rcx, [rax + 16]
    rexec_begin 3, {exit_kind}, 3f
    mov qword ptr [rdx + 8], {returned}
    rexec_publish 3
2:  .cfi_remember_state
    rexec_restore
    ret
    .cfi_restore_state
3:  mov rdi, rcx
    lea rcx, [rip + {exit_slowly}]
    call .Lrexec_keeping_all
    jmp 2b
    .cfi_endproc

// Calls rcx, and keeps what rexec_save does not: 0xe7 is x87, SSE, AVX and AVX-512.
.Lrexec_keeping_all:
    .cfi_startproc
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    push r9; push r10; push r11
    sub rsp, 2688
    and rsp, -64
    xor edx, edx
    .irp word, 0, 1, 2, 3, 4, 5, 6, 7
    mov [rsp + 512 + 8 * \word], rdx
    .endr
    mov eax, 0xe7
    xsave [rsp]
    call rcx
    mov rcx, rax
    xor edx, edx
    mov eax, 0xe7
    xrstor [rsp]
    mov rax, rcx
    lea rsp, [rbp - 24]
    pop r11; pop r10; pop r9; pop rbp
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc

// Three DWARF expressions serve every trampoline. This is the address of its `Return` plus an
// offset, by way of the distance in its second instruction.
.macro rexec_cfi_return offset
    .cfi_escape 0x80, 0, 0x34, 0x25, 0x34, 0x24, 0x12, 0x23, 6, 0x94, 4, 0x22, 0x23, 2 + \offset
.endm
// And this is the caller's stack pointer: 8 more after the push.
.macro rexec_cfi_stack
    .cfi_escape 0x77, 0, 0x80, 0, 0x38, 0x1a, 0x22
.endm

.balign 16
.globl rexec_return_trampolines
.hidden rexec_return_trampolines
rexec_return_trampolines:
    .cfi_startproc
    // libgcc tells frames apart by their tops, so a trampoline's is lifted off the function's.
    .cfi_escape 0x0f, 23
    rexec_cfi_stack
    rexec_cfi_return 16
    .cfi_escape 0x06, 0x22
    .cfi_escape 0x16, 7, 7
    rexec_cfi_stack
    .cfi_escape 0x10, 16, 14
    rexec_cfi_return 0
    .set .Lrexec_return, 0
    .rept {count}
    .byte 0xff, 0x54, 0x24, -32, 0xff, 0x35
    .long {all} + .Lrexec_return + 8 - . - 4
    .byte 0xe9
    .long .Lrexec_exit_function - . - 4
    .byte 0xcc
    .set .Lrexec_return, .Lrexec_return + 32
    .endr
    .cfi_endproc
.popsection
"#,
    mark = const offset_of!(ThreadState, mark),
    is_plain = const ThreadState::IS_PLAIN_OFFSET,
    writer = const ThreadState::WRITER_OFFSET,
    window = const ThreadState::MAIN_OFFSET + Producer::FREE_OFFSET,
    window_end = const ThreadState::MAIN_OFFSET + Producer::FREE_END_OFFSET,
    header = const ThreadState::MAIN_OFFSET + Producer::HEADER_OFFSET,
    after_stub = const AFTER_STUB,
    moved = const MOVED,
    purpose = const offset_of!(Patch, purpose),
    function = const offset_of!(Patch, function),
    is_outside_window = sym process::IS_OUTSIDE_WINDOW,
    disabled = sym process::DISABLED,
    disabling = const (process::PAUSED | 1 << Source::Functions as u32) as i32,
    hash_factor = const returns::HASH_FACTOR,
    index_bits = const returns::INDEX_BITS,
    index = sym returns::INDEX,
    all = sym returns::ALL,
    count = const returns::COUNT,
    next = const offset_of!(Return, next),
    enter_kind = const kinds::Enter,
    exit_kind = const kinds::Exit,
    function_id = const FunctionId::function.0,
    returned = const Outcome::Returned as i32,
    enter_slowly = sym super::enter_slowly,
    exit_slowly = sym super::exit_slowly,
);
