/* The functions that end in _c, on 2 ranks. */
#include "truth.h"

int main(void) {
    const MPI_Count many = (1LL << 32) + 5, counts[2] = {1, 3};
    const MPI_Aint starts[2] = {0, 1};
    int out[3], in[4];
    MPI_Request request;
    begin();
    out[0] = out[1] = out[2] = rank;
    MPI_Irecv_c(in, 4, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &request);
    MPI_Send_c(out, 3, MPI_INT, right, 1, WORLD);
    sent(right, 1, 12);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(in[2] == left);

    MPI_Allgatherv_c(out, counts[rank], MPI_INT, in, counts, starts, MPI_INT, WORLD);
    says("Allgatherv_c", "sent_bytes=%d, received_bytes=16", rank ? 12 : 4);
    CHECK(in[0] == 0 && in[3] == 1);

    /* A broadcast to nobody else reads none of its buffer. */
    MPI_Bcast_c(out, many, MPI_BYTE, 0, MPI_COMM_SELF);
    says("Bcast_c", "sent_bytes=%lld", (long long)many);
    MPI_Finalize();
}
