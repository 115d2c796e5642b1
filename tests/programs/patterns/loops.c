/* Main loops of several shapes: loops SHAPE STEPS. */
#include <mpi.h>
#include <rexec.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define IS(name) (!strcmp(argv[1], name))
#define ROUTINE __attribute__((noipa)) static void

static int rank, size;
static volatile double value;

static inline __attribute__((always_inline)) void work(double milliseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (int i = 0; i < 10000; i++) value = i;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1e3 + (now.tv_nsec - start.tv_nsec) / 1e6 < milliseconds);
}

ROUTINE exchange(int neighbours) {
    for (int i = 0, out = 0, in; i < neighbours; i++)
        MPI_Sendrecv(&out, 1, MPI_INT, (rank + 1) % size, 0, &in, 1, MPI_INT, MPI_ANY_SOURCE, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    value = 0;
}

ROUTINE dot(void) {
    double sum = 0;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    value = sum;
}

ROUTINE collect(void) {
    double part = 0, sum;
    MPI_Reduce(&part, &sum, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    value = sum;
}

ROUTINE stencil(double milliseconds) { work(milliseconds); }
ROUTINE deposit(double milliseconds) { work(milliseconds); }

ROUTINE solve(int rounds) {
    for (int round = 0; round < rounds; round++) {
        exchange(1);
        stencil(0.2);
        dot();
    }
    value = 0;
}

ROUTINE threaded(void) {
#pragma omp parallel num_threads(2)
    work(1);
    value = 0;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int i = 0; i < 30; i++) MPI_Bcast(&size, 1, MPI_INT, 0, MPI_COMM_WORLD);
    deposit(50);
    for (int step = 0, steps = atoi(argv[2]); step < steps; step++) {
        if (IS("solver")) {
            exchange(2);
            solve(6 + step * 7 % 11);
            if (step % 10 == 0) collect();
        } else if (IS("halo")) {
            exchange(4);
            stencil(3);
        } else if (IS("openmp")) {
            threaded();
            threaded();
        } else if (IS("serial")) {
            stencil(16);
            deposit(12);
        } else if (IS("region")) {
            rexec_region_begin("time step");
            solve(3);
            rexec_region_end("time step");
        } else if (IS("dense")) {
            dot();
            exchange(1);
        }
    }
    MPI_Finalize();
}
