/* The same calls as bindings.F90 and bindings.py, on 3 ranks. */
#include "truth.h"

int main(void) {
    const int counts[3] = {1, 2, 3}, starts[3] = {0, 1, 3};
    int out[30], in[30], total;
    MPI_Comm reversed;
    MPI_Datatype pair;
    MPI_Request requests[2];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + 2) % 3, right = (rank + 1) % 3;
    for (int i = 0; i < 30; i++) out[i] = rank;

    for (int step = 0; step < 3; step++)
        MPI_Sendrecv(out, 10 * (rank + 1), MPI_INT, right, step, in, 30, MPI_INT, left, step, WORLD,
                     MPI_STATUS_IGNORE);
    CHECK(in[9] == left);
    MPI_Irecv(in, 30, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
    MPI_Send(out, 5, MPI_INT, left, 7, WORLD);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    CHECK(in[4] == right);

    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Irecv(in, 30, MPI_INT, MPI_ANY_SOURCE, 8, reversed, &requests[0]);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Isend(out, 1, pair, 2 - left, 8, reversed, &requests[1]);
    MPI_Type_free(&pair);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Comm_free(&reversed);

    total = rank;
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Gatherv(out, rank + 1, MPI_INT, in, counts, starts, MPI_INT, 0, WORLD);
    MPI_Barrier(WORLD);
    if (rank == 0) printf("%d %d\n", total, in[5]);
    MPI_Finalize();
}
