// Computes at the end of each kind of stack that is hard to follow.
#include "check.h"
#include <alloca.h>
#include <ucontext.h>

#define PLAIN extern "C" OWN_FRAME
PLAIN void burn() { BURN(0.1); }

namespace solver {
template <class T> struct Grid {
    OWN_FRAME void relax(int) { burn(), ({ STAY(); }); }
};
}

PLAIN void pong(int depth);
PLAIN void ping(int depth) { depth ? pong(depth - 1) : burn(); STAY(); }
PLAIN void pong(int depth) { ping(depth - 1); STAY(); }
PLAIN void deep() { ping(1000); STAY(); }
PLAIN void very_deep() { ping(20000); STAY(); }

PLAIN void large_frame() {
    char space[5 << 20];
    __asm__ volatile("" ::"r"(space));
    burn();
    STAY();
}

PLAIN void realigned(int bytes) {
    alignas(128) char aligned[128];
    __asm__ volatile("" ::"r"(aligned), "r"(alloca(bytes)));
    burn();
    STAY();
}

PLAIN void handler(int) { burn(); STAY(); }
PLAIN void signalled(int flags) {
    static char space[1 << 16];
    stack_t stack = {space, 0, sizeof space};
    struct sigaction action = {};
    action.sa_handler = handler, action.sa_flags = flags;
    sigaltstack(&stack, nullptr), sigaction(SIGUSR1, &action, nullptr), raise(SIGUSR1);
    STAY();
}
PLAIN void on_own_stack() { signalled(0); STAY(); }
PLAIN void on_other_stack() { signalled(SA_ONSTACK); STAY(); }

PLAIN void reads_clock() {
    timespec now;
    for (double end = cpu_seconds() + 0.2; cpu_seconds() < end;)
        for (int i = 0; i < 10000; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

PLAIN void coroutine() { burn(); STAY(); }
PLAIN void switches_stack() {
    static char space[1 << 16];
    ucontext_t here, there;
    getcontext(&there);
    there.uc_stack = {space, 0, sizeof space}, there.uc_link = &here;
    makecontext(&there, coroutine, 0), swapcontext(&here, &there);
}

PLAIN void *worker(void *) { burn(); STAY(); return nullptr; }

int main() {
    solver::Grid<double>().relax(1);
    deep(), very_deep(), large_frame(), realigned(100), on_own_stack(), on_other_stack();
    reads_clock(), switches_stack();
    pthread_t thread;
    pthread_create(&thread, nullptr, worker, nullptr), pthread_join(thread, nullptr);
}
