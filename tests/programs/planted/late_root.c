/* Rank 1 is late to broadcast. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    work(rank == 1);
    MPI_Bcast(&word, 1, MPI_INT, 1, WORLD); /* planted */
    STAY();
}
