#define _GNU_SOURCE 1
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), abort()))

/* Makes one call that rexec always records, and that never blocks. */
static inline void tick(void) {
    sem_t semaphore;
    sem_init(&semaphore, 0, 1);
    sem_wait(&semaphore);
}

#define OWN_FRAME __attribute__((noipa))
/* After a call, this keeps the compiler from making it a jump. */
#define STAY() ({ __asm__ volatile("" ::: "memory"); })

static inline double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static inline double wall_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* Computes for this much CPU time, all on the line that says so. */
#define BURN(seconds)                                                 \
    for (double end = cpu_seconds() + (seconds); cpu_seconds() < end;) \
        for (long step = 0; step < 400000; step++) __asm__ volatile("nop" : "+r"(step))
