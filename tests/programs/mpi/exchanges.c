/* For half a second or so, each rank sends to each other one, or only meets them at barriers. */
#include <unistd.h>

#include "truth.h"

int main(int count, char **arguments) {
    int in;
    begin();
    for (int step = 0; step < 200; step++) {
        for (int shift = 1; shift < size && count == 1; shift++) {
            int to = (rank + shift) % size, from = (rank + size - shift) % size;
            MPI_Sendrecv(&rank, 1, MPI_INT, to, step, &in, 1, MPI_INT, from, step, WORLD,
                         MPI_STATUS_IGNORE);
            sent(to, step, 4);
            CHECK(in == from);
        }
        MPI_Barrier(WORLD);
        usleep(2000);
    }
    MPI_Finalize();
}
