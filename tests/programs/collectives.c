/* Each blocking collective once, on 3 ranks, with blocks of 2 ints or, in the v and w forms, of
 * rank + 1. The root is 1. Arguments that MPI ignores are null. */
#include "check.h"
#include <mpi.h>

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm world = MPI_COMM_WORLD;
    int rank, in[16], out[16];
    MPI_Comm_rank(world, &rank);
    for (int i = 0; i < 16; i++) out[i] = rank + 1;
    int own = rank + 1, counts[] = {1, 2, 3}, starts[] = {0, 4, 8}, offsets[] = {0, 16, 32};
    int owns[] = {own, own, own}, *root_counts = rank == 1 ? counts : NULL;
    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Datatype root_type = rank == 1 ? MPI_INT : MPI_DATATYPE_NULL;

    MPI_Barrier(world);
    MPI_Bcast(in, 2, MPI_INT, 1, world);
    MPI_Reduce(out, in, 2, MPI_INT, MPI_SUM, 1, world);
    MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, world);
    CHECK(in[1] == 6);
    MPI_Scan(out, in, 2, MPI_INT, MPI_SUM, world);
    MPI_Exscan(out, in, 2, MPI_INT, MPI_SUM, world);
    MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, world);
    MPI_Reduce_scatter_block(out, in, 2, MPI_INT, MPI_SUM, world);
    MPI_Gather(out, 2, MPI_INT, in, 2, root_type, 1, world);
    MPI_Gatherv(out, own, MPI_INT, in, root_counts, starts, root_type, 1, world);
    MPI_Scatter(out, 2, root_type, in, 2, MPI_INT, 1, world);
    MPI_Scatterv(out, root_counts, starts, root_type, in, own, MPI_INT, 1, world);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, in, 2, MPI_INT, world);
    MPI_Allgatherv(out, own, MPI_INT, in, counts, starts, MPI_INT, world);
    MPI_Alltoall(out, 2, MPI_INT, in, 2, MPI_INT, world);
    MPI_Alltoallv(out, owns, starts, MPI_INT, in, counts, starts, MPI_INT, world);
    MPI_Alltoallw(out, owns, offsets, types, in, counts, offsets, types, world);
    CHECK(in[0] == 1 && in[5] == 2 && in[10] == 3);
    MPI_Finalize();
}
