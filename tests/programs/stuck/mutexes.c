/* Two threads take two mutexes in opposite orders. With an argument, one only keeps its first. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t mutexes[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold_one;
static int is_only_slow;

static void *take_both(void *argument) {
    long first = (long)argument;
    pthread_mutex_lock(&mutexes[first]);
    pthread_barrier_wait(&both_hold_one);
    if (first) puts("begun"), fflush(stdout);
    if (first && is_only_slow) pause();
    pthread_mutex_lock(&mutexes[!first]); /* second */
    return puts("took both"), NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[2];
    is_only_slow = argc > 1;
    pthread_barrier_init(&both_hold_one, NULL, 2);
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, take_both, (void *)i);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
}
