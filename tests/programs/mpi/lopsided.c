/* lopsided [crash]: a ring in which rank 1 is slow, and rank r sends r + 1 KiB a step and holds
   16 (r + 1) MiB. Some names in it are markup. */
#include "../check.h"
#include <mpi.h>

enum { STEPS = 10 };

void marked_up(void) __asm__("\"</script><b>\"");

OWN_FRAME void shared_work(void) {
    BURN(0.008);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    size_t held = (size_t)(rank + 1) << 24;
    char *data = memset(malloc(held), 1, held);
    for (int step = 0; step < STEPS; step++) {
        shared_work();
        if (rank == 1) marked_up();
        if (rank == 1 && step == STEPS / 2 && argc > 1 && !strcmp(argv[1], "crash")) raise(SIGSEGV);
        MPI_Sendrecv(data, (rank + 1) << 10, MPI_CHAR, (rank + 1) % size, 0, data + held / 2,
                     size << 10, MPI_CHAR, (rank + size - 1) % size, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    free(data);
    MPI_Finalize();
}

#line 1 "<img src=x onerror=alert(1)>.c"
OWN_FRAME void marked_up(void) {
    BURN(0.02);
    usleep(100000);
}
