/* A stand-in for rocprofiler-sdk. As the real one, it takes tools only before it has a runtime's
   table, serves several, and sees the runtime's own kernels for fills and for pinned copies. */
#include "../check.h"
#include "rocprofiler.h"
#include "roctracer.h"
#include <CL/cl.h>
#include <dlfcn.h>

#define OK ROCPROFILER_STATUS_SUCCESS
#define KIND(name) ROCPROFILER_BUFFER_TRACING_##name
#define REQUEST(name) ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_##name
#define AGENT(number) {7000 + (number)}
/* The first agent is the CPU. */
#define USED_GPU AGENT(3)

static struct context {
    int is_started, count;
    uint64_t kinds;
    rocprofiler_buffer_tracing_cb_t on_buffer;
    rocprofiler_callback_tracing_cb_t on_symbol;
    rocprofiler_external_correlation_id_request_cb_t on_request;
    rocprofiler_record_header_t *headers[100];
} contexts[4];
#define EACH(it) for (struct context *it = contexts; it < contexts + context_count; it++) if (it->is_started)

static int state, context_count, tool_count;
static rocprofiler_tool_configure_result_t *tools[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static uint64_t on_call(const char *name) {
    rocprofiler_user_data_t number = {0};
    EACH(it) if (it->on_request) it->on_request(0, (rocprofiler_context_id_t){0}, REQUEST(KERNEL_DISPATCH), 1, 5, &number, NULL);
    return number.value;
}

/* The name lasts only as long as its code, which may be unloaded before the record is read. */
static uint64_t load(const char *name) {
    static uint64_t count;
    char own[100];
    snprintf(own, sizeof own, strstr(name, ".kd") ? "%s" : "%s.kd", name);
    rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t symbol = {
        sizeof symbol, .kernel_id = ++count, .kernel_name = own};
    rocprofiler_callback_tracing_record_t record = {
        .kind = ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, .phase = ROCPROFILER_CALLBACK_PHASE_LOAD,
        .operation = ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, .payload = &symbol};
    EACH(it) if (it->on_symbol) it->on_symbol(record, NULL, NULL);
    return explicit_bzero(own, sizeof own), count;
}

static void keep(uint32_t kind, const void *record, size_t bytes) {
    pthread_mutex_lock(&mutex);
    EACH(it) if (it->kinds >> kind & 1) {
        rocprofiler_record_header_t *header = it->headers[it->count++] = malloc(sizeof *header);
        header->category = ROCPROFILER_BUFFER_CATEGORY_TRACING, header->kind = kind;
        header->payload = memcpy(malloc(bytes), record, bytes);
    }
    pthread_mutex_unlock(&mutex);
}

static void on_work(activity_record_t work) {
#define TIMES .correlation_id = {5, {work.correlation_id}}, .start_timestamp = work.begin_ns, .end_timestamp = work.end_ns
    const char *name = work.op == DISPATCH                  ? work.kernel_name
                       : work.kind == CL_COMMAND_FILL_BUFFER ? "__amd_rocclr_fillBufferAligned"
                       : work.bytes == 0                     ? "__amd_rocclr_copyBuffer"
                                                             : NULL;
    if (name) {
        rocprofiler_buffer_tracing_kernel_dispatch_record_t record = {sizeof record, KIND(KERNEL_DISPATCH), TIMES,
            .dispatch_info = {.agent_id = USED_GPU, .queue_id = {work.queue_id}, .kernel_id = load(name)}};
        return keep(record.kind, &record, sizeof record);
    }
    rocprofiler_buffer_tracing_memory_copy_record_t record = {sizeof record, KIND(MEMORY_COPY),
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST, TIMES, .dst_agent_id = AGENT(0), .src_agent_id = USED_GPU, .bytes = work.bytes};
    if (work.kind == CL_COMMAND_WRITE_BUFFER) {
        record.operation = ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE;
        record.dst_agent_id.handle += 3, record.src_agent_id.handle -= 3;
    }
    keep(record.kind, &record, sizeof record);
}

static void finalize(void) {
    for (int it = 0; it < tool_count; it++) tools[it]->finalize(tools[it]->tool_data);
    EACH(it) it->is_started = 0;
}

static void initialize(rocprofiler_configure_func_t forced) {
    rocprofiler_configure_func_t found[] = {forced, dlsym(RTLD_DEFAULT, "rocprofiler_configure")};
    rocprofiler_client_id_t id = {0};
    state = -1, atexit(finalize);
    for (int it = 0, priority = 0; it < 2; it++)
        if (found[it] && (it == 0 || found[1] != forced) && (tools[tool_count] = found[it](SDK_VERSION, "", priority++, &id)))
            tool_count++;
    for (int it = 0; it < tool_count; it++) tools[it]->initialize(NULL, tools[it]->tool_data);
    state = 1;
}

int rocprofiler_set_api_table(struct tracer *table) {
    if (!state) initialize(NULL);
    return *table = (struct tracer){on_call, on_work}, 0;
}

rocprofiler_status_t rocprofiler_is_initialized(int *status) { return *status = state, OK; }

rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
    if (state) return ROCPROFILER_STATUS_ERROR;
    return setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1), initialize(configure), OK;
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *id) {
    return state == -1 ? id->handle = context_count++, OK : ROCPROFILER_STATUS_ERROR;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t id) { return contexts[id.handle].is_started = 1, OK; }

