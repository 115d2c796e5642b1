/* Each rank waits for the one before it, and only rank 0 is slow. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    work(rank == 0);
    if (rank) MPI_Recv(&word, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE); /* planted */
    if (rank + 1 < size) MPI_Send(&word, 1, MPI_INT, rank + 1, 0, WORLD);
    STAY();
}
