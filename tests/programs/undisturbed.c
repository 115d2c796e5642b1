/* Does what a sampling signal would disturb, and checks that none does. */
#include "check.h"
#include <limits.h>
#include <poll.h>
#include <sys/time.h>
#include <sys/wait.h>

static volatile int own_ticks;
static void count(int signal) { own_ticks++; }

OWN_FRAME void never_interrupted(void) {
    for (int i = 0; i < 200; i++) {
        BURN(0.001);
        struct timespec brief = {0, 100000};
        CHECK(!nanosleep(&brief, NULL) && !ppoll(NULL, 0, &brief, NULL));
    }
}

OWN_FRAME void with_own_profiling_timer(void) {
    struct itimerval often = {{0, 10000}, {0, 10000}}, never = {0};
    signal(SIGPROF, count), setitimer(ITIMER_PROF, &often, NULL);
    BURN(0.2);
    setitimer(ITIMER_PROF, &never, NULL);
    CHECK(own_ticks >= 1 && own_ticks <= 45);
}

OWN_FRAME void with_every_signal_blocked(void) {
    sigset_t all, before;
    struct timespec none = {0};
    for (int number = 1; number <= SIGRTMAX; number++) signal(number, SIG_DFL);
    sigfillset(&all), sigprocmask(SIG_BLOCK, &all, &before);
    BURN(0.1);
    CHECK(sigtimedwait(&all, NULL, &none) == -1 && errno == EAGAIN);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void *cancelled(void *unused) {
    for (;;) pause();
}

OWN_FRAME void after_cancellations(void) {
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, cancelled, NULL), usleep(20000), pthread_cancel(thread);
        CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
    }
    BURN(0.1);
}

OWN_FRAME void *on_a_small_stack(void *unused) {
    volatile char used[3000];
    used[0] = 1;
    void *volatile block = malloc(1 << 20);
    free(block);
    BURN(0.1);
    return NULL;
}

OWN_FRAME void in_a_child(void) { BURN(0.1); }

int main(void) {
    never_interrupted(), with_own_profiling_timer(), with_every_signal_blocked();
    after_cancellations();
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small), pthread_attr_setstacksize(&small, 16384);
    CHECK(!pthread_create(&thread, &small, on_a_small_stack, NULL) && !pthread_join(thread, NULL));
    int status;
    if (!fork()) in_a_child(), _exit(0);
    CHECK(wait(&status) > 0 && status == 0);
    for (int i = 0; i < 30; i++) {
        if (!fork()) {
            BURN(0.002);
            execl("/bin/true", "true", NULL);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
    printf("%d %d\n", SIGRTMAX, dup(0));
}
