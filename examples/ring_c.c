/* Passes a counter round a ring of ranks, ten times. Each rank works on it a little. */
#include <mpi.h>
#include <stdio.h>

enum { LAPS = 10, TAG = 201 };

static double work(long steps) {
    double sum = 0;
    for (long step = 1; step <= steps; step++) sum += 1.0 / step;
    return sum;
}

int main(int argc, char **argv) {
    int rank, size, hops = 0;
    double sum = 0, total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;

    for (int lap = 0; lap < LAPS; lap++) {
        if (rank != 0) MPI_Recv(&hops, 1, MPI_INT, previous, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sum += work(2000000L * (rank + 1));
        hops++;
        MPI_Send(&hops, 1, MPI_INT, next, TAG, MPI_COMM_WORLD);
        if (rank == 0) MPI_Recv(&hops, 1, MPI_INT, previous, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }

    MPI_Reduce(&sum, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%d hops round %d ranks, sum %.3f\n", hops, size, total);
    MPI_Finalize();
}
