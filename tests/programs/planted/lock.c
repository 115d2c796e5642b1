/* Three threads sleep while they hold one mutex, or else each its own. */
#include "planted.h"

static pthread_mutex_t mutexes[3];

static void *worker(void *number) {
    pthread_mutex_t *mutex = &mutexes[is_balanced ? (long)number : 0];
    pthread_mutex_lock(mutex); /* planted */
    usleep(1e6 * DELAY);
    pthread_mutex_unlock(mutex);
    return NULL;
}

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    run_threads(3, worker);
}
