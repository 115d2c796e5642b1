/* Short steps of work between barriers, where any rank's stall holds up all the others.
 *
 *   steps            prints how much work takes 70 microseconds here
 *   steps WORK N     runs N steps of that much, and prints nanoseconds per step
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static void __attribute__((noinline)) work(long amount) {
    unsigned long state = 1;
    for (long i = 0; i < amount; i++) {
        state = state * 6364136223846793005u + 1;
        __asm__ volatile("" : "+r"(state));
    }
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    if (argc < 3) {
        work(300000000);
        printf("%.0f\n", 300000000 * 70e-6 / (MPI_Wtime() - start));
    } else {
        long amount = atol(argv[1]), steps = atol(argv[2]);
        for (long step = 0; step < steps; step++) {
            work(amount);
            MPI_Barrier(MPI_COMM_WORLD);
        }
        if (rank == 0) printf("steps %.1f ns/step\n", (MPI_Wtime() - start) * 1e9 / steps);
    }
    MPI_Finalize();
}
