/* Every rank sets up, and then solves in steps. After each, rank 0 writes a checkpoint while the
   others wait. Times are CPU seconds. */
#include "../check.h"
#include <mpi.h>

enum { STEPS = 4 };

OWN_FRAME void set_up(void) {
    BURN(0.2); /* set_up */
}

OWN_FRAME void relax(double seconds) {
    BURN(seconds); /* relax */
}

OWN_FRAME void solve(void) {
    relax(0.05); /* solve */
    STAY();
}

OWN_FRAME void checkpoint(void) {
    relax(0.1); /* checkpoint */
    STAY();
}

OWN_FRAME void exchange(int rank, int size) {
    int out = 0, in;
    MPI_Sendrecv(&out, 1, MPI_INT, (rank + 1) % size, 0, &in, 1, MPI_INT, (rank + size - 1) % size,
                 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    STAY();
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    set_up();
    MPI_Allreduce(MPI_IN_PLACE, &argc, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    for (int step = 0; step < STEPS; step++) {
        solve();
        exchange(rank, size);
        if (rank == 0) checkpoint(); /* rank0 */
        MPI_Barrier(MPI_COMM_WORLD); /* barrier */
    }
    MPI_Finalize();
}
