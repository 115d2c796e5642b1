/* Spends its time in assembly that has no unwind tables: its own, or GMP's. */
#include <gmp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* It overwrites the frame pointer, and leaves old return addresses in its frame. */
__asm__(".text\n.globl kernel\n.type kernel,@function\nkernel:\n"
        "push %rbx; push %rbp; sub $4040, %rsp; mov %rdi, %rbp\n"
        "1: imul %rbx, %rbx; dec %rbp; jnz 1b\n"
        "add $4040, %rsp; pop %rbp; pop %rbx; xor %eax, %eax; ret\n.size kernel, .-kernel");
int kernel(long rounds);

/* Its frame holds 2,048 pointers to data. */
__asm__(".text\n.globl gather\n.type gather,@function\ngather:\n"
        "push %rbp; mov %rdi, %rbp; mov $2048, %ecx\n"
        "1: push %rsi; loop 1b\n"
        "2: imul %rax, %rax; dec %rbp; jnz 2b\n"
        "add $16384, %rsp; pop %rbp; xor %eax, %eax; ret\n.size gather, .-gather");
int gather(long rounds, void *data);

static mpz_t factor, product;

__attribute__((noipa)) int use_own(void) {
    return kernel(1000000) & 1;
}

__attribute__((noipa)) int use_pointers(void) {
    char *data = calloc(1, 64);
    int status = gather(1000000, data + 32);
    free(data);
    return status;
}

__attribute__((noipa)) int use_gmp(void) {
    mpz_mul(product, factor, factor);
    return mpz_sgn(product) - 1;
}

int main(int count, char **words) {
    int status = count - 2;
    mpz_inits(factor, product, NULL);
    mpz_ui_pow_ui(factor, 3, 20000);
    while (clock() < 0.4 * CLOCKS_PER_SEC)
        status |= !strcmp(words[1], "own") ? use_own() : !strcmp(words[1], "gmp") ? use_gmp() : use_pointers();
    return status;
}
