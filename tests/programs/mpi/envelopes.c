/* Wildcards, ignored statuses, MPI_PROC_NULL, derived types and errors, on 3 ranks. */
#include <string.h>

#include "truth.h"

/* Rank 0 completes its receives in the opposite order to that in which they were matched. */
static void wildcards(void) {
    int out[8] = {rank}, in[6][8], sum = 0, index, count, indices[6];
    MPI_Request requests[6];
    if (rank > 0) {
        for (int i = 0; i < 3; i++) {
            MPI_Send(out, rank + i, MPI_INT, 0, 10 + i / 2, WORLD);
            sent(0, 10 + i / 2, 4 * (rank + i));
        }
        return;
    }
    for (int i = 0; i < 6; i++)
        MPI_Irecv(in[i], 8, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
    MPI_Wait(&requests[5], MPI_STATUS_IGNORE);
    MPI_Waitany(2, &requests[4], &index, MPI_STATUS_IGNORE);
    MPI_Waitsome(3, &requests[3], &count, indices, MPI_STATUSES_IGNORE);
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 6; i++) sum += in[i][0];
    CHECK(sum == 9);
}

/* A shift along a line, whose ends have no neighbour. */
static void null_processes(void) {
    int above = rank + 1 < size ? rank + 1 : MPI_PROC_NULL, below = rank ? rank - 1 : MPI_PROC_NULL;
    int in = -1;
    MPI_Request requests[2];
    MPI_Sendrecv(&rank, 1, MPI_INT, above, 20, &in, 1, MPI_INT, below, 20, WORLD, MPI_STATUS_IGNORE);
    CHECK(in == rank - 1);
    if (above != MPI_PROC_NULL) sent(above, 20, 4);
    MPI_Irecv(&in, 1, MPI_INT, MPI_PROC_NULL, 21, WORLD, &requests[0]);
    MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 21, WORLD, &requests[1]);
    says("Isend", "peer=none");
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

/* The type's size counts and not its extent, also when it is freed before the send completes. */
static void derived_types(void) {
    double matrix[4][4], column[8];
    MPI_Datatype strided;
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < 16; i++) matrix[i / 4][i % 4] = 100 * rank + i;
    MPI_Type_vector(4, 1, 4, MPI_DOUBLE, &strided);
    MPI_Type_commit(&strided);
    MPI_Issend(&matrix[0][1], 1, strided, right, 30, WORLD, &request);
    sent(right, 30, 32);
    MPI_Type_free(&strided);
    MPI_Recv(column, 8, MPI_DOUBLE, left, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    says("Recv", "peer=%d, tag=30, bytes=32", left);
    /* A send leaves most of its status as it was. */
    memset(&status, 0xff, sizeof status);
    MPI_Wait(&request, &status);
    CHECK(column[3] == 100 * left + 13);
}

/* A send that fails is no message, and must not take the next one's number. */
static void errors(void) {
    int value = rank;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(MPI_Ssend(&rank, 1, NO_TYPE, right, 40, WORLD) != MPI_SUCCESS);
    says("Ssend", "outcome=failed");
    MPI_Sendrecv_replace(&value, 1, MPI_INT, right, 40, MPI_ANY_SOURCE, 40, WORLD, MPI_STATUS_IGNORE);
    says("Sendrecv_replace", "peer=%d, recv_peer=%d, recv_bytes=4", right, left);
    sent(right, 40, 4);
    CHECK(value == left);
}

int main(void) {
    begin();
    wildcards();
    MPI_Barrier(WORLD);
    null_processes();
    derived_types();
    errors();
    MPI_Finalize();
}
