/* Everybody waits for rank 2. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    work(rank == 2);
    MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD); /* planted */
    STAY();
}
