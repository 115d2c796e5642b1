/* A stand-in for CUDA's runtime. Like the real one, it links no driver and looks everything up. */
#include "cuda_tools.h"
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#define DRIVER(function) ({                                                                        \
    static __typeof__(function) *found;                                                            \
    if (!found) look_up(#function, (void **)&found, CUDA_VERSION, 0, NULL);                        \
    found;                                                                                         \
})
#define CALL(id, parameters, work)                                                                 \
    if (!tell) start();                                                                            \
    ANNOUNCED(tell, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##id, parameters, work)

static int (*look_up)(const char *, void **, int, cuuint64_t, void *);
static announce *tell;

static void start(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    look_up = dlsym(driver, CUDA_VERSION >= 12000 ? "cuGetProcAddress_v2" : "cuGetProcAddress");
    look_up("cuGetProcAddress", (void **)&look_up, CUDA_VERSION, 0, NULL);
    DRIVER(cuInit)(0);
    tell = dlsym(driver, "stand_in_announce");
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared, cudaStream_t stream) {
    CALL(cudaLaunchKernel_v7000, &kernel,
         DRIVER(cuLaunchKernel)((void *)kernel, 1, 2, 3, 4, 5, 6, 7, stream, arguments, arguments + 1));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
    CALL(cudaGraphLaunch_v10000, &graph, DRIVER(cuGraphLaunch)(graph, stream));
}

cudaError_t cudaMemcpy(void *to, const void *from, size_t bytes, enum cudaMemcpyKind kind) {
    CALL(cudaMemcpy_v3020, &to,
         kind == cudaMemcpyHostToDevice ? DRIVER(cuMemcpyHtoD)((long)to, from, bytes)
                                        : DRIVER(cuMemcpyDtoH)(to, (long)from, bytes));
}

cudaError_t cudaMemcpyPeer(void *to, int device, const void *from, int other, size_t bytes) {
    CALL(cudaMemcpyPeer_v4000, &to, DRIVER(cuMemcpyPeer)((long)to, NULL, (long)from, NULL, bytes));
}

cudaError_t cudaMemset(void *to, int value, size_t bytes) {
    CALL(cudaMemset_v3020, &to, DRIVER(cuMemsetD8)((long)to, value, bytes));
}

cudaError_t cudaMalloc(void **address, size_t bytes) {
    CALL(cudaMalloc_v3020, &address, DRIVER(cuMemAlloc)((CUdeviceptr *)address, bytes));
}

cudaError_t cudaFree(void *address) {
    CALL(cudaFree_v3020, &address, DRIVER(cuMemFree)((long)address));
}

cudaError_t cudaDeviceSynchronize(void) {
    CALL(cudaDeviceSynchronize_v3020, NULL, DRIVER(cuCtxSynchronize)());
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    CALL(cudaStreamSynchronize_v3020, &stream, DRIVER(cuStreamSynchronize)(stream));
}

#define UNANNOUNCED(work)                                                                          \
    if (!tell) start();                                                                            \
    return (cudaError_t)work

cudaError_t cudaSetDevice(int device) { UNANNOUNCED(DRIVER(cuCtxSetCurrent)(STREAM(device))); }
cudaError_t cudaGetDevice(int *device) { UNANNOUNCED(DRIVER(cuCtxGetDevice)(device)); }
cudaError_t cudaGraphDestroy(cudaGraph_t made) { UNANNOUNCED(DRIVER(cuGraphDestroy)(made)); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    UNANNOUNCED(DRIVER(cuStreamBeginCapture)(stream, (int)mode));
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *made) {
    UNANNOUNCED(DRIVER(cuStreamEndCapture)(stream, made));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *ready, cudaGraph_t made, unsigned long long flags) {
    CALL(cudaGraphInstantiateWithFlags_v11040, &ready, DRIVER(cuGraphInstantiateWithFlags)(ready, made, flags));
}

/* What nvcc's stubs call. A kernel's handle is its host function. */
static const struct kernel compiled = {"compiled", 1000};

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) { return 0; }
cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) { return *stream = NULL, 0; }
cudaError_t __cudaGetKernel(const void **handle, const void *function) { return *handle = function, 0; }

#if CUDA_VERSION >= 13000
cudaError_t __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, cudaStream_t stream) {
    CALL(cudaLaunchKernel_v7000, &kernel,
         DRIVER(cuLaunchKernel)((void *)&compiled, 1, 2, 3, 4, 5, 6, 7, stream, arguments, arguments + 1));
}
#endif
