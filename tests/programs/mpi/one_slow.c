/* Rank 5 works the longest, and rank 3 not at all. */
#include <mpi.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    usleep(rank == 5 ? 1200000 : rank == 3 ? 0 : 400000);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
