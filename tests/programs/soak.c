/* soak ROUNDS SECONDS: in each round, a rank starts 50 short threads and makes a million calls. */
#include "check.h"
#include <mpi.h>

static void *short_life(void *unused) {
    for (int i = 0; i < 100; i++) tick();
    return unused;
}

int main(int argc, char **argv) {
    int rank, rounds = atoi(argv[1]);
    char in[256], out[256] = {0};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double start = MPI_Wtime(), period = atof(argv[2]) / rounds;
    for (int round = 1; round <= rounds; round++) {
        for (int i = 0; i < 50; i++) {
            pthread_t thread;
            CHECK(!pthread_create(&thread, NULL, short_life, NULL) && !pthread_join(thread, NULL));
        }
        for (int i = 0; i < 10000; i++) {
            MPI_Request request;
            void *volatile block = malloc(1 + random() % 4096);
            MPI_Irecv(in, sizeof in, MPI_BYTE, 1 - rank, i % 16, MPI_COMM_WORLD, &request);
            MPI_Send(out, random() % 256, MPI_BYTE, 1 - rank, i % 16, MPI_COMM_WORLD);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            free(block);
        }
        for (int i = 0; i < 965000; i++) tick();
        double spare = start + round * period - MPI_Wtime();
        if (spare > 0) usleep(spare * 1e6);
    }
    MPI_Finalize();
}
