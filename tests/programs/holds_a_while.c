/* One thread, alone on the heap, holds 100 MB while the other makes one call. */
#include <stdatomic.h>

#include "check.h"

static void *volatile block;
static atomic_int stage;

static void *holds(void *unused) {
    for (int i = 0; i < 5000; i++) block = malloc(8), free(block);
    block = malloc(100000000);
    for (stage = 1; stage != 2;) {}
    free(block);
    return unused;
}

int main(void) {
    pthread_t other;
    pthread_create(&other, NULL, holds, NULL);
    while (stage != 1) {}
    tick();
    stage = 2;
    pthread_join(other, NULL);
}
