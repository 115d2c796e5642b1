//! The boot code for aarch64.

macro_rules! boot_code {
    () => {
        "
    hint 34
    mov x15, sp
    adr x9, .Lrexec_header
    mov x10, x2
    // Look for the guard in each variable.
2:  ldr x3, [x10], 8
    cbz x3, 4f
    add x4, x9, {guard}
3:  ldrb w5, [x4], 1
    cbz w5, 9f
    ldrb w6, [x3], 1
    cmp w5, w6
    b.eq 3b
    b 2b
    // The auxiliary vector follows, after a null for each variable that the loader has removed.
4:  ldr x3, [x10], 8
    cbz x3, 4b
    sub x10, x10, 8
    mov x11, 0
5:  ldp x3, x4, [x10], 16
    cmp x3, {at_execfn}
    csel x11, x4, x11, eq
    cbz x4, 6f
    cmp x3, {at_secure}
    b.eq 8f
    b 7f
6:  cmp x3, {at_base}
    b.eq 8f
7:  cbnz x3, 5b
    cbz x11, 8f
    // The new arguments go on the stack, below room for the executable's path.
    sub x12, x15, {path_max}
    mov w0, w0
    sub x13, x12, x0, lsl 3
    sub x13, x13, 40
    and x13, x13, -16
    mov sp, x13
    ldr w3, [x9, {rexec}]
    ldr w4, [x9, {request}]
    add x3, x3, x9
    add x4, x4, x9
    stp x3, x4, [x13]
    stp x12, x11, [x13, 16]
    add x4, x13, 32
2:  ldr x3, [x1], 8
    str x3, [x4], 8
    subs x0, x0, 1
    b.pl 2b
    mov x14, x2
    mov x8, {readlinkat}
    mov x0, {at_fdcwd}
    adr x1, .Lrexec_own_link
    mov x2, x12
    mov x3, {path_max} - 1
    svc 0
    tbnz x0, 63, 8f
    strb wzr, [x12, x0]
    mov x8, {faccessat}
    mov x0, {at_fdcwd}
    mov x1, x12
    mov x2, {x_ok}
    svc 0
    cbnz x0, 8f
    mov x8, {execve}
    ldr x0, [x13]
    mov x1, x13
    mov x2, x14
    svc 0
8:  mov x8, {write}
    mov x0, 2
    ldr w1, [x9, {failure}]
    add x1, x1, x9
    ldr w2, [x9, {failure_bytes}]
    svc 0
9:  mov sp, x15
    ret
"
    };
}
