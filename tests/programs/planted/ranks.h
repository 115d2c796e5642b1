/* The `main` of the MPI programs, which define `step`. */
#include "planted.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static int rank, size, word;
static void step(void);

int main(int argc, char **argv) {
    read_arguments(argc, argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    for (int i = 0; i < STEPS; i++) step();
    MPI_Finalize(); /* finalize */
}
