/* The time that is taken from a program, which is too little to see in how long it runs.
 *
 *   gaps SECONDS
 *
 * It reads the clock over and over, 32 calls deep, and adds up the readings that came late. Those
 * over a millisecond are left out: they are a virtual machine's, and would drown the rest.
 */
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"

static long __attribute__((noipa)) descend(int depth, long until) {
    volatile long lost = 0;
    if (depth > 0) return lost = descend(depth - 1, until), lost;
    for (long last = now_ns(), now; last < until; last = now) {
        now = now_ns();
        if (now - last > INTERRUPTION_NS && now - last < 1000000) lost += now - last;
    }
    return lost;
}

int main(int argc, char **argv) {
    long seconds = argc > 1 ? atol(argv[1]) : 2;
    descend(32, now_ns() + 100000000);
    printf("gaps %ld ns/s\n", descend(32, now_ns() + seconds * 1000000000) / seconds);
}
