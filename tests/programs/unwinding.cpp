// Every way to leave a wrapped call without returning from it.
#include "check.h"
#include <setjmp.h>
#include <stdexcept>
#include <sys/time.h>

struct Announce {
    const char *what;
    ~Announce() { tick(), puts(what); }
};


static sigjmp_buf escape;

static void *exits(void *) {
    Announce announce{"destructor ran after pthread_exit"};
    pthread_exit((void *)7);
}

static void *is_cancelled(void *) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    Announce announce{"destructor ran after cancellation"};
    pthread_mutex_lock(&mutex);
    for (;;) pthread_cond_wait(&condition, &mutex);
}

static void interrupt_a_wait(void (*handler)(int)) {
    struct sigaction action = {};
    action.sa_handler = handler, action.sa_flags = SA_NODEFER;
    sigaction(SIGALRM, &action, nullptr);
    itimerval soon = {{0, 0}, {0, 300000}};
    setitimer(ITIMER_REAL, &soon, nullptr);
#if !__GLIBC_PREREQ(2, 23)
    // This glibc's barrier has no unwind table.
    pthread_mutex_t never_unlocked = PTHREAD_MUTEX_INITIALIZER;
    int (*volatile lock)(pthread_mutex_t *) = pthread_mutex_lock;
    lock(&never_unlocked), lock(&never_unlocked);
#else
    // Through a pointer, so that the compiler does not assume that it cannot throw.
    int (*volatile wait)(pthread_barrier_t *) = pthread_barrier_wait;
    // Unlike a semaphore's wait, this one leaves no clean-up handler of glibc's behind.
    pthread_barrier_t never_reached;
    pthread_barrier_init(&never_reached, nullptr, 2);
    wait(&never_reached);
#endif
}

int main() {
    pthread_t thread;
    void *result;
    
    pthread_create(&thread, nullptr, exits, nullptr);
    CHECK(!pthread_join(thread, &result) && result == (void *)7);
    pthread_create(&thread, nullptr, is_cancelled, nullptr);
    pthread_cancel(thread);
    CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);

    try {
        interrupt_a_wait([](int) { throw std::runtime_error("exception was caught"); });
    } catch (const std::exception &error) {
        puts(error.what());
    }
    if (!sigsetjmp(escape, 1)) interrupt_a_wait([](int) { siglongjmp(escape, 1); });
    tick();
    Announce announce{"destructor ran in main"};
    pthread_exit(nullptr);
}
