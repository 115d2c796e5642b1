/* Its run() allocates 100 MB or, with -DWITH_MPI, makes 7 barriers. */
#include <stdlib.h>
#ifdef WITH_MPI
#include <mpi.h>
void run(void) {
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 7; i++) MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
#else
void run(void) {
    for (int i = 0; i < 200; i++) {
        void *volatile block = malloc(1000000);
        if (i % 2) free(block);
    }
}
#endif
