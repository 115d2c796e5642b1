/* Preloaded, it puts the process's wall clock $CLOCK_AHEAD seconds ahead.
 *
 * A time namespace cannot move that clock. rexec calls the vDSO itself, so that is what is patched,
 * in this process's own copy. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long ahead;

static int read_clock(clockid_t clock, struct timespec *time) {
    long result;
    __asm__ volatile("syscall" : "=a"(result) : "a"(SYS_clock_gettime), "D"(clock), "S"(time) : "rcx", "r11", "memory");
    if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) time->tv_sec += ahead;
    return result;
}

__attribute__((constructor)) static void patch(void) {
    ahead = atol(getenv("CLOCK_AHEAD") ?: "0");
    if (ahead == 0) return;
    void *entry = dlsym(dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD), "__vdso_clock_gettime");
    void *target = read_clock;
    unsigned char jump[12] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* mov rax, target; jmp rax */
    memcpy(jump + 2, &target, sizeof target);
    int memory = open("/proc/self/mem", O_RDWR);
    if (pwrite(memory, jump, sizeof jump, (off_t)entry) != sizeof jump) abort();
    close(memory);
}
