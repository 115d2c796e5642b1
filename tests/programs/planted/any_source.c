/* Rank 0 takes results as they come, and only the last worker's are late. */
#include "ranks.h"

OWN_FRAME static void step(void) {
    work(rank == size - 1);
    if (rank) MPI_Send(&word, 1, MPI_INT, 0, 0, WORLD);
    for (int i = 1; !rank && i < size; i++)
        MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE); /* planted */
    /* The quick workers must not run ahead. */
    if (rank && rank < size - 1 && !is_balanced) usleep(1e6 * DELAY);
}
