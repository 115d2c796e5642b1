/* Computes at the end of each kind of stack that only aarch64 has. */
#include "../check.h"
#include <alloca.h>

#define REPEAT(call) for (double end = cpu_seconds() + 0.15; cpu_seconds() < end;) call
#define STEPS 400000

/* Like the PLT, the vDSO and a JIT's code, these have no unwind table. */
#define UNTABLED(name, code) \
    __asm__(".pushsection .text\n.type " #name ", %function\n" #name ": " code "\n" \
            ".size " #name ", . - " #name "\n.popsection")
#define COUNT_DOWN "1: subs x0, x0, 1; b.ne 1b;"
#define WITH_A_FRAME(code) "stp x29, x30, [sp, -96]!; mov x29, sp;" code "ldp x29, x30, [sp], 96; ret"
void bare_leaf(long), framed_leaf(long), passes_on(void (*)(void));
UNTABLED(bare_leaf, COUNT_DOWN "ret");
UNTABLED(framed_leaf, WITH_A_FRAME(COUNT_DOWN));
UNTABLED(passes_on, WITH_A_FRAME("blr x0;"));

/* Its return address never leaves its register. */
OWN_FRAME void leaf(void) {
    for (long step = 0; step < STEPS; step++) __asm__ volatile("" : "+r"(step));
}

OWN_FRAME void burn(void) { REPEAT(leaf()); }
OWN_FRAME void calls_bare(void) { REPEAT(bare_leaf(STEPS)); }
OWN_FRAME void calls_framed(void) { REPEAT(framed_leaf(STEPS)); }
OWN_FRAME void calls_through(void) { passes_on(burn), STAY(); }

#define WITH_SPACE(name, space) \
    OWN_FRAME void name(int bytes) { __asm__ volatile("" ::"r"(space)); burn(), STAY(); }
WITH_SPACE(large, (char[100000]){0})
WITH_SPACE(huge, (char[3 << 20]){0})
WITH_SPACE(varying, alloca(bytes))

/* The size of its frame depends on the CPU. */
#pragma GCC push_options
#pragma GCC target("+sve")
OWN_FRAME void scalable(void) {
    __SVFloat64_t vector;
    __asm__ volatile("" ::"r"(&vector));
    burn(), STAY();
}
#pragma GCC pop_options

OWN_FRAME void handler(int signal) { burn(), STAY(); }
OWN_FRAME void signalled(void) { signal(SIGUSR1, handler), raise(SIGUSR1), STAY(); }

/* The loader calls the resolver, from under the frame that the PLT has made. */
OWN_FRAME void *resolver(void) { return burn(), leaf; }
void bound_lazily(void) __attribute__((ifunc("resolver")));
OWN_FRAME void binds(void) { bound_lazily(), STAY(); }

OWN_FRAME void *worker(void *unused) {
    burn(), calls_bare(), calls_framed(), calls_through();
    large(0), huge(0), varying(100), scalable(), signalled(), binds();
    return unused;
}
