//! The boot code for x86-64.

macro_rules! boot_code {
    () => {
        "
    endbr64
    push rbp
    mov rbp, rsp
    lea r8, [rip + .Lrexec_header]
    mov r9, rdx
    // Look for the guard in each variable.
2:  mov rax, [r9]
    add r9, 8
    test rax, rax
    jz 4f
    xor ecx, ecx
3:  movzx r10d, byte ptr [r8 + rcx + {guard}]
    test r10d, r10d
    jz 9f
    inc ecx
    cmp r10b, [rax + rcx - 1]
    je 3b
    jmp 2b
    // The auxiliary vector follows, after a null for each variable that the loader has removed.
4:  add r9, 8
    cmp qword ptr [r9 - 8], 0
    je 4b
    xor r10d, r10d
5:  mov rax, [r9 - 8]
    mov rcx, [r9]
    add r9, 16
    cmp rax, {at_execfn}
    cmove r10, rcx
    test rcx, rcx
    jz 6f
    cmp rax, {at_secure}
    je 8f
    jmp 7f
6:  cmp rax, {at_base}
    je 8f
7:  test rax, rax
    jnz 5b
    test r10, r10
    jz 8f
    // The new arguments go on the stack from the last, below room for the executable's path.
    sub rsp, {path_max}
    mov r9, rsp
    mov edi, edi
2:  push qword ptr [rsi + 8 * rdi]
    dec rdi
    jns 2b
    push r10
    push r9
    .irp text, {request}, {rexec}
    mov eax, [r8 + \\text]
    add rax, r8
    push rax
    .endr
    push rdx
    mov eax, {readlinkat}
    mov rdi, {at_fdcwd}
    lea rsi, [rip + .Lrexec_own_link]
    mov rdx, r9
    mov r10d, {path_max} - 1
    syscall
    test rax, rax
    js 8f
    mov byte ptr [r9 + rax], 0
    mov eax, {faccessat}
    mov rsi, r9
    mov edx, {x_ok}
    syscall
    test rax, rax
    jnz 8f
    mov eax, {execve}
    pop rdx
    mov rdi, [rsp]
    mov rsi, rsp
    syscall
8:  mov eax, {write}
    mov edi, 2
    mov esi, [r8 + {failure}]
    add rsi, r8
    mov edx, [r8 + {failure_bytes}]
    syscall
9:  leave
    ret
"
    };
}
