/* cuda_job WAY: work for the stand-ins' device. */
#include "../check.h"
#include "device.h"
#include <cuda_runtime_api.h>
#include <cupti.h>
#include <dlfcn.h>
#include <sys/wait.h>

#define WAY(name) if (!strcmp(argv[1], name))
#define LAUNCH(kernel, stream) cudaLaunchKernel(kernel, (dim3){1}, (dim3){1}, NULL, 0, STREAM(stream))

static const struct kernel scale = {"_Z5scaleIfEvPT_i", 4 * MS}, shift = {"shift", 2 * MS},
                           tiny = {"tiny", 1}, endless = {"endless", FOREVER}, lost = {LOST, 1};
static const graph steps = {{"first", MS}, {"second", MS}, {"third", MS}};

static void work(void) {
    static char host[1];
    void *small, *large;
    cudaMalloc(&small, 1 << 10);
    cudaMalloc(&large, 1 << 20);
    cudaMemset(large, 0, 3000);
    cudaMemcpy(large, host, 1 << 20, cudaMemcpyHostToDevice);
    for (int step = 0; step < 10; step++) {
        CHECK(!LAUNCH(&scale, 1) && !LAUNCH(&shift, 2)); /* launch */
    }
    cudaStreamSynchronize(STREAM(2));
    cudaDeviceSynchronize(); /* wait */
    usleep(100000);
    for (int step = 0; step < 2; step++) cudaGraphLaunch((void *)steps, STREAM(0));
    cudaMemcpyPeer(small, 0, large, 1, 500);
    cudaMemcpy(host, large, 2000, cudaMemcpyDeviceToHost);
    cudaFree(large);
    printf("a launch of nothing gives %d\n", LAUNCH(NULL, 0));
}

/* Calls that the stand-ins only announce, and unified memory's moves. */
static void do_the_rest(void) {
    void *buffer, *driver;
    cudaMalloc(&buffer, 1);
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    void (*announce)(int, int, int, void *, int *) = dlsym(driver, "stand_in_announce");
    int (*migrate)(size_t, int) = dlsym(driver, "stand_in_migrate");
    int result = 0, calls[][2] = {
        {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaMemPrefetchAsync_v8000},
        {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemCreate},
        {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemAllocPitch_v2},
#if CUDA_VERSION >= 13010
        {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuMemcpyBatchAsync},
        {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_cudaExecutionCtxSynchronize_v13010},
#endif
    };
    for (int it = 0; it < sizeof calls / sizeof *calls; it++)
        for (int site = CUPTI_API_ENTER; site <= CUPTI_API_EXIT; site++)
            announce(calls[it][0], calls[it][1], site, NULL, &result);
    migrate(4096, 1), migrate(8192, 1), migrate(2048, 0);
}

static uint64_t own_clock(void) { return 42; }
static int kernels_seen;
static __typeof__(cuptiActivityGetNextRecord) *next_record;
static void ignore(void *a, CUpti_CallbackDomain b, CUpti_CallbackId c, const void *d) {}
static void lend(uint8_t **bytes, size_t *size, size_t *most) { *bytes = malloc(*size = 1 << 16); }

static void count(CUcontext a, uint32_t b, uint8_t *bytes, size_t size, size_t filled) {
    for (CUpti_Activity *it = NULL; !next_record(bytes, filled, &it);) kernels_seen++;
    free(bytes);
}

/* As torch.profiler does. */
static void profile_itself(const char *library) {
    void *cupti = dlopen(library, RTLD_NOW);
#define CUPTI(function) ((__typeof__(function) *)dlsym(cupti, #function))
    CUpti_SubscriberHandle handle;
    next_record = CUPTI(cuptiActivityGetNextRecord);
    uint64_t now;
    CUPTI(cuptiActivityRegisterTimestampCallback)(own_clock), CUPTI(cuptiGetTimestamp)(&now);
    printf("the clock is %s\n", now == 42 ? "its own" : "CUPTI's");
    printf("subscribing gives %d\n", CUPTI(cuptiSubscribe)(&handle, ignore, NULL));
    CUPTI(cuptiActivityRegisterCallbacks)(lend, count);
    CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    for (int step = 0; step < 3; step++) LAUNCH(&shift, 0);
    cudaMemset(NULL, 0, 1);
    /* Long enough for any other flusher to show. */
    usleep(600000);
    printf("%d records before its flush\n", kernels_seen);
    CUPTI(cuptiActivityFlushAll)(0);
    printf("%d after\n", kernels_seen);
}

int main(int argc, char **argv) {
    WAY("work") work();
    WAY("profile_late") work(), profile_itself(argv[2]);
    WAY("profile_first") profile_itself(argv[2]);
    WAY("rest") do_the_rest();
    WAY("import") work(), printf("%s\n", dlopen(argv[2], RTLD_NOW) ? "imported" : dlerror());
    WAY("abandon") LAUNCH(&endless, 0);
    WAY("abandon_more") LAUNCH(&endless, 0), LAUNCH(&tiny, 0), LAUNCH(&tiny, 0), LAUNCH(&tiny, 0);
    WAY("lose") LAUNCH(&lost, 0), LAUNCH(&tiny, 0), LAUNCH(&lost, 0), cudaDeviceSynchronize();
    WAY("steps") {
        /* On the device that is named, for a time by the clock. */
        cudaSetDevice(atoi(getenv(argv[2])));
        for (int step = 0; step < 50; step++) LAUNCH(&scale, 0), cudaDeviceSynchronize();
    }
    WAY("fork") {
        LAUNCH(&shift, 0), cudaDeviceSynchronize();
        if (!fork()) exit(0);
        wait(NULL);
    }
    WAY("many") {
        for (int step = 0; step < atoi(argv[2]); step++) LAUNCH(&tiny, step % atoi(argv[3]));
        cudaDeviceSynchronize();
    }
    WAY("hang") {
        /* The device is never idle, and so no buffer is complete before it is full. */
        for (int step = 0; step < 500; step++) LAUNCH(&tiny, 0), usleep(4000);
        LAUNCH(&endless, 0);
        puts("begun"), fflush(stdout);
        cudaDeviceSynchronize(); /* hang */
    }
}
