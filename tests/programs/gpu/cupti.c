/* A stand-in for CUPTI, which writes the newest records of the headers that it is compiled with.
   As the manual says of the real one, it has one subscriber, and holds a buffer back until all its
   work has ended. REAL_CUPTI gives the callbacks' names. An incomplete record has no times before
   CUDA 12, and later no valid kind: the header allows both. */
#include "cuda_tools.h"
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#if CUDA_VERSION >= 13000
#define NEWEST(cuda11, cuda12, cuda13) cuda13
#elif CUDA_VERSION >= 12000
#define NEWEST(cuda11, cuda12, cuda13) cuda12
#else
#define NEWEST(cuda11, cuda12, cuda13) cuda11
#endif
typedef NEWEST(CUpti_ActivityKernel8, CUpti_ActivityKernel9, CUpti_ActivityKernel13) Kernel;
typedef NEWEST(CUpti_ActivityMemcpy5, CUpti_ActivityMemcpy6, CUpti_ActivityMemcpy7) Copy;
typedef NEWEST(CUpti_ActivityMemset4, CUpti_ActivityMemset4, CUpti_ActivityMemset5) Fill;
typedef NEWEST(CUpti_ActivityMemory3, CUpti_ActivityMemory4, CUpti_ActivityMemory4) Memory;
typedef NEWEST(CUpti_ActivityMemcpyPtoP4, CUpti_ActivityMemcpyPtoP4, CUpti_ActivityMemcpyPtoP5) Peer;
typedef NEWEST(CUpti_ActivityUnifiedMemoryCounter2, CUpti_ActivityUnifiedMemoryCounter3, CUpti_ActivityUnifiedMemoryCounter3) Migration;

struct buffer {
    uint8_t *bytes;
    size_t size, filled;
    uint64_t last_end;
    struct buffer *next;
};

static CUpti_CallbackFunc subscriber;
static char is_called[3][CUPTI_DRIVER_TRACE_CBID_SIZE], is_kept[CUPTI_ACTIVITY_KIND_COUNT];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char is_counted[DEVICES][CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_COUNT];
static int has_kept_any;
static CUpti_TimestampCallbackFunc own_clock;
static struct buffer *oldest, *newest;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static size_t size_of(CUpti_ActivityKind kind) {
    return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? sizeof(Kernel)
           : kind == CUPTI_ACTIVITY_KIND_MEMCPY          ? sizeof(Copy)
           : kind == CUPTI_ACTIVITY_KIND_MEMCPY2         ? sizeof(Peer)
           : kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER ? sizeof(Migration)
           : kind == CUPTI_ACTIVITY_KIND_MEMSET          ? sizeof(Fill)
                                                         : sizeof(Memory);
}

static void on_call(int domain, int id, int site, const void *parameters, int *result, uint32_t n) {
    CUpti_CallbackData data = {site, .functionParams = parameters, .correlationId = n};
    data.functionReturnValue = site == CUPTI_API_EXIT ? result : NULL;
    if (subscriber && is_called[domain][id]) subscriber(NULL, domain, id, &data);
    __asm__ volatile("" ::: "memory");
}

static void *room_for(const struct work *work) {
    if (!newest || newest->filled + size_of(work->kind) > newest->size) {
        struct buffer *fresh = calloc(1, sizeof *fresh);
        size_t most;
        request(&fresh->bytes, &fresh->size, &most);
        newest = *(newest ? &newest->next : &oldest) = fresh;
    }
    if (work->span.end > newest->last_end) newest->last_end = work->span.end;
    newest->filled += size_of(work->kind);
    return newest->bytes + newest->filled - size_of(work->kind);
}

