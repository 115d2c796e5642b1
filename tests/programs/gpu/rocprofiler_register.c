/* A stand-in for rocprofiler-register. Like the real one, it aborts if there is a tool and no SDK. */
#include "../check.h"
#include <dlfcn.h>
#include <stdint.h>

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables,
                                           uint64_t count, void *id) {
    if (!dlsym(RTLD_DEFAULT, "rocprofiler_configure") && !getenv("ROCPROFILER_REGISTER_FORCE_LOAD")) return 1;
    int (*hand_on)(void *) = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    if (!hand_on) hand_on = dlsym(dlopen("librocprofiler-sdk.so", RTLD_NOW | RTLD_GLOBAL), "rocprofiler_set_api_table");
    return CHECK(hand_on), hand_on(*tables);
}
