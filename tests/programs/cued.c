/* cued: for each number on stdin, makes that many calls and says so. Then it exits with status 3. */
#include "check.h"

static sem_t semaphores[1 << 16];

int main(void) {
    for (long calls; scanf("%ld", &calls) == 1;) {
        // Random addresses keep the timeline from compressing to nothing.
        for (sem_t *one; calls--; sem_wait(one)) sem_init(one = &semaphores[random() % (1 << 16)], 0, 1);
        puts("ticked"), fflush(stdout);
    }
    return 3;
}
