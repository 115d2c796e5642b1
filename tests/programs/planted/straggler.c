/* No rank talks to another, and rank 1 ends last. */
#include "ranks.h"

static void step(void) {
    work(rank == 1);
}
