/* many_threads TOGETHER ROUNDS: thread i makes i % 7 + 1 calls, and all of a round are alive at once. */
#include "check.h"

static pthread_barrier_t all_alive;

static void *worker(void *index) {
    for (long i = 0; i <= (long)index % 7; i++) tick();
    pthread_barrier_wait(&all_alive);
    return index;
}

int main(int argc, char **argv) {
    long together = atol(argv[1]), rounds = atol(argv[2]);
    pthread_t threads[together];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_barrier_init(&all_alive, NULL, together);
    for (long first = 0; first < rounds * together; first += together) {
        for (long i = 0; i < together; i++)
            CHECK(!pthread_create(&threads[i], &small, worker, (void *)(first + i)));
        for (long i = 0; i < together; i++) {
            void *result;
            CHECK(!pthread_join(threads[i], &result) && (long)result == first + i);
        }
    }
}
