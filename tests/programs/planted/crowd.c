/* Three threads compute on one CPU, or else a single one does. */
#include "planted.h"

static void *worker(void *unused) {
    double start = wall_seconds();
    BURN(0.6); /* planted */
    printf("%f\n", wall_seconds() - start - cpu_seconds());
    return unused;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    run_threads(is_balanced ? 1 : 3, worker);
}
