/* Work hides only a little of the wait for rank 0's share of a reduction. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    MPI_Request request;
    if (rank == 0) work(1);
    MPI_Iallreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD, &request);
    if (rank != 0) work(0);
    MPI_Wait(&request, MPI_STATUS_IGNORE); /* planted */
}
