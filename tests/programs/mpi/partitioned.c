/* MPI 4's requests, on 2 ranks. */
#include "truth.h"

/* Two requests with one envelope are matched when made, and started the other way round. */
static void partitions(void) {
    int small[4], large[8];
    MPI_Request requests[2];
    if (rank == 0) {
        MPI_Psend_init(small, 2, 2, MPI_INT, 1, 1, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Psend_init(large, 2, 4, MPI_INT, 1, 1, WORLD, MPI_INFO_NULL, &requests[1]);
    } else {
        MPI_Precv_init(small, 2, 2, MPI_INT, 0, 1, WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(large, 2, 4, MPI_INT, 0, 1, WORLD, MPI_INFO_NULL, &requests[1]);
    }
    for (int step = 0; step < 3; step++) {
        small[3] = large[7] = rank ? -1 : step;
        MPI_Start(&requests[rank]);
        MPI_Start(&requests[1 - rank]);
        if (rank == 0) {
            for (int i = 0; i < 4; i++) MPI_Pready(i % 2, requests[i / 2]);
            sent(1, 1, 16), sent(1, 1, 32);
        }
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(small[3] == step && large[7] == step);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void persistent_collective(void) {
    int weight = 1;
    double out, in;
    MPI_Comm ring;
    MPI_Request request;
    MPI_Dist_graph_create_adjacent(WORLD, 1, &left, &weight, 1, &right, &weight, MPI_INFO_NULL, 0,
                                   &ring);
    MPI_Neighbor_allgather_init(&out, 1, MPI_DOUBLE, &in, 1, MPI_DOUBLE, ring, MPI_INFO_NULL,
                                &request);
    for (int step = 1; step <= 3; step++) {
        out = rank + step;
        MPI_Startall(1, &request);
        says("Startall", "ordinal=%d, ranks=2, neighbours=%d:8, received_bytes=8", step, right);
        moved(rank, right, 8);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(in == left + step);
    }
    MPI_Request_free(&request);
}

static void exchange(void) {
    int out[2] = {rank, rank}, in[2];
    MPI_Request request;
    MPI_Isendrecv(out, 2, MPI_INT, right, 2, in, 2, MPI_INT, left, 2, WORLD, &request);
    sent(right, 2, 8);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in[1] == left);
}

int main(void) {
    begin();
    partitions();
    persistent_collective();
    exchange();
    MPI_Finalize();
}
