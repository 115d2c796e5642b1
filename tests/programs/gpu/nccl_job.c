/* nccl_job [WAY]: collectives on the stand-in. With `skip`, rank 1 then leaves one out; with `idle`,
   all go idle without having waited for theirs. */
#include "../check.h"
#include "device.h"
#include <mpi.h>
#include <nccl.h>

int main(int argc, char **argv) {
    int rank, size;
    void *buffer;
    ncclComm_t all, again;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(!ncclCommInitRank(&all, size, (ncclUniqueId){{1, [127] = 2}}, rank));
    CHECK(!ncclCommSplit(all, 0, rank, &again, NULL));
    cudaMalloc(&buffer, 1 << 20);
    for (int step = 0; step < 5; step++)
        CHECK(!ncclAllReduce(buffer, buffer, 1000, ncclFloat, ncclSum, again, STREAM(1)));
    CHECK(!ncclReduce(buffer, buffer, 10, ncclFloat16, ncclSum, 0, all, STREAM(1)));
    ncclGroupStart();
    for (int peer = 0; peer < 2; peer++) ncclSend(buffer, 3, ncclDouble, peer, all, STREAM(2));
    ncclGroupEnd();
    if (argc > 1 && rank == 0) puts("begun"), fflush(stdout);
    if (argc > 1 && !strcmp(argv[1], "idle")) pause();
    cudaDeviceSynchronize();
    if (argc > 1 && rank == 1) pause();
    if (argc > 1) ncclAllReduce(buffer, buffer, 256, ncclInt, ncclMax, again, STREAM(1)); /* stuck */
    cudaStreamSynchronize(STREAM(1)); /* wait */
    MPI_Finalize();
}
