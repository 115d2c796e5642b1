// kernels WAY: work for a real device. It prints its own measurements, a number on each line.
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#define CHECK(call)                                                                                \
    if (cudaError_t error = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)), exit(1)

template <typename T> __global__ void spin(T cycles) {
    for (T start = clock64(); clock64() - start < cycles;) {}
}

extern "C" __global__ void tiny() {}
extern "C" __global__ void node() {}

static void work() {
    static char host[1 << 20];
    void *buffer;
    cudaStream_t stream;
    cudaEvent_t before, after;
    CHECK(cudaMalloc(&buffer, sizeof host));
    CHECK(cudaMemset(buffer, 0, 3000));
    CHECK(cudaMemcpy(buffer, host, sizeof host, cudaMemcpyHostToDevice));
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaEventCreate(&before));
    CHECK(cudaEventCreate(&after));
    // A kernel's first launch loads it, which the events would count.
    spin<<<1, 1, 0, stream>>>(0LL);
    nvtxRangePushA("spinning");
    for (int step = 0; step < 10; step++) {
        float ms;
        CHECK(cudaEventRecord(before, stream));
        spin<<<1, 1, 0, stream>>>(20000000LL);
        CHECK(cudaEventRecord(after, stream));
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaEventElapsedTime(&ms, before, after));
        printf("%f\n", ms / 1e3);
    }
    nvtxRangePop();
    for (int step = 0; step < 100; step++) tiny<<<1, 1>>>(); // site
    CHECK(cudaMemcpy(host, buffer, 2000, cudaMemcpyDeviceToHost));
    CHECK(cudaFree(buffer));
}

static void graph() {
    cudaStream_t stream;
    cudaGraph_t captured;
    cudaGraphExec_t ready;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int step = 0; step < 3; step++) node<<<1, 1, 0, stream>>>();
    // Long enough for rexec to flush during the capture.
    sleep(1);
    CHECK(cudaStreamEndCapture(stream, &captured));
    CHECK(cudaGraphInstantiateWithFlags(&ready, captured, 0));
    for (int step = 0; step < 5; step++) CHECK(cudaGraphLaunch(ready, stream));
    CHECK(cudaStreamSynchronize(stream));
}

__global__ void touch(char *bytes) { bytes[blockIdx.x << 12]++; }

static void managed() {
    char *bytes, bus[32];
    CHECK(cudaMallocManaged(&bytes, 1 << 22));
    memset(bytes, 1, 1 << 22);
    touch<<<1 << 10, 1>>>(bytes);
    CHECK(cudaDeviceSynchronize());
    for (int page = 0; page < 1 << 10; page++) bytes[page << 12]++;
    CHECK(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
    puts(bus);
}

static void share() {
    for (int step = 0; step < 100; step++) spin<<<1, 1>>>(20000000LL);
    CHECK(cudaDeviceSynchronize());
}

static double ns_for_each(int launches) {
    auto start = std::chrono::steady_clock::now();
    for (int step = 0; step < launches; step++) tiny<<<1, 1>>>();
    CHECK(cudaDeviceSynchronize());
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / launches;
}

int main(int, char **argv) {
    if (!strcmp(argv[1], "work")) work();
    if (!strcmp(argv[1], "graph")) graph();
    if (!strcmp(argv[1], "many")) ns_for_each(1000), printf("%f\n", ns_for_each(200000));
    if (!strcmp(argv[1], "managed")) managed();
    if (!strcmp(argv[1], "share")) share();
    if (!strcmp(argv[1], "abandoned")) {
        ns_for_each(1), spin<<<1, 1>>>(0LL), cudaDeviceSynchronize();
        spin<<<1, 1>>>(4000000000LL);
        for (int step = 0; step < 5; step++) tiny<<<1, 1>>>();
    }
    if (!strcmp(argv[1], "killed")) ns_for_each(500), sleep(3), raise(SIGKILL);
}
