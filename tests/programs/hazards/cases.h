/* A program of many small cases, of which its first argument names the one to run. */
#include "../check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

static void (*chosen)(void);
/* Those after the case's name. */
static char **arguments;

/* A second argument tells the test how the process ends: its status, or minus its signal. */
#define CASE(name, ...)                                                           \
    static void name(void);                                                       \
    __attribute__((constructor)) static void offer_##name(int argc, char **argv) { \
        if (argc > 1 && !strcmp(argv[1], #name)) chosen = name;                   \
    }                                                                             \
    OWN_FRAME static void name(void)

int main(int argc, char **argv) {
    CHECK(chosen);
    arguments = argv + 2;
    chosen();
    puts("done");
}

static inline pthread_t start(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, routine, argument));
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    CHECK(!pthread_join(thread, &result));
    return result;
}

static inline int status_of(pid_t child) {
    int status;
    CHECK(child > 0 && waitpid(child, &status, __WALL) == child);
    return status;
}

/* rexec takes the stack of a block this large. */
#define LARGE (1 << 20)

static inline void allocate(size_t size) {
    void *volatile block = malloc(size);
    CHECK(block);
    free(block);
}

/* Gives every source something to record. */
static inline void *work(void *unused) {
    tick(), allocate(24), allocate(LARGE);
    CHECK(write(1, "", 0) == 0);
    BURN(0.02);
    return unused;
}

/* It has an inaccessible page below it. */
static inline char *guarded_stack(size_t size) {
    char *guard = (char *)mmap(NULL, 4096 + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(guard + 4096, size, PROT_READ | PROT_WRITE));
    return guard + 4096;
}

static inline struct timespec in_milliseconds(clockid_t clock, long milliseconds) {
    struct timespec time;
    clock_gettime(clock, &time);
    long nanoseconds = time.tv_nsec + milliseconds * 1000000;
    time.tv_sec += nanoseconds / 1000000000, time.tv_nsec = nanoseconds % 1000000000;
    return time;
}
