/* deaths WAY: after 100 barriers, rank 1 ends that way while rank 0 waits for it in a call. With a second word, rank 0 fails later. */
#include "check.h"
#include <mpi.h>

OWN_FRAME static void die(const char *way) {
    if (!strcmp(way, "fault")) *(volatile int *)8 = 1; /* fault */
    if (!strcmp(way, "abort")) abort();
    if (!strcmp(way, "MPI_Abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (!strcmp(way, "exit")) exit(7);
    if (!strcmp(way, "_exit")) _exit(7);
    if (!strcmp(way, "SIGKILL")) raise(SIGKILL);
    if (!strcmp(way, "SIGKILL_later")) sleep(2), raise(SIGKILL);
    puts("stuck"), fflush(stdout);
    for (;;) pause();
}

int main(int argc, char **argv) {
    int rank, in, out = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 100; i++) MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && argc > 2) {
        MPI_Send(&out, 1, MPI_INT, 1, 0, MPI_COMM_WORLD), usleep(700000), exit(3);
    } else if (rank == 0) {
        MPI_Sendrecv(&out, 1, MPI_INT, 1, 0, &in, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Recv(&in, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        die(argv[1]);
    }
    MPI_Finalize();
}
