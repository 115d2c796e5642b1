/* The calls of an everyday program, on 2 ranks. A collective moves 2 doubles for each peer. */
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Comm world = MPI_COMM_WORLD, half;
    MPI_Request requests[2];
    MPI_File file;
    static double in[64], out[64];
    int rank, counts[] = {2, 2}, starts[] = {0, 2};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &rank);
    int other = 1 - rank;

    for (int turn = 0; turn < 10; turn++) {
        if (turn % 2 == rank) MPI_Send(out, 3, MPI_DOUBLE, other, 0, world);
        else MPI_Recv(in, 64, MPI_DOUBLE, other, 0, world, MPI_STATUS_IGNORE);
    }
    MPI_Irecv(in, 64, MPI_DOUBLE, other, 1, world, &requests[0]);
    MPI_Isend(out, 9, MPI_DOUBLE, other, 1, world, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);

    MPI_Barrier(world);
    MPI_Bcast(in, 2, MPI_DOUBLE, 0, world);
    MPI_Reduce(out, in, 2, MPI_DOUBLE, MPI_MAX, 0, world);
    MPI_Allreduce(out, in, 2, MPI_DOUBLE, MPI_MAX, world);
    MPI_Scan(out, in, 2, MPI_DOUBLE, MPI_MAX, world);
    MPI_Reduce_scatter(out, in, counts, MPI_DOUBLE, MPI_MAX, world);
    MPI_Gather(out, 2, MPI_DOUBLE, in, 2, MPI_DOUBLE, 0, world);
    MPI_Scatter(out, 2, MPI_DOUBLE, in, 2, MPI_DOUBLE, 0, world);
    MPI_Allgather(out, 2, MPI_DOUBLE, in, 2, MPI_DOUBLE, world);
    MPI_Alltoall(out, 2, MPI_DOUBLE, in, 2, MPI_DOUBLE, world);
    MPI_Alltoallv(out, counts, starts, MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, world);
    MPI_Iallreduce(out, in, 2, MPI_DOUBLE, MPI_MAX, world, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);

    MPI_Comm_split(world, rank, 0, &half);
    MPI_Comm_free(&half);
    MPI_File_open(world, "data", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write_at(file, 40 * rank, out, 5, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Finalize();
}
