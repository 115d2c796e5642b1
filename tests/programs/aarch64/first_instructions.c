/* Functions that begin with each instruction that knows its address, and registers to be kept. */
#include "../check.h"

#define FUNCTION(name, code)                                                                  \
    __asm__(".text; .balign 4; .globl " #name "; .type " #name ", %function; " #name ":"      \
            ".cfi_startproc; " code "; .cfi_endproc; .size " #name ", . - " #name);           \
    long name(long)

__asm__(".section .rodata; .balign 8; .skip 5000; far: .quad 11");
FUNCTION(moved_page, "adrp x1, far; ldr x0, [x1, :lo12:far]; ret");
FUNCTION(moved_address, "adr x1, far; ldr x0, [x1]; ret");
FUNCTION(moved_literal, "ldr x0, far; ret");
FUNCTION(moved_float, "ldr d0, far; fmov x0, d0; ret");
FUNCTION(moved_zero_test, "cbz x0, 1f; mov x0, 11; 1: ret");
FUNCTION(moved_bit_test, "tbz x0, 0, 1f; mov x0, 11; 1: ret");
FUNCTION(moved_scratch, "mov x16, 11; mov x0, x16; ret");
FUNCTION(moved_jump, "b moved_scratch");
FUNCTION(moved_return, "ret");
FUNCTION(skipped_loop, "subs x0, x0, 1; b.gt skipped_loop; ret");
FUNCTION(skipped_return, "add x15, x30, 0; ret x15");

/* As a compiler may, it keeps values in every register that it knows its callee to leave alone. */
#define EACH(code) ".irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,18; " code "; .endr;"
#define EACH_VECTOR(code) \
    ".irp n, 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31; " code "; .endr;"
FUNCTION(sum_of_kept,
         "stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8;"
         EACH("mov x\\n, \\n") EACH_VECTOR("dup v\\n\\().2d, x1") "bl moved_return;"
         EACH("add x0, x0, x\\n") EACH_VECTOR("mov x1, v\\n\\().d[1]; add x0, x0, x1")
         "ldp x29, x30, [sp], 16; .cfi_def_cfa_offset 0; .cfi_restore 29; .cfi_restore 30; ret");

#pragma GCC push_options
#pragma GCC target("+sve")
#include <arm_sve.h>
OWN_FRAME svint64_t moved_scalable(svbool_t odd, svint64_t a) { return svadd_m(odd, a, a); }

OWN_FRAME long sum_of_scalable(void) {
    svbool_t all = svptrue_b64(), odd = svtrn1_b64(svpfalse(), all);
    return svaddv(all, moved_scalable(odd, svdup_s64(2))) / svcntd();
}
#pragma GCC pop_options

int main(int argc, char **argv) {
    for (long i = 0; i < 1000; i++) {
        CHECK(moved_page(0) == 11 && moved_address(0) == 11 && moved_jump(0) == 11);
        CHECK(moved_literal(0) == 11 && moved_float(0) == 11);
        CHECK(moved_zero_test(i % 2) == i % 2 * 11 && moved_bit_test(i % 2) == i % 2 * 11);
        CHECK(skipped_loop(3) == 0 && skipped_return(3) == 3);
        CHECK(sum_of_kept(0) == 138 + 24);
        CHECK(argc == 1 || sum_of_scalable() == 3);
    }
}
