/* cued_threads: for each number on stdin, starts a thread that makes that many calls and then stays. */
#include "check.h"

static void *worker(void *calls) {
    for (long i = 0; i < (long)calls; i++) tick();
    puts("ticked"), fflush(stdout);
    for (;;) pause();
}

int main(void) {
    pthread_t thread;
    for (long calls; scanf("%ld", &calls) == 1;) CHECK(!pthread_create(&thread, NULL, worker, (void *)calls));
    return 3;
}
