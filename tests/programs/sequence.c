/* sequence THREADS CALLS CYCLE: each thread waits on CYCLE semaphores in turn, so that the
 * addresses in the trace tell the order of its calls. */
#include "check.h"

static long calls, cycle;

static void *worker(void *unused) {
    sem_t *semaphores = calloc(cycle, sizeof *semaphores);
    for (long i = 0; i < calls; i++) {
        sem_init(&semaphores[i % cycle], 0, 1);
        sem_wait(&semaphores[i % cycle]);
    }
    return unused;
}

int main(int argc, char **argv) {
    int count = atoi(argv[1]);
    calls = atol(argv[2]), cycle = atol(argv[3]);
    pthread_t threads[count];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
