/* Each collective in place and with rubbish in its ignored arguments, and non-blocking, on 3 ranks. */
#include "truth.h"

#define VOLUME "sent_bytes=%d, received_bytes=%d"

static const int counts[3] = {1, 2, 3}, starts[3] = {0, 1, 3};
static int all[6], mine[3];

static void fill(void) {
    for (int i = 0; i < 6; i++) all[i] = mine[i % 3] = rank;
}

static void rooted(void) {
    const int root = 1, here = rank == root;
    fill();
    MPI_Reduce(here ? MPI_IN_PLACE : mine, here ? all : NULL, 2, MPI_INT, MPI_SUM, root, WORLD);
    says("Reduce", "root=1, " VOLUME, 8, here ? 8 : 0);
    CHECK(!here || all[1] == 3);

    fill();
    if (here) MPI_Gather(MPI_IN_PLACE, 99, NO_TYPE, all, 2, MPI_INT, root, WORLD);
    else MPI_Gather(mine, 2, MPI_INT, NULL, 99, NO_TYPE, root, WORLD);
    says("Gather", VOLUME, 8, here ? 24 : 0);
    CHECK(!here || (all[0] == 0 && all[5] == 2));

    if (here) MPI_Scatter(all, 2, MPI_INT, MPI_IN_PLACE, 99, NO_TYPE, root, WORLD);
    else MPI_Scatter(NULL, 99, NO_TYPE, mine, 2, MPI_INT, root, WORLD);
    says("Scatter", VOLUME, here ? 24 : 0, 8);
    CHECK(mine[1] == rank);

    fill();
    if (here) MPI_Gatherv(MPI_IN_PLACE, 99, NO_TYPE, all, counts, starts, MPI_INT, root, WORLD);
    else MPI_Gatherv(mine, rank + 1, MPI_INT, NULL, NO_ARRAY, NO_ARRAY, NO_TYPE, root, WORLD);
    says("Gatherv", VOLUME, 4 * (rank + 1), here ? 24 : 0);
    CHECK(!here || (all[0] == 0 && all[3] == 2));

    if (here) MPI_Scatterv(all, counts, starts, MPI_INT, MPI_IN_PLACE, 99, NO_TYPE, root, WORLD);
    else MPI_Scatterv(NULL, NO_ARRAY, NO_ARRAY, NO_TYPE, mine, rank + 1, MPI_INT, root, WORLD);
    says("Scatterv", VOLUME, here ? 24 : 0, 4 * (rank + 1));
    CHECK(mine[rank] == rank);
}

static void unrooted(void) {
    const int twos[3] = {2, 2, 2}, evens[3] = {0, 2, 4}, bytes[3] = {0, 8, 16};
    const MPI_Datatype types[3] = {MPI_INT, MPI_INT, MPI_INT};
    fill();
    MPI_Allgather(MPI_IN_PLACE, 99, NO_TYPE, all, 2, MPI_INT, WORLD);
    says("Allgather", "root=none, ranks=3, " VOLUME, 8, 24);
    CHECK(all[0] == 0 && all[5] == 2);
    fill();
    MPI_Allgatherv(MPI_IN_PLACE, 99, NO_TYPE, all, counts, starts, MPI_INT, WORLD);
    says("Allgatherv", VOLUME, 4 * (rank + 1), 24);
    CHECK(all[0] == 0 && all[3] == 2);
    fill();
    MPI_Alltoall(MPI_IN_PLACE, 99, NO_TYPE, all, 2, MPI_INT, WORLD);
    says("Alltoall", VOLUME, 24, 24);
    CHECK(all[0] == 0 && all[5] == 2);
    fill();
    MPI_Alltoallv(MPI_IN_PLACE, NO_ARRAY, NO_ARRAY, NO_TYPE, all, twos, evens, MPI_INT, WORLD);
    says("Alltoallv", VOLUME, 24, 24);
    CHECK(all[0] == 0 && all[5] == 2);
    fill();
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, NULL, all, twos, bytes, types, WORLD);
    says("Alltoallw", VOLUME, 24, 24);
    CHECK(all[0] == 0 && all[5] == 2);
    fill();
    MPI_Reduce_scatter(MPI_IN_PLACE, all, counts, MPI_INT, MPI_SUM, WORLD);
    says("Reduce_scatter", VOLUME, 24, 4 * (rank + 1));
    CHECK(all[0] == 3);
    fill();
    MPI_Exscan(MPI_IN_PLACE, all, 1, MPI_INT, MPI_SUM, WORLD);
    says("Exscan", VOLUME, 4, rank ? 4 : 0);
    CHECK(rank != 2 || all[0] == 1);
}

static void non_blocking(void) {
    double value = rank, sum = rank;
    MPI_Request requests[4];
    fill();
    MPI_Ibcast(&value, 1, MPI_DOUBLE, 2, WORLD, &requests[0]);
    says("Ibcast", "root=2, ordinal=13, " VOLUME, rank == 2 ? 8 : 0, rank == 2 ? 0 : 8);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD, &requests[1]);
    says("Iallreduce", "ordinal=14, " VOLUME, 8, 8);
    MPI_Iallgatherv(MPI_IN_PLACE, 0, NO_TYPE, all, counts, starts, MPI_INT, WORLD, &requests[2]);
    says("Iallgatherv", VOLUME, 4 * (rank + 1), 24);
    MPI_Ibarrier(WORLD, &requests[3]);
    says("Ibarrier", "ranks=3, sent_bytes=none");
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    CHECK(value == 2 && sum == 3 && all[0] == 0 && all[3] == 2);
}

int main(void) {
    begin();
    rooted();
    unrooted();
    non_blocking();
    MPI_Finalize();
}
