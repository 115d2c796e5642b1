// Two launches by <<<...>>> as nvcc rewrites them, with the macros and the helper of its headers.
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <cuda_runtime.h>
#define __CUDA_INTERNAL_COMPILATION__
#define __COMMON_FUNCTIONS_H__
#include <crt/host_runtime.h>

extern "C" {
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, void *);
cudaError_t __cudaGetKernel(cudaKernel_t *, const void *);
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void **, size_t, cudaStream_t);
}

// It is in crt/device_functions.h, which only nvcc can compile.
static inline cudaError_t __cudaLaunchKernel_helper(cudaKernel_t kernel, dim3 grid, dim3 block, void **arguments,
                                                    size_t shared, cudaStream_t stream) {
    return __cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}

template <typename T> void scale(T);

static void __device_stub__Z5scaleIfEvT_(float factor) {
    __cudaLaunchPrologue(1);
    __cudaSetupArgSimple(factor, 0UL);
    __cudaLaunch((char *)scale<float>);
}

template <typename T> static void __wrapper__device_stub_scale(T &factor) { __device_stub__Z5scaleIfEvT_(factor); }
template <typename T> void scale(T factor) { __wrapper__device_stub_scale<T>(factor); }

int main() {
    for (int step = 0; step < 3; step++)
        __cudaPushCallConfiguration(1, 1, 0, nullptr) ? (void)0 : scale(2.f); /* first */
    __cudaPushCallConfiguration(1, 1, 0, nullptr) ? (void)0 : scale(3.f); /* second */
    return cudaDeviceSynchronize();
}
