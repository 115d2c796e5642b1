/* A program's own tool. It forces itself on the SDK as it is loaded, as PyTorch's does, and will
   only be the first. */
#include "rocprofiler.h"
#include <stdio.h>

rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t);
static rocprofiler_buffer_id_t buffer;
static size_t seen;

static void count(rocprofiler_context_id_t a, rocprofiler_buffer_id_t b, rocprofiler_record_header_t **c,
                  size_t records, void *d, uint64_t e) {
    seen += records;
}

static int initialize(void (*end_early)(rocprofiler_client_id_t), void *data) {
    rocprofiler_context_id_t context;
    rocprofiler_create_context(&context);
    rocprofiler_create_buffer(context, 4096, 2048, ROCPROFILER_BUFFER_POLICY_LOSSLESS, count, NULL, &buffer);
    rocprofiler_configure_buffer_tracing_service(context, ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, NULL, 0, buffer);
    return rocprofiler_start_context(context);
}

static void finalize(void *name) { rocprofiler_flush_buffer(buffer), printf("%s saw %zu dispatches\n", (char *)name, seen); }

rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t version, const char *text, uint32_t priority,
                                                           rocprofiler_client_id_t *id) {
    static rocprofiler_tool_configure_result_t tool = {sizeof tool, initialize, finalize, "the tool"};
    return priority ? NULL : &tool;
}

__attribute__((constructor)) static void force(void) {
    int state;
    rocprofiler_is_initialized(&state);
    if (state == 0) rocprofiler_force_configure(rocprofiler_configure);
}
