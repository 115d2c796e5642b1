/* Two threads wait for a third. */
#include "planted.h"

static pthread_barrier_t barrier;

static void *worker(void *number) {
    for (int i = 0; i < STEPS; i++) {
        work((long)number == 1);
        pthread_barrier_wait(&barrier); /* planted */
    }
    return NULL;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    pthread_barrier_init(&barrier, NULL, 3);
    run_threads(3, worker);
}
