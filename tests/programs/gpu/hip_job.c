/* hip_job [more | ROCTRACER]: work for the stand-in. With a library, the program then opens a pool
   itself. Built as a library, it is a module for hip_host. */
#include "../check.h"
#include "device.h"
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

int roctxRangePushA(const char *), roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
hipError_t hipDrvLaunchKernelEx(hipStream_t *, hipFunction_t, void **, void **);
void roctxMarkA(const char *), roctxRangeStop(uint64_t);

static const struct kernel scale = {"_Z5scaleIfEvPT_i", 4 * MS}, shift = {"shift.kd", 2 * MS};
#define LAUNCH(kernel) hipLaunchKernel(kernel, (dim3){1, 2, 3}, (dim3){4, 5, 6}, NULL, 7, STREAM(1))

OWN_FRAME static void __device_stub__shift(void) { LAUNCH(&shift), STAY(); }

static int do_more(void) {
    static const struct kernel lost = {LOST, 1};
    void *buffer, *pinned;
    size_t pitch;
    hipMallocPitch(&buffer, &pitch, 100, 4), hipExtMallocWithFlags(&buffer, 500, 0);
    hipHostMalloc(&pinned, 4000, 0), hipMemcpy(pinned, buffer, 4000, hipMemcpyDeviceToHost);
    hipDrvLaunchKernelEx((hipStream_t[5]){0}, (void *)&shift, NULL, NULL);
    LAUNCH(&lost), LAUNCH(&lost), hipDeviceSynchronize();
    /* HIP reports this one only if it is waited for. */
    return LAUNCH(&scale);
}

int main(int argc, char **argv) {
    if (argc > 1 && !strcmp(argv[1], "stub")) {
        if (!__hipPushCallConfiguration((dim3){1}, (dim3){1}, 0, NULL)) __device_stub__shift(); /* chevrons */
        return hipDeviceSynchronize();
    }
    if (argc > 1 && !strcmp(argv[1], "more")) return do_more();
    void *buffer, *pool, *properties[6] = {0};
    uint64_t whole = roctxRangeStartA("whole");
    CHECK(!hipMalloc(&buffer, 1 << 20) && !hipMemset(buffer, 0, 3000));
    hipMemcpy(buffer, "", 1000, hipMemcpyHostToDevice);
    CHECK(roctxRangePushA("steps") == 0);
    for (int step = 0; step < 5; step++) {
        CHECK(!LAUNCH(&scale)); /* launch */
        CHECK(!hipModuleLaunchKernel((void *)&shift, 1, 2, 3, 4, 5, 6, 7, STREAM(2), NULL, STREAM(8)));
    }
    hipDeviceSynchronize();
    CHECK(roctxRangePop() == 0);
    roctxMarkA("done");
    hipMemcpy(NULL, buffer, 2000, hipMemcpyDeviceToHost);
    hipFree(buffer);
    roctxRangeStop(whole);
    printf("a launch of nothing gives %d\n", LAUNCH(NULL));
    if (argc > 1) {
        int (*open_pool)(void *, void **) = dlsym(dlopen(argv[1], RTLD_NOW), "roctracer_open_pool_expl");
        CHECK(!open_pool(properties, &pool) && !LAUNCH(&scale) && !hipDeviceSynchronize());
    }
}
