/* It starts as a program does where the C library was built for CET. */
#include <stdio.h>
#include <stdlib.h>

__asm__(".globl _start; .type _start, @function; _start: .cfi_startproc; endbr64; .cfi_undefined rip\n"
        "mov (%rsp), %rdi; xor %ebp, %ebp; and $-16, %rsp; call f; .cfi_endproc; .size _start, . - _start");

void f(long count) {
    printf("%ld\n", count);
    exit(0);
}
