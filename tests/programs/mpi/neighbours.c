/* Neighbourhood collectives on each kind of topology, on 3 ranks in reverse order. */
#include "truth.h"

/* The two ends have MPI_PROC_NULL on one side. */
static void line(MPI_Comm reversed) {
    int length = 3, wraps = 0, out[4] = {rank, rank, rank, rank}, in[4] = {-1, -1, -1, -1};
    MPI_Comm line;
    MPI_Cart_create(reversed, 1, &length, &wraps, 0, &line);
    MPI_Neighbor_alltoall(out, 2, MPI_INT, in, 2, MPI_INT, line);
    says("Neighbor_alltoall", "neighbours=%s, sent_bytes=%d", rank == 1 ? "2:8 0:8" : "1:8",
         rank == 1 ? 16 : 8);
    if (rank < 2) moved(rank, rank + 1, 8);
    if (rank > 0) moved(rank, rank - 1, 8);
    CHECK(in[0] == (rank < 2 ? rank + 1 : -1) && in[2] == rank - 1);
    MPI_Comm_free(&line);
}

/* World rank 2 is in the middle. */
static void star(MPI_Comm reversed) {
    int ends[3] = {2, 3, 4}, edges[4] = {1, 2, 0, 0};
    double out = rank, in[2];
    MPI_Comm star;
    MPI_Request request;
    MPI_Graph_create(reversed, 3, ends, edges, 0, &star);
    MPI_Ineighbor_allgather(&out, 1, MPI_DOUBLE, in, 1, MPI_DOUBLE, star, &request);
    says("Ineighbor_allgather", "neighbours=%s", rank == 2 ? "1:8 0:8" : "2:8");
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 2) moved(2, 1, 8), moved(2, 0, 8);
    else moved(rank, 2, 8);
    CHECK(in[0] == (rank == 2 ? 1 : 2));
    MPI_Comm_free(&star);
}

static void ring(MPI_Comm reversed) {
    int source = 2 - left, target = 2 - right, weight = 1, start = 0;
    int out[3] = {rank}, in[3], gives = rank + 1, gets = left + 1;
    MPI_Comm ring;
    MPI_Dist_graph_create_adjacent(reversed, 1, &source, &weight, 1, &target, &weight,
                                   MPI_INFO_NULL, 0, &ring);
    MPI_Neighbor_alltoallv(out, &gives, &start, MPI_INT, in, &gets, &start, MPI_INT, ring);
    says("Neighbor_alltoallv", "neighbours=%d:%d, received_bytes=%d", right, 4 * gives, 4 * gets);
    moved(rank, right, 4 * gives);
    CHECK(in[0] == left);
    MPI_Comm_free(&ring);
}

int main(void) {
    MPI_Comm reversed;
    begin();
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    line(reversed);
    star(reversed);
    ring(reversed);
    MPI_Finalize();
}
