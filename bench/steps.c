/* Steps of 70 microseconds between barriers, where any rank's stall holds up all the others.
 *
 *   steps N    runs N steps, and prints nanoseconds per step
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "clock.h"

/* A fixed amount of arithmetic would take several percent more or less from one second to the next.
 * So the work is to watch the clock, and the time for which it is interrupted does not count. */
static void __attribute__((noinline)) work(long ns) {
    for (long last = now_ns(), now; ns > 0; last = now) {
        now = now_ns();
        if (now - last < INTERRUPTION_NS) ns -= now - last;
    }
}

int main(int argc, char **argv) {
    int rank;
    long steps = argc > 1 ? atol(argv[1]) : 14000;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    long start = now_ns();
    for (long step = 0; step < steps; step++) {
        work(70000);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    if (rank == 0) printf("steps %.1f ns/step\n", (double)(now_ns() - start) / steps);
    MPI_Finalize();
}
