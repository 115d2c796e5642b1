/* ranks WAY: after a barrier, the ranks get stuck that way, or only seem to. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define WAY(name) if (!strcmp(argv[1], name))

static char large[1 << 20];

int main(int argc, char **argv) {
    int rank, size, word = 0, is_done = 0;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    MPI_Barrier(WORLD);
    if (rank == 0) puts("begun"), fflush(stdout);

    WAY("receives") {
        if (rank < 3) MPI_Recv(&word, 1, MPI_INT, (rank + 1) % 3, 5, WORLD, IGNORE); /* cycle */
        else MPI_Recv(&word, 1, MPI_INT, 0, 6, WORLD, IGNORE); /* behind */
    }
    WAY("sends") {
        MPI_Send(large, sizeof large, MPI_CHAR, next, 0, WORLD); /* send */
        MPI_Recv(large, sizeof large, MPI_CHAR, previous, 0, WORLD, IGNORE);
    }
    WAY("requests") {
        MPI_Irecv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
        MPI_Wait(&request, IGNORE); /* wait */
    }
    WAY("skip") {
        if (rank != 2) MPI_Allreduce(&rank, &word, 1, MPI_INT, MPI_SUM, WORLD); /* skipped */
    }
    WAY("tag") {
        if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 7, WORLD);
        MPI_Recv(&word, 1, MPI_INT, 1 - rank, 8, WORLD, IGNORE); /* tag */
    }
    WAY("polls") {
        MPI_Irecv(&word, 1, MPI_INT, next, 3, WORLD, &request);
        while (!is_done) MPI_Test(&request, &is_done, IGNORE), usleep(100); /* poll */
    }
    WAY("slow") {
        if (rank == 0) pause();
        MPI_Recv(&word, 1, MPI_INT, previous, rank, WORLD, IGNORE); /* chain */
    }
    WAY("late") {
        if (rank == 1) pause();
        MPI_Barrier(WORLD); /* late */
    }
    /* All ranks but one are always in a receive, and most have been for long. */
    WAY("token") for (int lap = 0; lap < 2; lap++) {
        if (rank || lap) MPI_Recv(&word, 1, MPI_INT, previous, 0, WORLD, IGNORE);
        usleep(700000);
        if (next || !lap) MPI_Send(&word, 1, MPI_INT, next, 0, WORLD);
    }
    MPI_Finalize(); /* finalize */
}
