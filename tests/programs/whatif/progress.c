/* progress SCALE STEPS: two threads that meet after each step, with a progress point for Coz. The
   second does 70% of the first's work. Work is counted, as Coz's pauses would spoil a deadline. */
#include "../check.h"
#include <coz.h>

enum { UNITS = 20000000 };
static pthread_barrier_t barrier;
static double scale;
static int steps;

#define COUNT(units) for (long it = 0, end = (units); it < end; it++) __asm__ volatile("imul %0, %0" : "+r"(word))

static OWN_FRAME void tuned(long word) { COUNT(scale * UNITS); } /* tuned */
static OWN_FRAME void fixed(long word) { COUNT(0.7 * UNITS); }

static void *work(void *is_second) {
    for (int step = 0; step < steps; step++) {
        is_second ? fixed(step) : tuned(step);
        pthread_barrier_wait(&barrier);
        if (is_second) COZ_PROGRESS;
    }
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    scale = atof(argv[1]), steps = atoi(argv[2]);
    pthread_barrier_init(&barrier, NULL, 2);
    const double start = wall_seconds();
    for (long it = 0; it < 2; it++) pthread_create(&threads[it], NULL, work, (void *)it);
    for (long it = 0; it < 2; it++) pthread_join(threads[it], NULL);
    printf("%f\n", wall_seconds() - start);
}
