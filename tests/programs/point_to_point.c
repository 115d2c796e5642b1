/* Rank 0 sends TAG ints under each tag. Rank 1 takes each in another way, with wildcards, a larger
 * buffer and ignored statuses where it can. World ranks are swapped in the communicator. */
#include "check.h"
#include <mpi.h>

enum { SENDER = 1, RECEIVER = 0, ROOM = 64 };
static MPI_Comm swapped;
static int in[2][ROOM], out[ROOM];

static void send_all(void) {
    static char space[4096];
    MPI_Request requests[3];
    MPI_Buffer_attach(space, sizeof space);
    MPI_Send(out, 1, MPI_INT, RECEIVER, 1, swapped);
    MPI_Ssend(out, 2, MPI_INT, RECEIVER, 2, swapped);
    MPI_Bsend(out, 3, MPI_INT, RECEIVER, 3, swapped);
    MPI_Isend(out, 4, MPI_INT, RECEIVER, 4, swapped, &requests[0]);
    MPI_Issend(out, 5, MPI_INT, RECEIVER, 5, swapped, &requests[1]);
    MPI_Ibsend(out, 6, MPI_INT, RECEIVER, 6, swapped, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    for (int tag = 7; tag <= 12; tag++) MPI_Send(out, tag, MPI_INT, RECEIVER, tag, swapped);
    MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 1, swapped);
}

static void post(int count, MPI_Request *requests) {
    for (int i = 0; i < count; i++)
        MPI_Irecv(in[i], ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, swapped, &requests[i]);
}

static void receive_all(void) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Status status;
    int flag, index, indices[2];
    MPI_Recv(in, ROOM, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, swapped, MPI_STATUS_IGNORE);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, swapped, MPI_STATUS_IGNORE);
    MPI_Recv(in, ROOM, MPI_INT, SENDER, 2, swapped, &status);
    CHECK(status.MPI_SOURCE == SENDER && status.MPI_TAG == 2);
    post(1, requests), MPI_Wait(requests, MPI_STATUS_IGNORE);
    post(2, requests), MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    post(1, requests + 1), MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    post(1, requests + 1), MPI_Waitsome(2, requests, &flag, indices, MPI_STATUSES_IGNORE);
    CHECK(index == 1 && flag == 1 && indices[0] == 1);
    post(1, requests);
    do MPI_Test(requests, &flag, MPI_STATUS_IGNORE); while (!flag);
    post(2, requests);
    do MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE); while (!flag);
    post(1, requests + 1);
    do MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE); while (!flag);
    post(1, requests + 1);
    do MPI_Testsome(2, requests, &flag, indices, MPI_STATUSES_IGNORE); while (!flag);
    CHECK(in[0][11] == 11);
    MPI_Recv(in, ROOM, MPI_INT, MPI_PROC_NULL, 1, swapped, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &swapped);
    for (int i = 0; i < ROOM; i++) out[i] = i;
    rank == 0 ? send_all() : receive_all();
    MPI_Sendrecv(out, 13 + rank, MPI_INT, rank, 13 + rank, in, ROOM, MPI_INT, rank, MPI_ANY_TAG,
                 swapped, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
