/* What happens during a pause is left out, and what follows is still matched. For 2 ranks. */
#include "truth.h"

static void swap(MPI_Comm comm, int count) {
    int out[4] = {rank}, in[4];
    MPI_Sendrecv(out, count, MPI_INT, rank, 1, in, 4, MPI_INT, MPI_ANY_SOURCE, 1, comm,
                 MPI_STATUS_IGNORE);
    CHECK(in[0] == left);
}

int main(void) {
    int out[3] = {0, 0, 42}, in[3];
    MPI_Comm reversed;
    MPI_Request request, unseen;
    begin();
    MPI_Pcontrol(0);
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    swap(reversed, 1);
    MPI_Irecv(in, 3, MPI_INT, left, 2, WORLD, &request);
    MPI_Isend(out, 1, MPI_INT, right, 3, WORLD, &unseen);
    MPI_Recv(out + 1, 1, MPI_INT, left, 3, WORLD, MPI_STATUS_IGNORE);
    /* Only one rank sees this message. */
    if (rank == 0) MPI_Pcontrol(1), moved(0, 1, 8);
    if (rank == 0) MPI_Send(out, 2, MPI_INT, 1, 3, WORLD);
    else MPI_Recv(out, 2, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE), MPI_Pcontrol(1);

    swap(reversed, 2);
    says("Sendrecv", "peer=%d, bytes=8", right), sent(right, 1, 8);
    MPI_Send(out, 3, MPI_INT, right, 2, WORLD), sent(right, 2, 12);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Wait(&unseen, MPI_STATUS_IGNORE);
    CHECK(in[2] == 42);
    if (rank == 0) MPI_Send(out, 1, MPI_INT, 1, 3, WORLD), sent(1, 3, 4);
    else MPI_Recv(out, 1, MPI_INT, 0, 3, WORLD, MPI_STATUS_IGNORE), says("Recv", "bytes=4");
    MPI_Barrier(WORLD);
    says("Barrier", "ordinal=2");
    MPI_Finalize();
}
