#include <time.h>

/* Two readings in a row are further apart than this only if something came between. */
enum { INTERRUPTION_NS = 300 };

static inline long now_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000 + t.tv_nsec;
}
