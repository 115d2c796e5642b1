/* Very many short calls through one wrapper, three quarters of them from one caller. */
#include <mpi.h>

#define APART __attribute__((noipa))

static double data[256], sums[256];

APART static void reduce(void) {
    MPI_Allreduce(data, sums, 256, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

APART static void often(void) {
    for (int i = 0; i < 3; i++) reduce();
}

APART static void seldom(void) {
    reduce();
}

int main(void) {
    MPI_Init(0, 0);
    for (int step = 0; step < 1000000; step++) {
        often();
        seldom();
    }
    MPI_Finalize();
}
