/* The device that the stand-ins pretend to have. Work takes its time by the clock alone. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>

/* What programs pass in place of a kernel. */
struct kernel {
    const char *name;
    uint64_t ns;
};

/* And in place of a graph: kernels, up to one without a name. */
typedef struct kernel graph[16];

/* Tracers lose the records of a kernel of this name. */
#define LOST "lost"
#define MS 1000000ull
#define FOREVER (1000000 * MS)
#define DEVICES 2
#define STREAMS 1024
/* Copies and fills take a nanosecond a byte. Streams are their numbers, cast. */
#define STREAM(number) ((void *)(long)(number))

struct span {
    uint64_t start, end;
};

static inline uint64_t device_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

static inline struct span occupy(uint64_t *busy_until, uint64_t ns) {
    uint64_t earliest = device_ns() + 5000, start = *busy_until > earliest ? *busy_until : earliest;
    return (struct span){start, *busy_until = start + ns};
}

static inline void await_streams(const uint64_t *busy_until, int count) {
    for (int stream = 0; stream < count; stream++)
        while (busy_until[stream] && device_ns() <= busy_until[stream])
            nanosleep(&(struct timespec){0, 100000}, NULL);
}
