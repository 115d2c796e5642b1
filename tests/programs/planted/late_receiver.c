/* Rank 1 cannot hand a large message over until rank 2 takes it. */
#include "ranks.h"

static char data[1 << 18];

OWN_FRAME static void step(void) {
    work(rank != 1);
    if (rank == 1) MPI_Send(data, sizeof data, MPI_CHAR, 2, 0, WORLD); /* planted */
    if (rank == 2) MPI_Recv(data, sizeof data, MPI_CHAR, 1, 0, WORLD, MPI_STATUS_IGNORE);
    STAY();
}
