/* yielding MICROSECONDS: each step has minor(), three times as much of major(), and a reduction. */
#include "../check.h"
#include <mpi.h>

#define WORK(rounds) for (double x = 1; (rounds)-- > 0;) { x = x * 1.0000001 + 1e-9; __asm__ volatile("" : "+x"(x)); }

OWN_FRAME void minor(long rounds) { WORK(rounds); }
OWN_FRAME void major(long rounds) { WORK(rounds); }
OWN_FRAME void calibrate(long rounds) { WORK(rounds); }

int main(int argc, char **argv) {
    double start = cpu_seconds(), step = atof(argv[1]) * 1e-6;
    calibrate(5000000);
    long rounds = step / 4 / ((cpu_seconds() - start) / 5000000);
    int word = 0;
    MPI_Init(&argc, &argv);
    for (long left = 0.5 / step; left > 0; left--) {
        minor(rounds), major(3 * rounds);
        MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
