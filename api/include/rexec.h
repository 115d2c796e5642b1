/* Regions, counters and metadata for the rexec profiler, in C and C++.
 *
 * There is no library to link, and without rexec each call does nothing. Before glibc 2.34, link
 * with -ldl. Any thread may call these. Names are copied. */
#ifndef REXEC_H
#define REXEC_H

#include <dlfcn.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void rexec_annotator_(int, const char *, size_t, const char *, size_t, double);

static __inline__ void rexec_annotate_(int action, const char *name, const char *text, double number) {
    /* The address of `found` itself stands for none. */
    static void *found;
    void *address = __atomic_load_n(&found, __ATOMIC_RELAXED);
    rexec_annotator_ *annotate;
    if (!address) {
        /* Null is RTLD_DEFAULT, which needs _GNU_SOURCE. */
        address = dlsym(NULL, "rexec_annotate_v1");
        if (!address) {
            dlerror();
            address = &found;
        }
        __atomic_store_n(&found, address, __ATOMIC_RELAXED);
    }
    if (address != &found) {
        memcpy(&annotate, &address, sizeof address);
        annotate(action, name, name ? strlen(name) : 0, text, text ? strlen(text) : 0, number);
    }
}

/* Regions nest, and each ends on the thread that began it. */
static __inline__ void rexec_region_begin(const char *name) { rexec_annotate_(1, name, NULL, 0); }
static __inline__ void rexec_region_end(const char *name) { rexec_annotate_(2, name, NULL, 0); }

/* Adds a value to the counter's statistics and to its track. */
static __inline__ void rexec_counter(const char *name, double value) {
    rexec_annotate_(3, name, NULL, value);
}

/* A key keeps the last value that the process gives it. */
static __inline__ void rexec_metadata(const char *key, const char *value) {
    rexec_annotate_(4, key, value, 0);
}

/* For the whole process. They do not nest. */
static __inline__ void rexec_pause(void) { rexec_annotate_(5, NULL, NULL, 0); }
static __inline__ void rexec_resume(void) { rexec_annotate_(6, NULL, NULL, 0); }

#ifdef __cplusplus
}

#include <string>

/* A region that lasts as long as the object. glibc's function rexec() rules a namespace out. */
class rexec_region {
  public:
    explicit rexec_region(const std::string &name) : name_(name) { rexec_region_begin(name_.c_str()); }
    ~rexec_region() { rexec_region_end(name_.c_str()); }

  private:
    rexec_region(const rexec_region &);
    rexec_region &operator=(const rexec_region &);
    const std::string name_;
};
#endif

#endif
