/* The cost of one call of a tiny function. In `nested`, it calls two others. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

static volatile long sink;

__attribute__((noipa)) long timed_leaf(long x) { return x * 3 + sink; }
__attribute__((noipa)) long timed_parent(long x) { return timed_leaf(x) + timed_leaf(x + 1); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

/* With a third argument, it also reads the CPU's clock twice for each call. */
int main(int argc, char **argv) {
    long calls = atol(argv[2]), each = strcmp(argv[1], "nested") ? 1 : 3;
    double start = now();
    for (long i = 0; i < calls / each; i++) {
        for (long read = 0; argc > 3 && read < 2 * each; read++) sink = __rdtsc();
        each == 1 ? timed_leaf(i) : timed_parent(i);
    }
    printf("%s %.2f ns/call\n", argv[1], (now() - start) / calls);
}
