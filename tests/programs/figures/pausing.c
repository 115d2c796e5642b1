/* pausing THREADS [pause]: that many threads share 0.4 s of work, after a pause of 0.5 s. */
#include "../check.h"
#include <rexec.h>

static int count;

OWN_FRAME void *work(void *unused) {
    BURN(0.4 / count);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[8];
    count = atoi(argv[1]);
    if (argc > 2) rexec_pause(), usleep(500000), rexec_resume();
    for (int i = 1; i < count; i++) pthread_create(&threads[i], NULL, work, NULL);
    work(NULL);
    for (int i = 1; i < count; i++) pthread_join(threads[i], NULL);
}
