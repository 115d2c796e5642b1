/* random_calls SEED: two threads of each rank follow a plan that all ranks draw alike.
 *
 * Each writes log.RANK.THREAD, with a line `call NAME` for each of its calls, `send PEER BYTES` for each
 * message that went, and `receive PEER BYTES` for each that came. No two messages have one size. */
#include "../check.h"
#include <mpi.h>

#define STEPS 150
#define CALL(name, ...) (fputs("call " #name "\n", self.log), name(__VA_ARGS__))

static int rank, size, seed, key;
static MPI_Comm comms[2];
static __thread struct {
    FILE *log;
    MPI_Comm comm;
    unsigned dice;
    int bytes;
    char buffers[3][4096];
} self;

static int roll(int sides) { return rand_r(&self.dice) % sides; }

static void note_arrival(MPI_Status *status) {
    int bytes;
    CALL(MPI_Get_count, status, MPI_CHAR, &bytes);
    fprintf(self.log, "receive %d %d\n", status->MPI_SOURCE, bytes);
}

/* Perhaps a send that fails, and then two that go. */
static void send_two(int to, int tag, int mishap, int bytes) {
    MPI_Request requests[2];
    if (mishap == 0) CHECK(CALL(MPI_Send, self.buffers[0], -1, MPI_CHAR, to, tag, self.comm) != MPI_SUCCESS);
    for (int i = 0; i < 2; i++) {
        CALL(MPI_Isend, self.buffers[i], bytes + i, MPI_CHAR, to, tag, self.comm, &requests[i]);
        fprintf(self.log, "send %d %d\n", to, bytes + i);
    }
    CALL(MPI_Waitall, 2, requests, MPI_STATUSES_IGNORE);
}

static void receive_two(int from, int tag, int mishap, int order) {
    MPI_Request requests[2];
    MPI_Status status;
    if (mishap == 1) CHECK(CALL(MPI_Recv, self.buffers[0], -1, MPI_CHAR, from, tag, self.comm, &status) != MPI_SUCCESS);
    for (int i = 0; i < 2; i++) CALL(MPI_Irecv, self.buffers[i], 4096, MPI_CHAR, from, tag, self.comm, &requests[i]);
    for (int i = 0; i < 2; i++) CALL(MPI_Wait, &requests[i ^ order], &status), note_arrival(&status);
}

static void transfer(void) {
    int from = roll(size), to = (from + 1 + roll(size - 1)) % size, tag = roll(2);
    int mishap = roll(4), wildcards = roll(4), order = roll(2), bytes = self.bytes += 2;
    if (rank == from) send_two(to, tag, mishap, bytes);
    if (rank == to) receive_two(wildcards & 1 ? MPI_ANY_SOURCE : from, wildcards & 2 ? MPI_ANY_TAG : tag, mishap, order);
    /* A later message must not be taken for a wildcard's. */
    if (wildcards & 1) CALL(MPI_Barrier, self.comm);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *extra) { return transfer(), MPI_SUCCESS; }

/* Sends to itself on a channel of its own. The first is cancelled, if the library can do that. */
static void cancel(void) {
    MPI_Request requests[2];
    MPI_Status status;
    int bytes = self.bytes += 2, was_cancelled;
    CALL(MPI_Irecv, self.buffers[2], 1, MPI_CHAR, rank, 9, self.comm, &requests[0]);
    CALL(MPI_Cancel, &requests[0]), CALL(MPI_Wait, &requests[0], &status);
    for (int i = 0; i < 2; i++) CALL(MPI_Isend, self.buffers[i], bytes + i, MPI_CHAR, rank, 8, self.comm, &requests[i]);
    CALL(MPI_Cancel, &requests[0]);
    CALL(MPI_Recv, self.buffers[2], 4096, MPI_CHAR, rank, 8, self.comm, &status), note_arrival(&status);
    int first_bytes;
    CALL(MPI_Get_count, &status, MPI_CHAR, &first_bytes);
    if (first_bytes == bytes) CALL(MPI_Recv, self.buffers[2], 4096, MPI_CHAR, rank, 8, self.comm, &status), note_arrival(&status);
    CALL(MPI_Wait, &requests[0], &status), CALL(MPI_Test_cancelled, &status, &was_cancelled);
    CALL(MPI_Wait, &requests[1], &status);
    for (int i = was_cancelled; i < 2; i++) fprintf(self.log, "send %d %d\n", rank, bytes + i);
}

static void *follow(void *number) {
    char name[32];
    long thread = (long)number;
    snprintf(name, sizeof name, "log.%d.%ld", rank, thread);
    self.log = fopen(name, "w"), self.comm = comms[thread], self.dice = 2 * seed + thread, self.bytes = 1000 * thread;
    for (int step = 0; step < STEPS; step++) {
        int kind = roll(8), culprit = roll(size);
        if (kind < 4) transfer();
        if (kind == 4) CALL(MPI_Comm_set_attr, self.comm, key, NULL), CALL(MPI_Comm_delete_attr, self.comm, key);
        if (kind == 5) cancel();
        if (kind == 6 && rank == culprit) CHECK(CALL(MPI_Bcast, name, 1, MPI_CHAR, size, self.comm) != MPI_SUCCESS);
        if (kind >= 6) CALL(MPI_Barrier, self.comm);
    }
    return fclose(self.log), NULL;
}

int main(int argc, char **argv) {
    int level;
    pthread_t threads[2];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size), seed = atoi(argv[1]);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, NULL);
    for (int i = 0; i < 2; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (long i = 0; i < 2; i++) pthread_create(&threads[i], NULL, follow, (void *)i);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    MPI_Finalize();
}
