/* Split, copied and inter-communicators, on 5 ranks: 4, 2 and 0 on one side, 3 and 1 on the other. */
#include "truth.h"

/* Passes this rank's number round `comm`, whose members are given. */
static void pass_round(MPI_Comm comm, const int *members, int count, int tag) {
    int me, in;
    MPI_Comm_rank(comm, &me);
    MPI_Sendrecv(&rank, 1, MPI_INT, (me + 1) % count, tag, &in, 1, MPI_INT, MPI_ANY_SOURCE, tag,
                 comm, MPI_STATUS_IGNORE);
    sent(members[(me + 1) % count], tag, 4);
    CHECK(in == members[(me + count - 1) % count]);
}

/* Equal envelopes on two copies of the world, received in the other order. */
static void copies(void) {
    int out[2] = {rank, rank}, in[2];
    MPI_Comm first, second;
    MPI_Request requests[2];
    MPI_Comm_dup(WORLD, &first);
    MPI_Comm_idup(WORLD, &second, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Isend(out, 1, MPI_INT, right, 1, first, &requests[0]);
    MPI_Isend(out, 2, MPI_INT, right, 1, second, &requests[1]);
    sent(right, 1, 4), sent(right, 1, 8);
    MPI_Recv(in, 2, MPI_INT, left, 1, second, MPI_STATUS_IGNORE);
    MPI_Recv(in, 1, MPI_INT, left, 1, first, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(in[1] == left);
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
}

/* Only its members take part in making it. */
static void from_a_group(void) {
    const int members[2] = {3, 0};
    MPI_Group world, pair;
    MPI_Comm comm;
    if (rank != 0 && rank != 3) return;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, members, &pair);
    MPI_Comm_create_group(WORLD, pair, 5, &comm);
    pass_round(comm, members, 2, 2);
    MPI_Comm_free(&comm);
}

static void across(MPI_Comm bridge) {
    int value = rank, gathered[2];
    /* Rank 2 is number 1 of its side, and rank 3 is number 0 of the other. */
    if (rank == 2) MPI_Send(&rank, 1, MPI_INT, 0, 4, bridge), sent(3, 4, 4);
    if (rank == 3) MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 4, bridge, MPI_STATUS_IGNORE);
    CHECK(rank != 3 || value == 2);

    int root = rank % 2 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL;
    value = rank;
    MPI_Bcast(&value, 1, MPI_INT, root, bridge);
    if (root == MPI_PROC_NULL) says("Bcast", "root=unknown, ranks=5, sent_bytes=none");
    else says("Bcast", "root=2, sent_bytes=%d, received_bytes=%d", rank == 2 ? 4 : 0, rank % 2 * 4);
    CHECK(rank % 2 == 0 || value == 2);

    if (rank % 2) MPI_Gather(&rank, 1, MPI_INT, NULL, 99, NO_TYPE, root, bridge);
    else MPI_Gather(NULL, 99, NO_TYPE, gathered, 1, MPI_INT, root, bridge);
    says("Gather", "received_bytes=%s", rank == 2 ? "8" : rank % 2 ? "0" : "none");
    CHECK(rank != 2 || (gathered[0] == 3 && gathered[1] == 1));
}

int main(void) {
    const int merged_members[5] = {4, 2, 0, 3, 1};
    MPI_Comm side, bridge, merged;
    begin();
    from_a_group();
    copies();
    MPI_Comm_split(WORLD, rank % 2, -rank, &side);
    pass_round(side, merged_members + rank % 2 * 3, 3 - rank % 2, 3);
    MPI_Intercomm_create(side, 0, WORLD, rank % 2 ? 4 : 3, 99, &bridge);
    across(bridge);
    MPI_Intercomm_merge(bridge, rank % 2, &merged);
    pass_round(merged, merged_members, 5, 5);
    MPI_Comm_free(&merged);
    MPI_Comm_free(&bridge);
    MPI_Finalize();
}
