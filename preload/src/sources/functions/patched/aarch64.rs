//! The code that runs before and after a patched function.
//!
//! It keeps every register but `x16`, `x17` and the flags, since a compiler may know which ones a
//! function leaves alone. Each `ret` matches a call, so that the CPU predicts them all.
//!
//! ```text
//! thunk       br stub      with the patch in x17
//! stub        br x16       to a trampoline, with the moved code in x17
//! trampoline  blr x17
//!             adr x17, .
//!             b exit       which returns to the original address
//!             .long        the distance to its `Return`
//! ```
//!
//! The return address changes before the function can sign it, so pointer authentication works.
#![allow(unsafe_code)]

use std::arch::global_asm;
use std::mem::offset_of;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use rexec_record::live::kinds;
use rexec_record::live::patch::{MOVED, Patch};
use rexec_record::live::ring::Producer;
use rexec_record::sources::{FunctionId, Source};
use rexec_record::stored::schema::Outcome;

use super::returns::{self, Return};
use crate::recorder::{ThreadState, process};
use crate::sys::{has_sve, unsigned};

unsafe extern "C" {
    fn rexec_enter_function();
}

static HAS_SVE: AtomicBool = AtomicBool::new(false);

/// `None` where signatures reach into an address's lower 48 bits, which the unwind table keeps.
pub fn entry() -> Option<u64> {
    HAS_SVE.store(has_sve(), Relaxed);
    (unsigned(1 << 47) != 0).then_some(rexec_enter_function as *const () as u64)
}

/// How far a call's frame is above the place where a `chooser_stub!` has its return address.
pub const FRAME_ABOVE_RETURN_SLOT: u64 = 32;
/// What a trampoline has on the stack once the function has returned.
pub const TRAMPOLINE_PUSHES: i64 = 0;

