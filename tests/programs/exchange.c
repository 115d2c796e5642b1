/* exchange THREADS ROUNDS: each thread swaps messages with its twin on the other rank. A message's
 * size is random, so an arrow that joins the wrong pair shows, and the timeline takes a byte or
 * more for each round however fast and steady the machine is. */
#include "check.h"
#include <mpi.h>

static int peer, rounds;

static void *exchange(void *tag) {
    char in[256], out[256] = {0};
    unsigned seed = 1;
    for (int round = 0; round < rounds; round++) {
        MPI_Request request;
        MPI_Irecv(in, sizeof in, MPI_BYTE, peer, (long)tag, MPI_COMM_WORLD, &request);
        MPI_Send(out, rand_r(&seed) % 256, MPI_BYTE, peer, (long)tag, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return NULL;
}

int main(int argc, char **argv) {
    int rank, size, level, count = atoi(argv[1]);
    rounds = atoi(argv[2]);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    peer = size - 1 - rank;
    pthread_t threads[count];
    for (long i = 0; i < count; i++) pthread_create(&threads[i], NULL, exchange, (void *)i);
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}
