/* Computes with every signal blocked by a raw system call or, given an argument, with its queue full. */
#include "../check.h"
#include <sys/resource.h>
#include <sys/syscall.h>

int main(int argc, char **argv) {
    unsigned long all = ~0ul;
    BURN(0.05);
    if (argc > 1) setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0});
    else syscall(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
    BURN(0.5);
    sigset_t pending;
    sigpending(&pending), CHECK(!sigismember(&pending, SIGIO));
}
