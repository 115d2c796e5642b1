/* Ten messages from each rank to the next, and little else, so that many ranks fit on two cores. */
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, size, value = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int tag = 0; tag < 10; tag++)
        MPI_Sendrecv_replace(&value, 1, MPI_INT, (rank + 1) % size, tag, (rank + size - 1) % size, tag,
                             MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
