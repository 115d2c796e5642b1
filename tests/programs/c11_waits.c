/* Each of C11's waits once, among many locks that need none. */
#include "check.h"
#include <threads.h>

static mtx_t mutex;
static cnd_t condition;

static int times_out(void *past) {
    return mtx_timedlock(&mutex, past);
}

static int signals(void *unused) {
    CHECK(mtx_lock(&mutex) == thrd_success && cnd_signal(&condition) == thrd_success);
    return mtx_unlock(&mutex);
}

int main(void) {
    struct timespec past = {1};
    thrd_t thread;
    int result;
    mtx_init(&mutex, mtx_timed), cnd_init(&condition);
    for (int i = 0; i < 1000; i++) CHECK(!mtx_lock(&mutex) && !mtx_unlock(&mutex));
    mtx_lock(&mutex);
    thrd_create(&thread, times_out, &past);
    CHECK(thrd_join(thread, &result) == thrd_success && result == thrd_timedout);
    CHECK(cnd_timedwait(&condition, &mutex, &past) == thrd_timedout);
    /* glibc marks a mutex that has a waiter with a 2, as it does one that a wait has taken back. */
    mtx_unlock(&mutex), mtx_lock(&mutex);
    thrd_create(&thread, signals, NULL);
    while (*(volatile int *)&mutex != 2) usleep(1000);
    CHECK(cnd_wait(&condition, &mutex) == thrd_success && thrd_join(thread, NULL) == thrd_success);
}
