/* How the stand-ins for CUDA's driver, runtime and CUPTI reach each other. */
#include "device.h"
#include <cupti.h>

struct work {
    CUpti_ActivityKind kind;
    const char *name;
    uint64_t bytes, address;
    int direction;
    uint32_t device, stream, correlation;
    struct span span;
};

struct tool {
    void (*on_call)(int domain, int id, int site, const void *parameters, int *result, uint32_t);
    void (*on_work)(const struct work *);
};

/* The driver serves one copy of CUPTI. */
extern struct tool stand_in_tool;
extern int stand_in_has_started, stand_in_has_context;
typedef void announce(int domain, int id, int site, const void *parameters, int *result);

/* Tells the tool of a call, before and after `work` gives its result. */
#define ANNOUNCED(announce, domain, id, parameters, work)                                          \
    int result = 0;                                                                                \
    announce(domain, id, CUPTI_API_ENTER, parameters, &result);                                    \
    result = work;                                                                                 \
    announce(domain, id, CUPTI_API_EXIT, parameters, &result);                                     \
    return result
