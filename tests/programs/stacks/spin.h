/* Work that goes by the thread's CPU time, and is inlined into its caller. */
#include <time.h>

static inline __attribute__((always_inline)) void spin(double seconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (int i = 0; i < 200000; i++) __asm__ volatile("");
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while (now.tv_sec - start.tv_sec + (now.tv_nsec - start.tv_nsec) / 1e9 < seconds);
}
