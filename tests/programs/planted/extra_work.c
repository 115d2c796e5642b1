/* Rank 1 computes what rank 0 does, and then more. */
#include "ranks.h"

OWN_FRAME static void common(void) {
    BURN(0.15);
}

OWN_FRAME static void extra(void) {
    BURN(0.3);
}

OWN_FRAME static void step(void) {
    common();
    if (rank == 1) extra();
    double start = wall_seconds();
    MPI_Barrier(WORLD); /* planted */
    printf("%f\n", wall_seconds() - start);
}
