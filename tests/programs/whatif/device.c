/* Two streams on the stand-ins' device: see knob.h. The knob is on the host, or in a kernel. */
#include "../gpu/device.h"
#undef MS
#include "knob.h"
#include <cuda_runtime_api.h>

#define LAUNCH(kernel, stream) cudaLaunchKernel(kernel, (dim3){1}, (dim3){1}, NULL, 0, STREAM(stream))

int main(int argc, char **argv) {
    read_knob(argv);
    struct kernel heavy = {"heavy", 30000000}, light = {"light", 10000000};
    WAY("kernel") heavy.ns *= scale, scale = 1;
    cudaDeviceSynchronize();
    const double start = wall_seconds();
    STEPS(15) {
        LAUNCH(&heavy, 1), LAUNCH(&light, 1), LAUNCH(&light, 2);
        tuned(28 * MS);
        cudaDeviceSynchronize();
    }
    printf("%f\n", wall_seconds() - start);
}
