/* A stand-in for NCCL, which follows its source in who launches, when handles are written, and how
   ranges are closed. A collective without an output never ends. An all-gather goes by copy
   engines, with no kernel. */
#include "../check.h"
#include "device.h"
#include <nccl.h>
#include <nvtx3/nvToolsExtPayload.h>

struct ncclComm {
    int device, is_blocking;
    _Atomic ncclResult_t state;
};

/* A kernel to launch, or else a handle to write. */
struct task {
    ncclComm_t all;
    const struct kernel *kernel;
    cudaStream_t stream;
    ncclComm_t *variable, made;
};

static const struct kernel brief = {"ncclDevKernel_Generic", MS}, stuck = {"ncclDevKernel_Generic", FOREVER};
static __thread struct group {
    int depth, count;
    struct task tasks[8];
} group;

static nvtxDomainHandle_t push(const char *name) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("NCCL");
    nvtxEventAttributes_t event = {NVTX_VERSION, sizeof event, .messageType = NVTX_MESSAGE_TYPE_ASCII};
    return event.message.ascii = name, nvtxDomainRangePushEx(domain, &event), domain;
}

static void pop(nvtxDomainHandle_t *domain) { nvtxRangePopPayload(*domain, &(nvtxPayloadData_t){1 << 24}, 1); }
#define RANGE nvtxDomainHandle_t domain __attribute__((cleanup(pop))) = push(__func__)

static ncclComm_t make(int device, const ncclConfig_t *config) {
    ncclComm_t made = calloc(1, sizeof *made);
    if (device < 0) cudaGetDevice(&device);
    return made->device = device, made->is_blocking = !config || config->blocking, made;
}

static void *run(void *copy) {
    struct group *own = copy;
    int before;
    cudaGetDevice(&before);
    for (struct task *it = own->tasks; it < own->tasks + own->count; it++) {
        if (!it->all->is_blocking) usleep(5000);
        cudaSetDevice(it->all->device);
        if (it->kernel) cudaLaunchKernel(it->kernel, (dim3){1}, (dim3){1}, NULL, 0, it->stream);
        if (it->variable) *it->variable = it->made;
        it->all->state = ncclSuccess;
    }
    return cudaSetDevice(before), free(own), NULL;
}

static ncclResult_t end_group(void) {
    if (--group.depth || !group.count) return ncclSuccess;
    struct group *own = memcpy(malloc(sizeof group), &group, sizeof group);
    pthread_t thread;
    group.count = 0;
    if (own->tasks->all->is_blocking) return run(own), ncclSuccess;
    own->tasks->all->state = ncclInProgress;
    return pthread_create(&thread, NULL, run, own), pthread_detach(thread), ncclInProgress;
}

/* A group has one kernel for each communicator. */
static ncclResult_t add(struct task task) {
    struct task *last = group.count ? &group.tasks[group.count - 1] : NULL;
    CHECK(task.all->state == ncclSuccess);
    if (!(last && last->all == task.all && last->kernel && task.kernel)) group.tasks[group.count++] = task;
    return group.depth++, end_group();
}

static ncclResult_t derive(ncclComm_t all, ncclComm_t *variable, const ncclConfig_t *config, int is_member) {
    ncclComm_t made = is_member ? make(all->device, config) : NULL;
    if (made && !config) made->is_blocking = all->is_blocking;
    return *variable = NULL, add((struct task){all, .variable = variable, .made = made});
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank) {
    RANGE;
    *made = make(-1, NULL);
    return id.internal[0] == 1 && id.internal[sizeof id - 1] == 2 && rank < size ? ncclSuccess : ncclInvalidArgument;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank, ncclConfig_t *config) {
    RANGE;
    return *made = make(-1, config), ncclSuccess;
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *made, int size, int rank, int count, ncclUniqueId *ids, ncclConfig_t *config) {
    RANGE;
    return *made = make(-1, config), ncclSuccess;
}

ncclResult_t ncclCommInitAll(ncclComm_t *made, int count, const int *devices) {
    RANGE;
    for (int it = 0; it < count; it++) made[it] = make(devices ? devices[it] : it, NULL);
    return ncclSuccess;
}

ncclResult_t ncclCommSplit(ncclComm_t all, int colour, int key, ncclComm_t *made, ncclConfig_t *config) {
    RANGE;
    return derive(all, made, config, colour != NCCL_SPLIT_NOCOLOR);
}

ncclResult_t ncclCommShrink(ncclComm_t all, int *left_out, int count, ncclComm_t *made, ncclConfig_t *config, int flags) {
    RANGE;
    return derive(all, made, config, 1);
}

ncclResult_t ncclCommGrow(ncclComm_t all, int size, const ncclUniqueId *id, int rank, ncclComm_t *made, ncclConfig_t *config) {
    RANGE;
    return *made = make(all ? all->device : -1, config), ncclSuccess;
}

ncclResult_t ncclCommSuspend(ncclComm_t all, int flags) {
    RANGE;
    return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t all, ncclResult_t *state) { return *state = all->state, ncclSuccess; }

static ncclResult_t enqueue(const void *to, size_t count, ncclDataType_t type, ncclComm_t all, cudaStream_t stream) {
    if (type >= ncclNumTypes) return ncclInvalidArgument;
    return count ? add((struct task){all, to ? &brief : &stuck, stream}) : ncclSuccess;
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t all, cudaStream_t stream) {
    RANGE;
    return enqueue(to, count, type, all, stream);
}

ncclResult_t ncclAllReduceConfig(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                                 ncclComm_t all, cudaStream_t stream, const ncclCollConfig_t *config) {
    RANGE;
    return CHECK(config == from), enqueue(to, count, type, all, stream);
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t all, cudaStream_t stream) {
    RANGE;
    return enqueue(to, count, type, all, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t all, cudaStream_t stream) {
    RANGE;
    return add((struct task){all});
}

ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t all,
                      cudaStream_t stream) {
    RANGE;
    return enqueue(from, count, type, all, stream);
}

ncclResult_t ncclPutSignal(const void *from, size_t count, ncclDataType_t type, int peer, ncclWindow_t window, size_t offset,
                           int signal, int context, unsigned flags, ncclComm_t all, cudaStream_t stream) {
    RANGE;
    return add((struct task){all});
}

ncclResult_t ncclGroupStart(void) {
    RANGE;
    return group.depth++, ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    RANGE;
    return end_group();
}
