/* Spends its time in assembly that has no unwind tables: its own, or GMP's. */
#include <gmp.h>
#include <string.h>
#include <time.h>

/* It overwrites the frame pointer, and leaves old return addresses in its frame. */
__asm__(".text\n.globl kernel\n.type kernel,@function\nkernel:\n"
        "push %rbx; push %rbp; sub $4040, %rsp; mov %rdi, %rbp\n"
        "1: imul %rbx, %rbx; dec %rbp; jnz 1b\n"
        "add $4040, %rsp; pop %rbp; pop %rbx; xor %eax, %eax; ret\n.size kernel, .-kernel");
int kernel(long rounds);

static mpz_t factor, product;

__attribute__((noipa)) int use_own(void) {
    return kernel(1000000) & 1;
}

__attribute__((noipa)) int use_gmp(void) {
    mpz_mul(product, factor, factor);
    return mpz_sgn(product) - 1;
}

int main(int count, char **words) {
    int status = count - 2;
    mpz_inits(factor, product, NULL);
    mpz_ui_pow_ui(factor, 3, 20000);
    while (clock() < 0.4 * CLOCKS_PER_SEC) status |= strcmp(words[1], "own") ? use_gmp() : use_own();
    return status;
}
