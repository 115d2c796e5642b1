/* Rank 1 waits for rank 0 without ever blocking. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    work(rank == 0);
    if (rank == 0) return (void)MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
    MPI_Request request;
    MPI_Irecv(&word, 1, MPI_INT, 0, 0, WORLD, &request);
    for (int is_done = 0; !is_done;) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE); /* planted */
}
