/* Persistent requests, matched probes, cancellation and freed requests, on 2 ranks. */
#include "truth.h"

static void persistent(void) {
    int out[3], in[8];
    MPI_Request requests[2];
    MPI_Recv_init(in, 8, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
    MPI_Send_init(out, 3, MPI_INT, right, 1, WORLD, &requests[1]);
    for (int step = 0; step < 100; step++) {
        out[2] = step + rank;
        if (step % 2) MPI_Startall(2, requests);
        else MPI_Start(&requests[0]), MPI_Start(&requests[1]);
        sent(right, 1, 12);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(in[2] == step + left);
    }
    /* They are inactive now. */
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* The probes, and not the receives, decide which message is which. */
static void matched_probes(void) {
    int out[3] = {7, 8, 9}, in[3][3], found = 0;
    MPI_Request requests[4];
    MPI_Message first, second, none;
    for (int i = 0; i < 3; i++) {
        MPI_Isend(out, i + 1, MPI_INT, right, 2, WORLD, &requests[i]);
        sent(right, 2, 4 * (i + 1));
    }
    MPI_Mprobe(MPI_ANY_SOURCE, 2, WORLD, &first, MPI_STATUS_IGNORE);
    while (!found) MPI_Improbe(left, MPI_ANY_TAG, WORLD, &found, &second, MPI_STATUS_IGNORE);
    MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, MPI_STATUS_IGNORE);
    says("Probe", "peer=%d, tag=2, bytes=12", left);
    MPI_Recv(in[2], 3, MPI_INT, left, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Imrecv(in[1], 3, MPI_INT, &second, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    MPI_Mrecv(in[0], 3, MPI_INT, &first, MPI_STATUS_IGNORE);
    says("Mrecv", "peer=%d, tag=2, bytes=4", left);
    CHECK(in[0][0] == 7 && in[1][1] == 8 && in[2][2] == 9);
    MPI_Mprobe(MPI_PROC_NULL, 2, WORLD, &none, MPI_STATUS_IGNORE);
    MPI_Mrecv(in[0], 3, MPI_INT, &none, MPI_STATUS_IGNORE);
    says("Mrecv", "peer=none");
}

static void cancellation(void) {
    int in = -1, cancelled, done = 0;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&in, 1, MPI_INT, left, 3, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
    MPI_Irecv(&in, 1, MPI_INT, left, 3, WORLD, &request);
    MPI_Barrier(WORLD);

    /* This one comes too late. */
    MPI_Send(&rank, 1, MPI_INT, right, 3, WORLD);
    sent(right, 3, 4);
    while (!done) MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(!cancelled && in == left);
}

/* The first receive is never seen to end, so its message has no arrow. The second's has. */
static void freed_requests(void) {
    static int out[2] = {5, 6}, in[2][2];
    MPI_Request request;
    MPI_Irecv(in[0], 2, MPI_INT, left, 4, WORLD, &request);
    MPI_Request_free(&request);
    for (int i = 1; i <= 2; i++) {
        MPI_Isend(out, i, MPI_INT, right, 4, WORLD, &request);
        MPI_Request_free(&request);
    }
    moved(rank, right, 4);
    sent(right, 4, 8);
    MPI_Recv(in[1], 2, MPI_INT, left, 4, WORLD, MPI_STATUS_IGNORE);
    CHECK(in[1][1] == 6);
    MPI_Barrier(WORLD);
}

int main(void) {
    begin();
    persistent();
    matched_probes();
    MPI_Barrier(WORLD);
    cancellation();
    freed_requests();
    MPI_Finalize();
}
