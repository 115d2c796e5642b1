/* Rank 0 waits for a message from rank 2. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    work(rank != 0);
    if (rank == 2) MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD); /* late */
    if (rank == 0) MPI_Recv(&word, 1, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE); /* planted */
    STAY();
}
