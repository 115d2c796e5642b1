/* hip_job [ROCTRACER]: work for the stand-in. With a library, the program then opens a pool itself. */
#include "../check.h"
#include "device.h"
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

int roctxRangePushA(const char *), roctxRangePop(void);
uint64_t roctxRangeStartA(const char *);
void roctxMarkA(const char *), roctxRangeStop(uint64_t);

static const struct kernel scale = {"_Z5scaleIfEvPT_i", 4 * MS}, shift = {"shift.kd", 2 * MS};
#define LAUNCH(kernel) hipLaunchKernel(kernel, (dim3){1, 2, 3}, (dim3){4, 5, 6}, NULL, 7, STREAM(1))

int main(int argc, char **argv) {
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
