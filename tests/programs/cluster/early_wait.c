/* Rank 1 waits from the start. Rank 0 reads a line, and then works for 0.6 s before it comes. */
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        puts("ready"), fflush(stdout), getchar();
        for (double end = MPI_Wtime() + 0.6; MPI_Wtime() < end;)
            for (volatile int i = 0; i < 100000; i++) {}
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
