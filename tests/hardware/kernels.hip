// Work for a real AMD device. It prints the device's address.
#include <cstdio>
#include <hip/hip_runtime.h>

extern "C" __global__ void tiny() {}

int main() {
    void *buffer, *pinned;
    char bus[32];
    if (hipMalloc(&buffer, 1 << 20) || hipHostMalloc(&pinned, 1 << 20, 0)) return 1;
    if (hipMemset(buffer, 0, 3000) || hipMemcpy(buffer, pinned, 1 << 20, hipMemcpyHostToDevice)) return 1;
    for (int step = 0; step < 100; step++) tiny<<<1, 1>>>(); // site
    if (hipMemcpy(pinned, buffer, 2000, hipMemcpyDeviceToHost)) return 1;
    return hipDeviceGetPCIBusId(bus, sizeof bus, 0) || puts(bus) < 0;
}
