/* Four threads that do all their work under one mutex. */
#include "check.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

OWN_FRAME void under_lock(void) {
    BURN(0.02);
    usleep(20000);
}

static void *worker(void *unused) {
    for (int round = 0; round < 3; round++) {
        pthread_mutex_lock(&mutex);
        under_lock();
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

int main(void) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}