static void on_work(const struct work *work) {
    int is_migration = work->kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
    if (!is_kept[work->kind] || (is_migration && !is_counted[work->device][work->direction])) return;
    if (work->name && !strcmp(work->name, LOST)) return;
    pthread_mutex_lock(&mutex);
    void *place = room_for(work);
#define TIMED                                                                                      \
    .kind = work->kind, .start = work->span.start, .end = work->span.end, .deviceId = work->device, \
    .contextId = 99, .streamId = 7 + work->stream, .correlationId = work->correlation
    switch (work->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        *(Kernel *)place = (Kernel){TIMED, .name = work->name};
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        *(Copy *)place = (Copy){TIMED, .bytes = work->bytes, .copyKind = work->direction};
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        *(Peer *)place = (Peer){TIMED, .bytes = work->bytes, .copyKind = work->direction};
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        *(Fill *)place = (Fill){TIMED, .bytes = work->bytes};
        break;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER: {
        int is_to_device = work->direction == CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
        *(Migration *)place = (Migration){work->kind, work->direction, .value = work->bytes,
                                          .start = work->span.start, .end = work->span.end,
                                          .srcId = is_to_device ? 0 : work->device,
                                          .dstId = is_to_device ? work->device : 0};
        break;
    }
    default:
        *(Memory *)place = (Memory){work->kind, work->direction, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                                    .address = work->address, .bytes = work->bytes,
                                    .timestamp = work->span.start};
    }
    pthread_mutex_unlock(&mutex);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    int is_taken = stand_in_tool.on_call && stand_in_tool.on_call != on_call;
    if (subscriber || is_taken) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *handle = (void *)(subscriber = callback);
    stand_in_tool = (struct tool){on_call, on_work};
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    if (handle != (void *)subscriber) return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber = NULL;
    memset(is_called, 0, sizeof is_called);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
    if (oldest) abort();
    stand_in_tool = (struct tool){0};
    return has_kept_any = 0, CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t *version) { return *version = CUPTI_API_VERSION, CUPTI_SUCCESS; }

/* The header wants it before any kind has been enabled. */
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
    return own_clock = has_kept_any ? NULL : clock, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *rows, uint32_t count) {
    if (!stand_in_has_started || stand_in_has_context) return CUPTI_ERROR_NOT_INITIALIZED;
    for (; count--; rows++) {
        if (rows->scope != CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE) abort();
        is_counted[rows->deviceId][rows->kind] = rows->enable;
    }
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#if CUDA_VERSION >= 13010
    if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id == CUPTI_RUNTIME_TRACE_CBID_cudaExecutionCtxSynchronize_v13010)
        return *name = "cudaExecutionCtxSynchronize_v13010", CUPTI_SUCCESS;
#endif
    static __typeof__(cuptiGetCallbackName) *real;
    if (!real) real = dlsym(dlopen(REAL_CUPTI, RTLD_NOW), "cuptiGetCallbackName");
    return real(domain, id, name);
}

CUptiResult cuptiEnableCallback(uint32_t is_on, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    return is_called[domain][id] = is_on, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_completion) {
    return request = on_request, complete = on_completion, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return is_kept[kind] = has_kept_any = 1, CUPTI_SUCCESS; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return is_kept[kind] = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetTimestamp(uint64_t *ns) { return *ns = own_clock ? own_clock() : device_ns(), CUPTI_SUCCESS; }

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    return *count = 0, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *bytes, size_t filled, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : bytes;
    if (next >= bytes + filled) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    if (((CUpti_Activity *)next)->kind == CUPTI_ACTIVITY_KIND_INVALID) return CUPTI_ERROR_INVALID_KIND;
    return *record = (void *)next, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    for (;;) {
        pthread_mutex_lock(&mutex);
        struct buffer *buffer = oldest;
        int is_due = buffer && (buffer->last_end < device_ns() || flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
        if (is_due && !(oldest = buffer->next)) newest = NULL;
        pthread_mutex_unlock(&mutex);
        if (!is_due) return CUPTI_SUCCESS;
        for (CUpti_Activity *it = NULL; !cuptiActivityGetNextRecord(buffer->bytes, buffer->filled, &it);) {
            Kernel *kernel = (Kernel *)it;
            if (it->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && kernel->end > device_ns()) {
                kernel->start = kernel->end = CUPTI_TIMESTAMP_UNKNOWN;
                if (CUDA_VERSION < 12000) continue;
                it->kind = CUPTI_ACTIVITY_KIND_INVALID;
                break;
            }
        }
        complete(NULL, 0, buffer->bytes, buffer->size, buffer->filled);
        free(buffer);
    }
}
