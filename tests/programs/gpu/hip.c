/* A stand-in for HIP's runtime and for ROCTx. Work is reported when it is waited for. As in
   the real one, the record of a copy of pinned memory has no bytes. */
#include "roctracer.h"
#include <CL/cl.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>

#define PINNED STREAM(512)

struct tracer stand_in_tracer;
static uint64_t busy_until[STREAMS];
static activity_record_t unreported[100];
static int count;

#ifdef REGISTERS
int rocprofiler_register_library_api_table(const char *, void *, uint32_t, void **, uint64_t, void *);

/* ROCm 6 does so as the program's kernels are registered, before its first call. */
__attribute__((constructor)) static void hand_in_table(void) {
    rocprofiler_register_library_api_table("hip", NULL, 60200, (void *[]){&stand_in_tracer}, 1, NULL);
}
#endif

/* HSA's clock, here at a rate of its own. */
int hsa_system_get_info(int what, uint64_t *value) { return *value = what == 2 ? device_ns() / 10 : 100 * MS, 0; }
hipError_t hipGetDeviceCount(int *count) { return *count = getenv("HIP_VISIBLE_DEVICES") ? 1 : 3, hipSuccess; }

hipError_t hipDeviceGetPCIBusId(char *text, int bytes, int device) {
    const char *only = getenv("HIP_VISIBLE_DEVICES");
    return snprintf(text, bytes, "0001:%02x:00.0", 0xc0 + (only ? atoi(only) : device)), hipSuccess;
}

static hipError_t submit(const char *call, activity_record_t record, hipStream_t stream, uint64_t ns) {
    struct span span = occupy(&busy_until[(long)stream], ns);
    record.domain = HIP_OPS, record.device_id = 2, record.queue_id = (long)stream;
    record.correlation_id = stand_in_tracer.on_call ? stand_in_tracer.on_call(call) : 0;
    record.begin_ns = span.start, record.end_ns = span.end;
    if (record.op == COPY || strcmp(record.kernel_name, LOST)) unreported[count++] = record;
    return hipSuccess;
}

static hipError_t launch(const char *call, const struct kernel *kernel, hipStream_t stream) {
    if (!kernel) return hipErrorInvalidDeviceFunction;
    activity_record_t record = {.op = DISPATCH, .kind = CL_COMMAND_NDRANGE_KERNEL, .kernel_name = kernel->name};
    return submit(call, record, stream, kernel->ns);
}

hipError_t hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                           size_t shared, hipStream_t stream) {
    if (grid.z != 3 || block.z != 6 || shared != 7) abort();
    return launch(__func__, kernel, stream);
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z,
                                 unsigned a, unsigned b, unsigned c, unsigned shared,
                                 hipStream_t stream, void **arguments, void **extra) {
    if (c != 6 || shared != 7 || extra != STREAM(8)) abort();
    return launch(__func__, (void *)function, stream);
}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared, hipStream_t stream) { return hipSuccess; }

const char *hipKernelNameRef(const hipFunction_t function) { return ((struct kernel *)function)->name; }
const char *hipKernelNameRefByPtr(const void *kernel, hipStream_t stream) { return ((struct kernel *)kernel)->name; }

hipError_t hipDeviceSynchronize(void) {
    await_streams(busy_until, STREAMS);
    for (int it = 0; it < count && stand_in_tracer.on_work; it++) stand_in_tracer.on_work(unreported[it]);
    return count = 0, hipSuccess;
}

hipError_t hipMemcpy(void *to, const void *from, size_t bytes, hipMemcpyKind kind) {
    int command = kind == hipMemcpyHostToDevice ? CL_COMMAND_WRITE_BUFFER : CL_COMMAND_READ_BUFFER;
    submit(__func__, (activity_record_t){.op = COPY, .kind = command, .bytes = to == PINNED ? 0 : bytes}, NULL, bytes);
    return hipDeviceSynchronize();
}

hipError_t hipMemset(void *to, int value, size_t bytes) {
    return submit(__func__, (activity_record_t){.op = COPY, .kind = CL_COMMAND_FILL_BUFFER, .bytes = bytes}, NULL, bytes);
}

hipError_t hipMalloc(void **address, size_t bytes) { return *address = STREAM(256), hipSuccess; }
hipError_t hipHostMalloc(void **address, size_t bytes, unsigned flags) { return *address = PINNED, hipSuccess; }
hipError_t hipExtMallocWithFlags(void **address, size_t bytes, unsigned flags) { return *address = STREAM(768), hipSuccess; }

hipError_t hipMallocPitch(void **address, size_t *pitch, size_t width, size_t height) {
    return *address = STREAM(1024), *pitch = 256, hipSuccess;
}

/* Debian's header is too old for it. The configuration's fifth word is the stream. */
hipError_t hipDrvLaunchKernelEx(hipStream_t *config, hipFunction_t function, void **arguments, void **extra) {
    return launch(__func__, (void *)function, config[4]);
}

hipError_t hipFree(void *address) { return hipSuccess; }

static int depth;
int roctxRangePushA(const char *name) { return depth++; }
int roctxRangePop(void) { return --depth; }
void roctxMarkA(const char *name) {}
uint64_t roctxRangeStartA(const char *name) { return 1; }
void roctxRangeStop(uint64_t id) {}
