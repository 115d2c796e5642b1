/* The odd ranks have a barrier of their own, for which rank 3 is late. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    MPI_Comm half;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    work(rank != 1);
    MPI_Barrier(half); /* planted */
    MPI_Comm_free(&half);
}
