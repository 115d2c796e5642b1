/* What the stand-ins use of rocprofiler-sdk's headers, for SDK_VERSION. No package of Debian's or
   conda-forge's has those. With AMDS_HEADERS the real ones are included in place of this. */
#ifdef AMDS_HEADERS
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
#include <rocprofiler-sdk/context.h>
#include <rocprofiler-sdk/external_correlation.h>
#include <rocprofiler-sdk/registration.h>
#else
#include <stddef.h>
#include <stdint.h>

enum {
    ROCPROFILER_STATUS_SUCCESS,
    ROCPROFILER_STATUS_ERROR,
    ROCPROFILER_AGENT_INFO_VERSION_0 = 1,
    ROCPROFILER_AGENT_TYPE_CPU = 1,
    ROCPROFILER_AGENT_TYPE_GPU,
    ROCPROFILER_BUFFER_CATEGORY_TRACING = 1,
    ROCPROFILER_BUFFER_POLICY_LOSSLESS = 2,
    ROCPROFILER_BUFFER_TRACING_MEMORY_COPY = 10,
    ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH,
    ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY = 10,
    ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH,
    ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT = 10,
    ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER = 2,
    ROCPROFILER_CALLBACK_PHASE_LOAD = 1,
    ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE = 2,
    ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST,
};

typedef uint32_t rocprofiler_status_t, rocprofiler_buffer_policy_t, rocprofiler_agent_version_t,
    rocprofiler_buffer_tracing_kind_t, rocprofiler_callback_tracing_kind_t,
    rocprofiler_external_correlation_id_request_kind_t;
typedef int32_t rocprofiler_tracing_operation_t;
typedef struct { uint64_t handle; } handle, rocprofiler_context_id_t, rocprofiler_buffer_id_t;
typedef struct { uint64_t value; } rocprofiler_user_data_t;
typedef struct { uint64_t words[3]; } rocprofiler_client_id_t;
typedef struct { uint32_t category, kind; void *payload; } rocprofiler_record_header_t;

typedef struct {
    size_t size;
    int (*initialize)(void (*)(rocprofiler_client_id_t), void *);
    void (*finalize)(void *);
    void *tool_data;
} rocprofiler_tool_configure_result_t;

#define TIMED                                                                                      \
    uint64_t size;                                                                                 \
    uint32_t kind, operation;                                                                      \
    struct { uint64_t internal; rocprofiler_user_data_t external; } correlation_id;                \
    uint64_t thread_id, start_timestamp, end_timestamp

typedef struct {
    TIMED;
    struct { uint64_t size; handle agent_id, queue_id; uint64_t kernel_id; } dispatch_info;
} rocprofiler_buffer_tracing_kernel_dispatch_record_t;

typedef struct {
    TIMED;
    handle dst_agent_id, src_agent_id;
    uint64_t bytes;
} rocprofiler_buffer_tracing_memory_copy_record_t;

typedef struct {
    uint64_t context_and_thread[2], correlation_id[SDK_VERSION < 10000 ? 2 : 3];
    uint32_t kind, operation, phase;
    void *payload;
} rocprofiler_callback_tracing_record_t;

typedef struct {
    uint64_t size, kernel_id, code_object_id;
    const char *kernel_name;
} rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

typedef struct {
    uint64_t size;
    handle id;
    uint32_t type, other[22], location_id, domain;
} rocprofiler_agent_v0_t;

typedef rocprofiler_tool_configure_result_t *(*rocprofiler_configure_func_t)(uint32_t, const char *, uint32_t, rocprofiler_client_id_t *);
typedef void (*rocprofiler_buffer_tracing_cb_t)(handle, handle, rocprofiler_record_header_t **, size_t, void *, uint64_t);
typedef void (*rocprofiler_callback_tracing_cb_t)(rocprofiler_callback_tracing_record_t, rocprofiler_user_data_t *, void *);
typedef int (*rocprofiler_external_correlation_id_request_cb_t)(uint64_t, handle, uint32_t, int32_t, uint64_t, rocprofiler_user_data_t *, void *);
typedef rocprofiler_status_t (*rocprofiler_query_available_agents_cb_t)(uint32_t, const void **, size_t, void *);

rocprofiler_status_t rocprofiler_is_initialized(int *), rocprofiler_force_configure(rocprofiler_configure_func_t),
    rocprofiler_create_context(handle *), rocprofiler_start_context(handle),
    rocprofiler_create_buffer(handle, size_t, size_t, uint32_t, rocprofiler_buffer_tracing_cb_t, void *, handle *);
#endif

/* The first releases take lists that are not constant. */
#if defined AMDS_HEADERS && SDK_VERSION < 500
typedef rocprofiler_tracing_operation_t listed_operation;
#else
typedef const rocprofiler_tracing_operation_t listed_operation;
#endif

rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t, rocprofiler_buffer_tracing_kind_t,
                                                                  listed_operation *, size_t, rocprofiler_buffer_id_t);
