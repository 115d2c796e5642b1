/* In each step, two ranks use a communicator, a type, requests and messages as they should. With
   the argument MODE, they also misuse one of those. */
#include <mpi.h>
#include <string.h>
#include <unistd.h>

#define STEPS 60
#define IS(name) (!strcmp(argv[1], name))
#define ROUTINE __attribute__((noipa)) static void

static int rank, value, values[STEPS];

ROUTINE tidy_step(void) {
    MPI_Comm copy;
    MPI_Datatype pair;
    MPI_Request requests[7];
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    for (int i = 0; i < 3; i++) {
        MPI_Irecv(values + i, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, requests + i);
        MPI_Isend(&value, 1, MPI_INT, !rank, i, copy, requests + 3 + i);
    }
    MPI_Waitall(6, requests, MPI_STATUSES_IGNORE);
    MPI_Isend(&value, 1, MPI_INT, !rank, 9, copy, requests + 6);
    MPI_Request_free(requests + 6);
    MPI_Recv(values, 1, MPI_INT, MPI_ANY_SOURCE, 9, copy, MPI_STATUS_IGNORE);
    MPI_Type_free(&pair);
    MPI_Comm_free(&copy);
}

/* Handles that are made once and kept do not pile up. */
ROUTINE set_up(void) {
    for (int i = 0; i < 50; i++) {
        MPI_Comm kept;
        MPI_Datatype row;
        MPI_Comm_dup(MPI_COMM_SELF, &kept);
        MPI_Type_vector(2, 1, i + 1, MPI_INT, &row);
    }
}

ROUTINE untidy_step(char **argv, int step) {
    MPI_Comm half;
    MPI_Datatype column;
    MPI_Request request;
    if (IS("communicators")) MPI_Comm_split(MPI_COMM_WORLD, rank, 0, &half); /* communicators */
    if (IS("types")) MPI_Type_vector(4, 1, 8, MPI_INT, &column);             /* types */
    if (IS("receives") || IS("abort")) {
        MPI_Irecv(values + step, 1, MPI_INT, !rank, 1, MPI_COMM_WORLD, &request); /* receives */
        MPI_Send(&value, 1, MPI_INT, !rank, 1, MPI_COMM_WORLD);
    }
    if (IS("sends")) {
        MPI_Isend(&value, 1, MPI_INT, !rank, 2, MPI_COMM_WORLD, &request); /* sends */
        MPI_Recv(values, 1, MPI_INT, !rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    if ((IS("messages") || IS("abort")) && rank == 0 && step % 10 == 0)
        MPI_Send(&value, 1, MPI_INT, 1, 7, MPI_COMM_WORLD); /* messages */
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    set_up();
    for (int step = 0; step < STEPS; step++) {
        /* One rank is paused while the other frees, sends and receives. */
        if (IS("pauses") && rank == 1) MPI_Pcontrol(step % 20 < 5);
        tidy_step();
        untidy_step(argv, step);
        usleep(3000);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (IS("abort")) MPI_Abort(MPI_COMM_WORLD, 3);
    MPI_Finalize();
}
