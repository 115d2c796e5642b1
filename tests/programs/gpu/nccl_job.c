/* nccl_job WAY [HOW]: three ranks' collectives on the stand-in. HOW says how their communicator is
   made, or what rank 1 does differently. */
#include "../check.h"
#include "device.h"
#include <mpi.h>
#include <nccl.h>

#define WAY(name) if (!strcmp(argv[1], name))
#define HOW(name) (!strcmp(how, name))
#define OK(call) ({ ncclResult_t result = call; CHECK(result == ncclSuccess || result == ncclInProgress); })
#define SUM(to, count, all, stream) OK(ncclAllReduce(buffer, to, count, ncclFloat, ncclSum, all, STREAM(stream)))

static int rank, size;
static void *buffer;
static const char *how = "";
static ncclUniqueId id = {{1, [127] = 2}}, ids[2] = {{{3}}, {{4}}};

static void settle(ncclComm_t all) {
    for (ncclResult_t state = ncclInProgress; state == ncclInProgress; usleep(500)) ncclCommGetAsyncError(all, &state);
}

static ncclComm_t communicator(void) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclComm_t all, made;
    config.blocking = !HOW("nonblocking");
    if (HOW("scalable")) OK(ncclCommInitRankScalable(&all, size, rank, 2, ids, NULL));
    else if (HOW("nonblocking")) OK(ncclCommInitRankConfig(&all, size, id, rank, &config));
    else OK(ncclCommInitRank(&all, size, id, rank));
    if (HOW("shrunk") || HOW("split_after_shrinking")) {
        if (rank < 2) OK(ncclCommShrink(all, (int[]){2}, 1, &made, NULL, 0));
        if (HOW("shrunk")) return rank < 2 ? made : NULL;
    }
    if (HOW("grouped")) ncclGroupStart();
    OK(ncclCommSplit(all, HOW("grown") && rank == 1 ? NCCL_SPLIT_NOCOLOR : 0, rank, &made, NULL));
    if (HOW("grouped")) ncclGroupEnd();
    settle(all);
    if (HOW("grown")) OK(ncclCommGrow(made, size, rank < 2 ? ids : NULL, rank == 1 ? 2 : -1, &made, NULL));
    return made;
}

static cudaGraphExec_t capture(ncclComm_t all, void *to) {
    cudaGraph_t captured;
    cudaGraphExec_t ready;
    cudaStreamBeginCapture(STREAM(3), cudaStreamCaptureModeGlobal);
    SUM(to, 256, all, 3); /* captured */
    cudaStreamEndCapture(STREAM(3), &captured);
    cudaGraphInstantiateWithFlags(&ready, captured, 0);
    return cudaGraphDestroy(captured), ready;
}

static void work(ncclComm_t all) {
    for (int step = 0; step < 5; step++) SUM(buffer, 1000, all, 1), settle(all);
    OK(ncclReduce(buffer, buffer, 10, ncclFloat16, ncclSum, 0, all, STREAM(1))), settle(all);
    ncclGroupStart();
    for (int peer = 0; peer < 2; peer++) ncclSend(buffer, 3, ncclDouble, peer, all, STREAM(2));
    ncclGroupEnd(), settle(all);
}

static void announce(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) puts("begun"), fflush(stdout);
}

/* All that ends, or never starts, with no kernel of the call's to show it. */
static void leave_no_kernels(ncclComm_t all) {
    OK(ncclAllGather(buffer, buffer, 10, ncclInt, all, STREAM(4))), settle(all);
    if (rank == 0) SUM(buffer, 0, all, 5);
    if (rank == 1) CHECK(ncclAllReduce(buffer, buffer, 1, 99, ncclSum, all, STREAM(6)) == ncclInvalidArgument);
    if (HOW("nonblocking")) return;
    capture(all, buffer);
    cudaGraphLaunch(capture(all, buffer), STREAM(7));
}

static void differ(ncclComm_t all) {
    int is_odd = rank == 1, has_other_count = is_odd && !HOW("type") && !HOW("reduction");
    ncclDataType_t type = is_odd && HOW("type") ? ncclInt : ncclFloat;
    ncclRedOp_t operation = is_odd && HOW("reduction") ? ncclMax : ncclSum;
    /* Another name for the same operation, and a pause, make no difference. */
    if (is_odd) MPI_Pcontrol(0);
    if (rank == 0) OK(ncclAllReduceConfig(buffer, buffer, 9, ncclFloat, ncclSum, all, STREAM(1), buffer));
    else SUM(buffer, 9, all, 1);
    MPI_Pcontrol(1), settle(all);
    if (is_odd && HOW("operation")) OK(ncclReduce(buffer, buffer, 256, type, operation, 2, all, STREAM(1)));
    else OK(ncclAllReduce(buffer, buffer, has_other_count ? 128 : 256, type, operation, all, STREAM(1))); /* differs */
    settle(all), SUM(buffer, 7, all, 1), settle(all);
}

/* On both devices' default streams. The first device's kernel ends, and it is waited for. */
static void use_both_devices(void) {
    ncclComm_t all[2];
    OK(ncclCommInitAll(all, 2, NULL));
    ncclGroupStart();
    SUM(buffer, 256, all[0], 0);
    if (!HOW("one")) SUM(NULL, 256, all[1], 0); /* second */
    ncclGroupEnd();
    if (HOW("one")) SUM(NULL, 256, all[0], 0), announce(), pause();
    cudaSetDevice(0), cudaStreamSynchronize(NULL), cudaDeviceSynchronize();
    announce(), pause();
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc > 2) how = argv[2];
    cudaMalloc(&buffer, 1 << 20);
    WAY("devices") use_both_devices();
    ncclComm_t all = communicator();
    WAY("work") work(all);
    WAY("differ") if (all) differ(all);
    WAY("idle") work(all), leave_no_kernels(all), announce(), pause();
    WAY("ranges") ncclCommSuspend(all, 0), OK(ncclPutSignal(buffer, 5, ncclInt, 1, NULL, 0, 0, 0, 0, all, STREAM(1)));
    WAY("replay") {
        cudaGraphExec_t ready = capture(all, buffer);
        for (int step = 0; step < 5; step++) cudaGraphLaunch(ready, STREAM(1));
    }
    WAY("long_kernel") {
        if (rank == 1) cudaLaunchKernel(&(struct kernel){"long", FOREVER}, (dim3){1}, (dim3){1}, NULL, 0, STREAM(1));
        SUM(NULL, 256, all, 1), announce();
    }
    WAY("hang") {
        for (int step = 0; step < 3; step++) SUM(step < 2 ? buffer : NULL, 256, all, 1); /* hang */
        announce();
    }
    WAY("skip") {
        work(all), announce(), cudaDeviceSynchronize();
        cudaGraphExec_t ready = HOW("graph") ? capture(all, NULL) : NULL;
        if (rank == 1) pause();
        if (ready) cudaGraphLaunch(ready, STREAM(1));
        else SUM(NULL, 256, all, 1), settle(all); /* stuck */
    }
    cudaStreamSynchronize(STREAM(1));
    cudaDeviceSynchronize();
    MPI_Finalize();
}
