/* Two threads: see knob.h. */
#include "knob.h"
#include <omp.h>

static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int items;

static void put(void) {
    pthread_mutex_lock(&mutex);
    items++;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&changed);
}

static void take(void) {
    pthread_mutex_lock(&mutex);
    while (!items) pthread_cond_wait(&changed, &mutex);
    items--;
    pthread_mutex_unlock(&mutex);
}

static void *work(void *is_second) {
    WAY("off_path") is_second ? fixed(800 * MS) : tuned(500 * MS);
    WAY("second_path") STEPS(40) {
        is_second ? fixed(14 * MS) : tuned(20 * MS);
        pthread_barrier_wait(&barrier);
    }
    WAY("lock") STEPS(40) {
        fixed(3 * MS);
        pthread_mutex_lock(&mutex);
        tuned(10 * MS);
        pthread_mutex_unlock(&mutex);
    }
    WAY("condition") STEPS(40) is_second ? (take(), fixed(8 * MS)) : (tuned(20 * MS), put());
    WAY("uneven_threads") uneven(!is_second, 550 * MS);
    /* Nothing tells what ends these waits. */
    WAY("deadline") {
        if (!is_second) tuned(600 * MS), put();
        pthread_mutex_lock(&mutex);
        while (!items) pthread_cond_timedwait(&changed, &mutex, &(struct timespec){time(NULL) + 60});
        pthread_mutex_unlock(&mutex);
    }
    WAY("brief") tuned(30 * MS);
    return NULL;
}

/* Only the first thread has this on its stack. */
static OWN_FRAME void solve(void) {
#pragma omp parallel num_threads(2)
    tuned((omp_get_thread_num() ? 14 : 10) * MS), STAY();
    STAY();
}

int main(int argc, char **argv) {
    read_knob(argv);
    const double start = wall_seconds();
    WAY("openmp") STEPS(40) fixed(6 * MS), solve();
    else WAY("uneven_openmp") STEPS(40) {
        fixed(5 * MS);
#pragma omp parallel num_threads(2)
        uneven(omp_get_thread_num() == step % 2, 10 * MS);
    }
    else {
        pthread_t threads[2];
        pthread_barrier_init(&barrier, NULL, 2);
        for (long it = 0; it < 2; it++) pthread_create(&threads[it], NULL, work, (void *)it);
        for (long it = 0; it < 2; it++) pthread_join(threads[it], NULL);
    }
    printf("%f\n", wall_seconds() - start);
}