rocprofiler_status_t rocprofiler_create_buffer(rocprofiler_context_id_t id, size_t bytes, size_t watermark, rocprofiler_buffer_policy_t policy,
                                               rocprofiler_buffer_tracing_cb_t on_buffer, void *data, rocprofiler_buffer_id_t *buffer) {
    CHECK(watermark <= bytes && policy == ROCPROFILER_BUFFER_POLICY_LOSSLESS);
    return contexts[id.handle].on_buffer = on_buffer, buffer->handle = 100 + id.handle, OK;
}

rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t id, rocprofiler_buffer_tracing_kind_t kind,
                                                                  listed_operation *operations, size_t count, rocprofiler_buffer_id_t buffer) {
    CHECK(count == 0 && buffer.handle == 100 + id.handle);
    return contexts[id.handle].kinds |= 1ull << kind, OK;
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t id, rocprofiler_callback_tracing_kind_t kind,
        listed_operation *operations, size_t count, rocprofiler_callback_tracing_cb_t on_symbol, void *data) {
    CHECK(kind == ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT && count == 1);
    CHECK(*operations == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER);
    return contexts[id.handle].on_symbol = on_symbol, OK;
}

rocprofiler_status_t rocprofiler_configure_external_correlation_id_request_service(rocprofiler_context_id_t id,
        const rocprofiler_external_correlation_id_request_kind_t *kinds, size_t count,
        rocprofiler_external_correlation_id_request_cb_t on_request, void *data) {
    CHECK(count == 2 && kinds[0] == REQUEST(MEMORY_COPY) && kinds[1] == REQUEST(KERNEL_DISPATCH));
    return contexts[id.handle].on_request = on_request, OK;
}

rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t buffer) {
    struct context *own = &contexts[buffer.handle - 100];
    pthread_mutex_lock(&mutex);
    if (own->count) own->on_buffer((rocprofiler_context_id_t){0}, buffer, own->headers, own->count, NULL, 0);
    own->count = 0;
    return pthread_mutex_unlock(&mutex), OK;
}

rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
        rocprofiler_query_available_agents_cb_t on_agents, size_t bytes, void *data) {
    rocprofiler_agent_v0_t agents[4];
    const void *list[4];
    CHECK(version == ROCPROFILER_AGENT_INFO_VERSION_0 && bytes <= sizeof *agents);
    for (int it = 0; it < 4; it++) {
        agents[it] = (rocprofiler_agent_v0_t){sizeof *agents, AGENT(it), it ? ROCPROFILER_AGENT_TYPE_GPU : ROCPROFILER_AGENT_TYPE_CPU,
                                              .location_id = (0xbf + it) << 8, .domain = 1};
        list[it] = &agents[it];
    }
    return on_agents(version, list, 4, data);
}

rocprofiler_status_t rocprofiler_get_timestamp(uint64_t *ns) { return *ns = device_ns(), OK; }
