/* Calls that come by the million. The argument names a case. */
#include "../check.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define IS(name) (!strcmp(argv[1], name))

static int rank, word;

/* An operation that takes as many microseconds as the input says. */
static void spin(void *in, void *out, int *count, MPI_Datatype *type) {
    if (*(int *)in == 0) return;
    for (double end = MPI_Wtime() + *(int *)in / 1e6; MPI_Wtime() < end;) continue;
}

static void queries(long rounds) {
    for (long i = 0; i < rounds; i++) {
        MPI_Comm_rank(WORLD, &word); /* each */
        if (i % 3 == 0) MPI_Comm_rank(WORLD, &rank); /* third */
        if (i % 7 == 0) MPI_Type_size(MPI_INT, &word);
        if (i % 2 == 0) MPI_Iprobe(0, 0, WORLD, &word, MPI_STATUS_IGNORE);
    }
}

/* One call in `period` takes `slow` microseconds. Prints the seconds that the loop took. */
static void reductions(long calls, long period, int usual, int slow) {
    MPI_Op op;
    MPI_Op_create(spin, 1, &op);
    double start = MPI_Wtime();
    for (long i = 1; i <= calls; i++) MPI_Reduce_local(i % period ? &usual : &slow, &word, 1, MPI_INT, op);
    printf("%f\n", MPI_Wtime() - start);
}

static void ping(long rounds, int tags) {
    for (long i = 0; i < rounds; i++)
        MPI_Sendrecv(&rank, 1, MPI_INT, !rank, i % tags, &word, 1, MPI_INT, !rank, i % tags, WORLD,
                     MPI_STATUS_IGNORE);
}

/* A receive of anything stays posted, so no later one can be named until it is complete. */
static void wildcards(int count) {
    MPI_Request first;
    int control;
    if (rank == 0) MPI_Irecv(&control, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first);
    if (rank == 1) MPI_Send(&word, 1, MPI_INT, 0, count, WORLD);
    for (int tag = 0; tag < count; tag++) {
        if (rank == 0) MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, tag, WORLD, MPI_STATUS_IGNORE);
        if (rank == 1) MPI_Send(&word, 1, MPI_INT, 0, tag, WORLD);
    }
    if (rank == 0) MPI_Wait(&first, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (IS("queries")) queries(2100000);
    if (IS("uneven")) reductions(300000, 16, 0, 20);
    if (IS("long")) reductions(5000000, 1000000, 0, 30000);
    if (IS("crash")) {
        queries(500000);
        for (long i = 0;; i++) MPI_Comm_size(WORLD, i < 500000 ? &word : (int *)8);
    }
    if (IS("tags")) ping(atol(argv[2]), 1 << 30);
    if (IS("wildcards")) wildcards(atoi(argv[2]));
    if (IS("middle")) {
        ping(1000000, 1);
        if (rank == 1) usleep(500000), MPI_Send(&word, 1, MPI_INT, 0, 1, WORLD);
        if (rank == 0) MPI_Recv(&word, 1, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE); /* planted */
        ping(1000000, 1);
    }
    MPI_Finalize();
}
