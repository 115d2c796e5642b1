/* A thread allocates 150, 300 and 200 MB from three sites, in step, and then holds 50 MB at once. */
#include "check.h"

#define SITE(name) \
    OWN_FRAME void *name(size_t size) { void *block = malloc(size); STAY(); return block; }
SITE(tiny) SITE(medium) SITE(large) SITE(held)

static void *churn(void *unused) {
    for (long i = 0; i < 100000; i++) {
        for (int j = 0; j < 30; j++) free(tiny(50));
        free(medium(3000));
        if (i % 1000 == 0) free(large(2000000));
    }
    static void *blocks[50000];
    for (int i = 0; i < 50000; i++) blocks[i] = held(1000);
    for (int i = 0; i < 50000; i++) free(blocks[i]);
    return NULL;
}

int main(void) {
    /* The later threads use the lane of the first again. */
    for (int i = 0; i < 4; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, i ? (void *(*)(void *))tiny : churn, (void *)77);
        pthread_join(thread, NULL), usleep(20000);
    }
    raise(SIGKILL);
}
