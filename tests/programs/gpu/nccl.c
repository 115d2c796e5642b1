/* A stand-in for NCCL. A collective's kernel never ends if its operation is ncclMax. */
#include "device.h"
#include <nccl.h>

static const struct kernel brief = {"ncclDevKernel_Generic", MS}, stuck = {"ncclDevKernel_Generic", FOREVER};
static int is_grouped;
static cudaStream_t grouped_stream;

static ncclResult_t enqueue(const struct kernel *kernel, cudaStream_t stream) {
    if (is_grouped) return grouped_stream = stream, ncclSuccess;
    return cudaLaunchKernel(kernel, (dim3){1}, (dim3){1}, NULL, 0, stream) ? ncclUnhandledCudaError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank) {
    *made = malloc(1);
    return id.internal[0] == 1 && id.internal[sizeof id - 1] == 2 && rank < size ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclCommSplit(ncclComm_t all, int colour, int key, ncclComm_t *made, ncclConfig_t *config) {
    return *made = malloc(1), ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t all, cudaStream_t stream) {
    return enqueue(operation == ncclMax ? &stuck : &brief, stream);
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t all, cudaStream_t stream) {
    return enqueue(&brief, stream);
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t all,
                      cudaStream_t stream) {
    return enqueue(&brief, stream);
}

ncclResult_t ncclGroupStart(void) { return is_grouped = 1, ncclSuccess; }
ncclResult_t ncclGroupEnd(void) { return is_grouped = 0, enqueue(&brief, grouped_stream); }
