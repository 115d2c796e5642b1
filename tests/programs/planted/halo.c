/* Rank 1 is late for the exchange with its two neighbours. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    int peers[2] = {rank > 0 ? rank - 1 : MPI_PROC_NULL, rank + 1 < size ? rank + 1 : MPI_PROC_NULL};
    int ghosts[2];
    MPI_Request requests[4];
    MPI_Status statuses[4];
    for (int i = 0; i < 2; i++) MPI_Irecv(&ghosts[i], 1, MPI_INT, peers[i], 0, WORLD, &requests[i]);
    work(rank == 1);
    for (int i = 0; i < 2; i++) MPI_Isend(&word, 1, MPI_INT, peers[i], 0, WORLD, &requests[2 + i]);
    MPI_Waitall(4, requests, statuses); /* planted */
}
