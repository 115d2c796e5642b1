/* Two threads take turns on one heap, for short and for long. Each frees what the other has
 * allocated, and gets the same addresses again. Only the last 8 blocks stay. */
#include <malloc.h>
#include <sched.h>
#include <stdatomic.h>

#include "check.h"

static void *volatile blocks[8];
static atomic_int turn;

OWN_FRAME void renew(int times) {
    /* Too large for a thread's own cache. */
    for (int i = 0; i < times; i++) free(blocks[i % 8]), blocks[i % 8] = malloc(2000);
}

static void *take_turns(void *first) {
    for (int own = (long)first; own < 400; own += 2) {
        while (turn != own) sched_yield();
        renew(own % 25 == 0 ? 5000 : 8);
        turn++;
    }
    return NULL;
}

int main(void) {
    pthread_t other;
    mallopt(M_ARENA_MAX, 1);
    pthread_create(&other, NULL, take_turns, (void *)1);
    take_turns(0);
    pthread_join(other, NULL);
}
