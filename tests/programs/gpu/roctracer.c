/* A stand-in for ROCTracer, with one callback and one pool, of which the latest counts. */
#include "roctracer.h"
#include <pthread.h>
#include <string.h>

typedef struct {
    uint32_t mode;
    size_t buffer_size;
    void *alloc_fun, *alloc_arg;
    void (*buffer_callback_fun)(const char *begin, const char *end, void *);
    void *buffer_callback_arg;
} roctracer_properties_t;

struct pool {
    roctracer_properties_t properties;
    int count;
    activity_record_t records[100];
};

struct data {
    uint64_t correlation_id;
    uint32_t phase;
};

static char names[100][100];
static void (*callbacks[100])(uint32_t, uint32_t, const struct data *, void *);
static struct pool *pools[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

uint32_t roctracer_version_major(void) { return 4; }
uint32_t roctracer_version_minor(void) { return 1; }
/* In ROCm 5.3.0 it goes through a table that is null if HSA had started before. */
int roctracer_get_timestamp(uint64_t *ns) { abort(); }

int roctracer_op_code(uint32_t domain, const char *name, uint32_t *op, uint32_t *kind) {
    for (*op = 0; names[*op][0] && strcmp(names[*op], name);) ++*op;
    return strcpy(names[*op], name), 0;
}

static uint64_t on_call(const char *name) {
    static uint64_t count;
    uint32_t op;
    roctracer_op_code(HIP_API, name, &op, NULL);
    if (!callbacks[op]) return 0;
    count++;
    for (uint32_t phase = 0; phase < 2; phase++) callbacks[op](HIP_API, op, &(struct data){count, phase}, NULL);
    return count;
}

static void on_work(activity_record_t record) {
    pthread_mutex_lock(&mutex);
    if (pools[record.op]) pools[record.op]->records[pools[record.op]->count++] = record;
    pthread_mutex_unlock(&mutex);
}

int roctracer_open_pool_expl(const roctracer_properties_t *properties, struct pool **pool) {
    stand_in_tracer = (struct tracer){on_call, on_work};
    (*pool = calloc(1, sizeof **pool))->properties = *properties;
    return 0;
}

int roctracer_enable_op_callback(uint32_t domain, uint32_t op, void *callback, void *argument) {
    return callbacks[op] = callback, domain == HIP_API ? 0 : -2;
}

int roctracer_enable_op_activity_expl(uint32_t domain, uint32_t op, struct pool *pool) {
    return pools[op] = pool, domain == HIP_OPS ? 0 : -2;
}

int roctracer_disable_domain_callback(uint32_t domain) { return memset(callbacks, 0, sizeof callbacks), 0; }
int roctracer_disable_domain_activity(uint32_t domain) { return memset(pools, 0, sizeof pools), 0; }

int roctracer_flush_activity_expl(struct pool *pool) {
    pthread_mutex_lock(&mutex);
    char *end = (char *)(pool->records + pool->count);
    if (pool->count) pool->properties.buffer_callback_fun((char *)pool->records, end, NULL);
    pool->count = 0;
    return pthread_mutex_unlock(&mutex);
}