global_asm!(
    r#"
// The return address goes to the call's frame, which is then at sp + 56.
.macro rexec_save
    stp x0, x1, [sp, -64]!
    .cfi_def_cfa_offset 64
    stp x2, x3, [sp, 16]
    stp x4, x5, [sp, 32]
    stp x17, x30, [sp, 48]
    .cfi_offset x30, -8
.endm

.macro rexec_restore
    ldp x17, x30, [sp, 48]
    .cfi_restore x30
    ldp x4, x5, [sp, 32]
    ldp x2, x3, [sp, 16]
    ldp x0, x1, [sp], 64
    .cfi_def_cfa_offset 0
.endm

.macro rexec_address register, symbol
    adrp \register, \symbol
    add \register, \register, :lo12:\symbol
.endm

.macro rexec_constant register, value
    movz \register, (\value) & 0xffff
    movk \register, ((\value) >> 16) & 0xffff, lsl 16
.endm

// Starts a record of this many words, for the frame in x1. Leaves the thread in x0, the record's
// place in x2, and the words that the window has left in x3.
.macro rexec_begin words, kind, otherwise
    mrs x0, tpidr_el0
    adrp x2, :gottprel:rexec_thread
    ldr x2, [x2, :gottprel_lo12:rexec_thread]
    ldr x0, [x0, x2]
    cbz x0, \otherwise
    ldr x2, [x0, {mark}]
    ldrb w2, [x2]
    ldrb w3, [x0, {is_plain}]
    tst w2, w3
    b.eq \otherwise
    ldr x2, [x0, {writer}]
    cbnz x2, \otherwise
    str x1, [x0, {writer}]
    ldr x3, [x0, {window} + 8]
    subs x3, x3, \words
    b.hs 1f
    str xzr, [x0, {writer}]
    b \otherwise
1:  mrs x4, cntvct_el0
    mov x5, \kind
    orr x4, x5, x4, lsl 8
    ldr x2, [x0, {window}]
    str x4, [x2]
.endm

.macro rexec_publish words
    str x1, [x2, 8 * \words - 8]
    add x2, x2, 8 * \words
    str x2, [x0, {window}]
    str x3, [x0, {window} + 8]
    ldr x4, [x0, {window_end}]
    sub x4, x4, x3
    ldr x2, [x0, {header}]
    stlr x4, [x2]
    str xzr, [x0, {writer}]
.endm

.pushsection .text.rexec_functions, "ax", @progbits
.balign 64
.globl rexec_enter_function
.hidden rexec_enter_function
rexec_enter_function:
    .cfi_startproc
    rexec_save
    ldrb w0, [x17, {purpose}]
    cbnz w0, 5f
    rexec_address x0, {is_outside_window}
    ldr x0, [x0]
    ldr w0, [x0]
    rexec_address x1, {disabled}
    ldr w1, [x1]
    rexec_constant w2, {disabling}
    and w1, w1, w2
    orr w0, w0, w1
    cbnz w0, 6f
    rexec_constant w0, {hash_factor}
    mul w0, w0, w30
    lsr w0, w0, 32 - {index_bits}
    rexec_address x1, {index}
    // Each load's address depends on the last load, which keeps them in order.
    ldr w0, [x1, x0, lsl 2]
    rexec_address x1, {all}
2:  cbz w0, 5f
    add x2, x1, x0
    ldr x3, [x2]
    cmp x3, x30
    b.eq 3f
    ldr w0, [x2, {next}]
    b 2b
3:  ldr x3, [x2, 16]
    add x1, sp, 56
    add x1, x1, x3
    rexec_address x16, rexec_return_trampolines
    add x16, x16, x0, lsr 1
    rexec_begin 4, {enter_kind}, 5f
    mov x4, {function_id}
    ldr x5, [x17, {function}]
    stp x4, x5, [x2, 8]
    rexec_publish 4
4:  .cfi_remember_state
    rexec_restore
    add x17, x17, {moved}
    // The trampolines' unwind table needs this from their first instruction on.
    add x30, x16, 4
    br x16
    .cfi_restore_state
5:  mov x0, x17
    add x1, sp, 56
    rexec_address x16, {enter_slowly}
    bl .Lrexec_keeping_all
    mov x16, x0
    cbnz x16, 4b
6:  rexec_restore
    add x17, x17, {moved}
    br x17
    .cfi_endproc

.balign 64
.Lrexec_exit_function:
    .cfi_startproc
    ldr w16, [x17, 8]
    add x17, x17, 8
    ldr x30, [x17, x16]
    add x16, x17, x16
    rexec_save
    ldr x3, [x16, 16]
    add x1, sp, 56
    add x1, x1, x3
    rexec_begin 3, {exit_kind}, 3f
    mov x4, {returned}
    str x4, [x2, 8]
    rexec_publish 3
2:  .cfi_remember_state
    rexec_restore
    ret
    .cfi_restore_state
3:  mov x0, x1
    rexec_address x16, {exit_slowly}
    bl .Lrexec_keeping_all
    b 2b
    .cfi_endproc

.macro rexec_each_vector instruction, kind
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    .ifc \kind, z
    \instruction z\n, [sp, \n, mul vl]
    .else
    \instruction q\n, [sp, 16 * \n]
    .endif
    .endr
.endm

// They lie above the 32 vectors.
.macro rexec_each_predicate instruction
    addvl x6, sp, 31
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    \instruction p\n, [x6, 8 + \n, mul vl]
    .endr
.endm

// Calls x16, and keeps what rexec_save does not. Any use of a vector cuts its SVE register short.
.arch_extension sve
.Lrexec_keeping_all:
    .cfi_startproc
    stp x29, x30, [sp, -112]!
    .cfi_def_cfa_offset 112
    .cfi_offset x29, -112
    .cfi_offset x30, -104
    mov x29, sp
    .cfi_def_cfa_register x29
    stp x6, x7, [sp, 16]
    stp x8, x9, [sp, 32]
    stp x10, x11, [sp, 48]
    stp x12, x13, [sp, 64]
    stp x14, x15, [sp, 80]
    mrs x6, fpsr
    stp x18, x6, [sp, 96]
    rexec_address x6, {has_sve}
    ldrb w6, [x6]
    cbz w6, 2f
    addvl sp, sp, -17
    addvl sp, sp, -17
    rexec_each_vector str, z
    rexec_each_predicate str
    blr x16
    rexec_each_predicate ldr
    rexec_each_vector ldr, z
    b 3f
2:  sub sp, sp, 512
    rexec_each_vector str, q
    blr x16
    rexec_each_vector ldr, q
3:  mov sp, x29
    ldp x18, x6, [sp, 96]
    msr fpsr, x6
    ldp x14, x15, [sp, 80]
    ldp x12, x13, [sp, 64]
    ldp x10, x11, [sp, 48]
    ldp x8, x9, [sp, 32]
    ldp x6, x7, [sp, 16]
    ldp x29, x30, [sp], 112
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    ret
    .cfi_endproc
.arch_extension nosve

// The same DWARF expressions serve every trampoline. This is the address of its `Return` plus an
// offset. For libgcc, the address that the function returns to is in x30, perhaps with a signature.
// LLVM's unwinder leaves another there, which is no `adr x17, .`, and has it as the pc instead.
.macro rexec_cfi_return offset
    .cfi_escape 0x8e, 0, 0x40, 0x24, 0x40, 0x25
    .cfi_escape 0x12, 0x94, 4, 0x0c, 0x11, 0, 0, 0x10, 0x29, 0x28, 4, 0
    .cfi_escape 0x13, 0x92, 32, 0
    .cfi_escape 0x23, 8, 0x12, 0x94, 4, 0x22, 0x23, \offset
.endm

.balign 16
.globl rexec_return_trampolines
.hidden rexec_return_trampolines
rexec_return_trampolines:
    .cfi_startproc
    // libgcc tells frames apart by their tops, so a trampoline's is lifted off the function's.
    .cfi_escape 0x0f, 34, 0x8f, 0
    rexec_cfi_return 16
    .cfi_escape 0x06, 0x22
    .cfi_escape 0x16, 31, 2, 0x8f, 0
    .cfi_escape 0x10, 30, 30
    rexec_cfi_return 0
    .set .Lrexec_return, 0
    .rept {count}
    blr x17
    .inst 0x10000011
    b .Lrexec_exit_function
    .long {all} + .Lrexec_return - .
    .set .Lrexec_return, .Lrexec_return + 32
    .endr
    .cfi_endproc
.popsection
"#,
    has_sve = sym HAS_SVE,
    mark = const offset_of!(ThreadState, mark),
    is_plain = const ThreadState::IS_PLAIN_OFFSET,
    writer = const ThreadState::WRITER_OFFSET,
    window = const ThreadState::MAIN_OFFSET + Producer::FREE_OFFSET,
    window_end = const ThreadState::MAIN_OFFSET + Producer::FREE_END_OFFSET,
    header = const ThreadState::MAIN_OFFSET + Producer::HEADER_OFFSET,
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
