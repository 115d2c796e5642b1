/* What the real runtimes answer on a machine without a GPU. */
#include <stdio.h>

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#define API(name) hip##name
#else
#include <cuda_runtime_api.h>
#define API(name) cuda##name
#endif
#ifdef WITH_NCCL
#include <nccl.h>
#endif
#define SHOW(call) printf("%s: %d\n", #call, call)

int main(void) {
    int count = -1;
    void *buffer = NULL;
    SHOW(API(GetDeviceCount)(&count));
    SHOW(API(Malloc)(&buffer, 100));
    SHOW(API(Memcpy)(buffer, &count, 4, API(MemcpyHostToDevice)));
    SHOW(API(LaunchKernel)(main, (dim3){1, 1, 1}, (dim3){1, 1, 1}, NULL, 0, NULL));
    SHOW(API(DeviceSynchronize)());
    SHOW(API(GetLastError)());
#ifdef WITH_NCCL
    ncclComm_t all;
    SHOW(ncclCommInitRank(&all, 1, (ncclUniqueId){0}, 0));
    SHOW(ncclAllReduce(buffer, buffer, 1, ncclInt, ncclSum, NULL, NULL));
#if NCCL_VERSION_CODE >= 22900
    SHOW(ncclCommInitRankScalable(&all, 1, 0, 1, &(ncclUniqueId){0}, NULL));
    SHOW(ncclCommGrow(NULL, 0, NULL, 0, &all, NULL));
    SHOW(ncclCommFinalize(NULL));
#endif
#endif
}
