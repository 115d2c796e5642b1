/* The cost of a call while several threads make it, each as fast as it can.
 *
 *   threads query|message|heap CALLS THREADS
 *
 * Prints the threads' mean of nanoseconds per call. Each sends its messages to its own rank, on a
 * communicator of its own.
 */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *mode;
static long calls;
static pthread_barrier_t ready;

struct job {
    MPI_Comm comm;
    double seconds;
};

static void *work(void *argument) {
    struct job *job = argument;
    void *volatile live[1024] = {0};
    unsigned state = 1;
    int word = 0, other;
    pthread_barrier_wait(&ready);
    double start = MPI_Wtime();
    if (!strcmp(mode, "query")) {
        for (long i = 0; i < calls; i++) MPI_Comm_rank(MPI_COMM_WORLD, &word);
    } else if (!strcmp(mode, "message")) {
        for (long i = 0; i < calls; i += 3) {
            MPI_Request request;
            MPI_Irecv(&other, 1, MPI_INT, 0, 7, job->comm, &request);
            MPI_Send(&word, 1, MPI_INT, 0, 7, job->comm);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
    } else {
        for (long i = 0; i < calls; i += 2) {
            state = state * 1664525u + 1013904223u;
            free(live[state >> 22]);
            live[state >> 22] = malloc(16 + (state >> 8 & 255));
        }
    }
    job->seconds = MPI_Wtime() - start;
    return NULL;
}

int main(int argc, char **argv) {
    int provided, count = argc == 4 ? atoi(argv[3]) : 0;
    if (count < 1) return fputs("usage: threads query|message|heap CALLS THREADS\n", stderr), 2;
    mode = argv[1], calls = atol(argv[2]);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    pthread_t threads[count];
    struct job jobs[count];
    double total = 0;
    pthread_barrier_init(&ready, NULL, count);
    for (int i = 0; i < count; i++) MPI_Comm_dup(MPI_COMM_WORLD, &jobs[i].comm);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, work, &jobs[i]);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL), total += jobs[i].seconds;
    printf("%s %.2f ns/call\n", mode, total / count * 1e9 / calls);
    MPI_Finalize();
}
