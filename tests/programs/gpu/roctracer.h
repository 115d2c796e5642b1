/* What the stand-ins for HIP and ROCTracer share. Debian has no ROCTracer, so its types are
   declared here, as of its version 4.1. */
#include "device.h"

enum { HIP_OPS = 2, HIP_API = 3 };
enum { DISPATCH, COPY };

typedef struct {
    uint32_t domain, kind, op;
    struct {
        uint64_t correlation_id, begin_ns, end_ns;
    };
    int device_id;
    uint64_t queue_id;
    union {
        size_t bytes;
        const char *kernel_name;
    };
} activity_record_t;

struct tracer {
    /* Returns the call's number, or 0 if it is not traced. */
    uint64_t (*on_call)(const char *name);
    void (*on_work)(activity_record_t);
};

extern struct tracer stand_in_tracer;
