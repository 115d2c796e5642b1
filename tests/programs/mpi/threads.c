/* Three threads a rank make their own communicators at once, and use equal envelopes on them. */
#include <pthread.h>

#include "truth.h"

static MPI_Comm parents[3];
static MPI_Request left_over[3];
static int late[3];

static void *work(void *argument) {
    const int me = (long)argument;
    int out[4] = {rank}, in[4];
    MPI_Comm reversed;
    MPI_Comm_split(parents[me], 0, -rank, &reversed);
    for (int step = 0; step < 5; step++) {
        MPI_Sendrecv(out, me + 1, MPI_INT, rank, 1, in, 4, MPI_INT, MPI_ANY_SOURCE, 1, reversed,
                     MPI_STATUS_IGNORE);
        sent(right, 1, 4 * (me + 1));
        CHECK(in[0] == left);
    }
    MPI_Irecv(&late[me], 1, MPI_INT, MPI_ANY_SOURCE, 2, reversed, &left_over[me]);
    MPI_Send(&rank, 1, MPI_INT, rank, 2, reversed);
    sent(right, 2, 4);
    return NULL;
}

int main(void) {
    int level;
    pthread_t threads[3];
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    CHECK(level == MPI_THREAD_MULTIPLE);
    open_truth(WORLD);
    for (int i = 0; i < 3; i++) MPI_Comm_dup(WORLD, &parents[i]);
    for (long i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, (void *)(rank ? 2 - i : i));
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
    MPI_Waitall(3, left_over, MPI_STATUSES_IGNORE);
    CHECK(late[0] == left && late[2] == left);
    MPI_Finalize();
}
