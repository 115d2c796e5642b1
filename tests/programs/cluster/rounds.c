/* rounds: for each number on rank 0's stdin, all ranks pass messages around a ring so many times, in every
 * way that MPI has. A negative number goes on until the next line. The last rank works 2 ms more in a
 * positive round. */
#include <mpi.h>
#include <poll.h>
#include <stdio.h>

static int rank, size;

__attribute__((noinline)) static void extra_work(void) {
    for (struct pollfd none = {-1}; poll(&none, 1, 2) < 0;) {}
}

/* A message's length tells which round it is from. */
static void round_of(int number) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size, length = number % 97 + 1, done = 0;
    static char out[100], in[3][100];
    MPI_Request requests[3], unused;
    MPI_Irecv(in[0], 100, MPI_CHAR, left, 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(in[1], 100, MPI_CHAR, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, &requests[1]);
    MPI_Irecv(in[2], 100, MPI_CHAR, left, 4, MPI_COMM_WORLD, &unused);
    MPI_Cancel(&unused);
    MPI_Wait(&unused, MPI_STATUS_IGNORE);
    MPI_Isend(out, length, MPI_CHAR, right, 1, MPI_COMM_WORLD, &requests[2]);
    MPI_Send(out, length, MPI_CHAR, right, 2, MPI_COMM_WORLD);
    while (!done) MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
    MPI_Waitall(2, &requests[1], MPI_STATUSES_IGNORE);
    MPI_Sendrecv(out, length, MPI_CHAR, right, 4, in[2], 100, MPI_CHAR, left, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
}

static int has_input(void) {
    struct pollfd input = {0, POLLIN};
    int has = rank == 0 && poll(&input, 1, 0) > 0;
    MPI_Bcast(&has, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return has;
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    setvbuf(stdin, NULL, _IONBF, 0);
    for (int count = 0, number = 0;;) {
        if (rank == 0) puts("ready"), fflush(stdout);
        char line[32];
        count = 0;
        if (rank == 0 && fgets(line, sizeof line, stdin)) sscanf(line, "%d", &count);
        // The others sleep meanwhile.
        MPI_Request request;
        MPI_Ibcast(&count, 1, MPI_INT, 0, MPI_COMM_WORLD, &request);
        for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;) poll(NULL, 0, 1);
        if (count == 0) break;
        while (count < 0 && !has_input()) round_of(number++);
        for (; count > 0; count--) {
            if (rank == size - 1) extra_work();
            round_of(number++);
        }
        MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
