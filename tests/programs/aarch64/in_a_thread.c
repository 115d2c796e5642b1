/* Runs a library's `worker` in a thread. */
#include "../check.h"

void *worker(void *);

int main(void) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, worker, NULL) && !pthread_join(thread, NULL));
}
