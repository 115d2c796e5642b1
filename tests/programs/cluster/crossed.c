/* Every rank receives first, so no message is ever sent. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, word;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0) puts("stuck"), fflush(stdout);
    MPI_Recv(&word, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}
