/* Each program here has one problem, or none with the argument `balanced`. The line where time is
   lost is marked `planted`. Those that cannot plant a known cost by sleeping print it. */
#include "../check.h"

#define STEPS 2
#define DELAY 0.4

static int is_balanced;

static inline void read_arguments(int argc, char **argv) {
    is_balanced = argc > 1 && !strcmp(argv[1], "balanced");
}

static inline void work(int is_slow) {
    usleep(1e6 * (0.1 + (is_slow || is_balanced ? DELAY : 0)));
}

static inline void run_threads(long count, void *routine(void *)) {
    pthread_t threads[count];
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, routine, (void *)i);
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
