/* A stand-in for libcuda.so.1, with two devices, of which threads begin on the last.
   CUDA_VISIBLE_DEVICES may name one of them, and DRIVER_VERSION overrides the version. */
#include "cuda_tools.h"
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define CALL(name, parameters, work)                                                               \
    ANNOUNCED(stand_in_announce, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name,       \
              parameters, work)

struct tool stand_in_tool;
int stand_in_has_started, stand_in_has_context;
static uint64_t streams[DEVICES][STREAMS];
static struct kernel *capturing[STREAMS];
static int visible = DEVICES, first_visible;
static __thread int chosen = -1;
#define current (chosen < 0 ? visible - 1 : chosen)
#define busy_until streams[current]
static __thread uint32_t depth, correlation;

void stand_in_announce(int domain, int id, int site, const void *parameters, int *result) {
    static uint32_t count;
    if (site == CUPTI_API_ENTER && depth++ == 0) correlation = ++count;
    if (stand_in_tool.on_call) stand_in_tool.on_call(domain, id, site, parameters, result, correlation);
    depth -= site == CUPTI_API_EXIT;
}

static int submit(struct work work, CUstream stream, uint64_t ns) {
    stand_in_has_context = 1;
    work.device = current;
    work.stream = (long)stream;
    work.correlation = correlation;
    work.span = occupy(&busy_until[work.stream], ns);
    if (stand_in_tool.on_work) stand_in_tool.on_work(&work);
    return CUDA_SUCCESS;
}

static int launch(const struct kernel *kernel, CUstream stream) {
    if (!kernel) return CUDA_ERROR_INVALID_HANDLE;
    struct kernel *node = capturing[(long)stream];
    while (node && node->name) node++;
    if (node) return *node = *kernel, CUDA_SUCCESS;
    struct work work = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, kernel->name};
    return submit(work, stream, kernel->ns);
}

static int launch_all(const struct kernel *kernel, CUstream stream) {
    while (kernel->name) launch(kernel++, stream);
    return CUDA_SUCCESS;
}

static int transfer(CUpti_ActivityKind kind, int direction, size_t bytes) {
    submit((struct work){kind, .bytes = bytes, .direction = direction}, NULL, bytes);
    return await_streams(busy_until, 1), CUDA_SUCCESS;
}

static int note_block(int operation, CUdeviceptr address, size_t bytes) {
    struct work work = {CUPTI_ACTIVITY_KIND_MEMORY2, NULL, bytes, address, operation};
    return submit(work, STREAM(STREAMS - 1), 0);
}

CUresult cuInit(unsigned flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*inject)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (inject && !stand_in_has_started) inject();
    const char *only = getenv("CUDA_VISIBLE_DEVICES");
    if (only) visible = 1, first_visible = atoi(only);
    return stand_in_has_started = 1, CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    return *count = visible, stand_in_has_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGetPCIBusId(char *text, int bytes, CUdevice device) {
    return snprintf(text, bytes, "0000:%02X:00.0", 0x3a + first_visible + device), CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    return *uuid = (CUuuid){{0xab, [15] = first_visible + device}}, CUDA_SUCCESS;
}

/* A context is its device's number, cast. */
CUresult cuCtxSetCurrent(CUcontext context) { return chosen = (long)context, CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = current, CUDA_SUCCESS; }

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    return capturing[(long)stream] = calloc(1, sizeof(graph)), CUDA_SUCCESS;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *made, const CUgraphNode **last, size_t *count) {
    *made = (void *)capturing[(long)stream];
    return *status = *made ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *made) {
    if (!(*made = (void *)capturing[(long)stream])) return CUDA_ERROR_ILLEGAL_STATE;
    return capturing[(long)stream] = NULL, CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *ready, CUgraph made, unsigned long long flags) {
    return *ready = memcpy(malloc(sizeof(graph)), made, sizeof(graph)), CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph made) { return free(made), CUDA_SUCCESS; }

/* Unified memory moves to the device, or else to the host. */
CUresult stand_in_migrate(size_t bytes, int is_to_device) {
    int counter = is_to_device ? CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD
                               : CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH;
    return transfer(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, counter, bytes);
}

CUresult cuDriverGetVersion(int *version) {
    *version = getenv("DRIVER_VERSION") ? atoi(getenv("DRIVER_VERSION")) : CUDA_VERSION;
    CALL(cuDriverGetVersion, &version, CUDA_SUCCESS);
}

CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned a,
                        unsigned b, unsigned c, unsigned shared, CUstream stream, void **arguments,
                        void **extra) {
    /* The last arguments are on the stack. */
    if (c != 6 || shared != 7 || extra != arguments + 1) abort();
    CALL(cuLaunchKernel, &function, launch((void *)function, stream));
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    CALL(cuGraphLaunch, &graph, launch_all((void *)graph, stream));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
    CALL(cuMemcpyHtoD_v2, &to,
         transfer(CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, bytes));
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
    CALL(cuMemcpyDtoH_v2, &to,
         transfer(CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, bytes));
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext a, CUdeviceptr from, CUcontext b, size_t bytes) {
    CALL(cuMemcpyPeer, &to,
         transfer(CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, bytes));
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t bytes) {
    CALL(cuMemsetD8_v2, &to, transfer(CUPTI_ACTIVITY_KIND_MEMSET, 0, bytes));
}

/* No address is mapped, so whoever reads a buffer crashes. */
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    static CUdeviceptr last;
    CALL(cuMemAlloc_v2, &address,
         note_block(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION, *address = last += 256, bytes));
}

CUresult cuMemFree(CUdeviceptr address) {
    CALL(cuMemFree_v2, &address, note_block(CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE, address, 1));
}

CUresult cuCtxSynchronize(void) {
    CALL(cuCtxSynchronize, NULL, (await_streams(busy_until, STREAMS), 0));
}

CUresult cuStreamSynchronize(CUstream stream) {
    CALL(cuStreamSynchronize, &stream, (await_streams(busy_until + (long)stream, 1), 0));
}

static CUresult look_up(const char *name, void **found);

#if CUDA_VERSION >= 12000
CUresult cuGetProcAddress(const char *name, void **found, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
#else
CUresult(cuGetProcAddress)(const char *name, void **found, int version, cuuint64_t flags) {
#endif
    return look_up(name, found);
}

static CUresult look_up(const char *name, void **found) {
    *found = NULL;
#define OFFER(function) if (!strcmp(name, #function)) *found = function
    OFFER(cuInit); OFFER(cuDriverGetVersion); OFFER(cuGetProcAddress); OFFER(cuLaunchKernel);
    OFFER(cuGraphLaunch); OFFER(cuMemcpyHtoD); OFFER(cuMemcpyDtoH); OFFER(cuMemcpyPeer);
    OFFER(cuMemsetD8); OFFER(cuMemAlloc); OFFER(cuMemFree); OFFER(cuCtxSynchronize);
    OFFER(cuStreamSynchronize); OFFER(cuCtxSetCurrent); OFFER(cuCtxGetDevice);
    OFFER(cuStreamBeginCapture); OFFER(cuStreamEndCapture); OFFER(cuGraphInstantiateWithFlags);
    OFFER(cuGraphDestroy);
    return *found ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
