/* Polls for a message that is sent only afterwards, on 1 rank. */
#include "truth.h"

int main(void) {
    int flag, in;
    MPI_Request request;
    begin();
    MPI_Irecv(&in, 1, MPI_INT, 0, 1, WORLD, &request);
    for (int i = 0; i < 5000; i++) MPI_Iprobe(0, 2, WORLD, &flag, MPI_STATUS_IGNORE), CHECK(!flag);
    for (int i = 0; i < 5000; i++) MPI_Testall(1, &request, &flag, MPI_STATUSES_IGNORE), CHECK(!flag);
    for (int i = 0, index; i < 5000; i++) {
        MPI_Testany(1, &request, &index, &flag, MPI_STATUS_IGNORE), CHECK(!flag);
        MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE), CHECK(!flag);
    }
    MPI_Send(&size, 1, MPI_INT, 0, 1, WORLD);
    sent(0, 1, 4);
    while (!flag) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
    CHECK(in == 1);
    MPI_Finalize();
}
