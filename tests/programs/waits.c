/* Each kind of wait, a known number of times, among many locks that need none. */
#include "check.h"
#include <stdatomic.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, robust;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static atomic_int waiter;

static void *lock_mutex(void *unused) {
    waiter = gettid();
    CHECK(!pthread_mutex_lock(&mutex) && !pthread_mutex_unlock(&mutex));
    return unused;
}

static void *lock_to_read(void *unused) {
    waiter = gettid();
    CHECK(!pthread_rwlock_rdlock(&rwlock) && !pthread_rwlock_unlock(&rwlock));
    return unused;
}

static void *die_holding(void *unused) {
    pthread_mutex_lock(&robust);
    return unused;
}

/* Starts a thread, and returns once it sleeps in the kernel. */
static pthread_t start_blocked(void *(*routine)(void *)) {
    pthread_t thread;
    char path[64], state = 0;
    waiter = 0;
    pthread_create(&thread, NULL, routine, NULL);
    while (!waiter) usleep(1000);
    sprintf(path, "/proc/self/task/%d/stat", waiter);
    while (state != 'S') {
        usleep(20000);
        FILE *stat = fopen(path, "r");
        CHECK(fscanf(stat, "%*d %*s %c", &state) == 1);
        fclose(stat);
    }
    return thread;
}

int main(void) {
    for (int i = 0; i < 1000; i++) {
        CHECK(!pthread_mutex_lock(&mutex) && !pthread_mutex_unlock(&mutex));
        CHECK(!pthread_rwlock_wrlock(&rwlock) && !pthread_rwlock_unlock(&rwlock));
    }

    pthread_mutex_lock(&mutex);
    pthread_t thread = start_blocked(lock_mutex);
    pthread_mutex_unlock(&mutex);
    pthread_join(thread, NULL);
    pthread_rwlock_wrlock(&rwlock);
    thread = start_blocked(lock_to_read);
    pthread_rwlock_unlock(&rwlock);
    pthread_join(thread, NULL);

    /* With the obsolete version of pthread_cond_*, the clock would be ignored. */
    pthread_cond_t condition;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&condition, &monotonic);
    struct timespec deadline, after;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec++, deadline.tv_nsec = 0;
    pthread_mutex_lock(&mutex);
    CHECK(pthread_cond_timedwait(&condition, &mutex, &deadline) == ETIMEDOUT);
    clock_gettime(CLOCK_MONOTONIC, &after);
    CHECK(after.tv_sec >= deadline.tv_sec);

    sem_t empty;
    sem_init(&empty, 0, 0);
    CHECK(sem_timedwait(&empty, &deadline) == -1 && errno == ETIMEDOUT);
    errno = 77;
    tick();
    CHECK(errno == 77);

    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&robust, &attributes);
    pthread_create(&thread, NULL, die_holding, NULL);
    pthread_join(thread, NULL);
    CHECK(pthread_mutex_lock(&robust) == EOWNERDEAD && !pthread_mutex_unlock(&robust));
    for (int i = 0; i < 2; i++) CHECK(pthread_mutex_lock(&robust) == ENOTRECOVERABLE);
}
