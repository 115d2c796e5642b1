/* Two ranks, or more for a work queue: see knob.h. */
#include "knob.h"
#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static int rank, size;
static char out[1 << 20], in[sizeof out];

static void give(int peer, int bytes) { MPI_Send(out, bytes, MPI_CHAR, peer, 0, WORLD); }
static void get(int peer, int bytes) { MPI_Recv(in, bytes, MPI_CHAR, peer, 0, WORLD, MPI_STATUS_IGNORE); }
static void reduce(void) { MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, WORLD); }

/* As recorded, the receiver is there first. Once the sender is, only a large message holds it up. */
static void exchange(int bytes) {
    if (rank) fixed(10 * MS), get(0, bytes), fixed(2 * MS);
    else tuned(12 * MS), give(1, bytes), fixed(8 * MS);
    MPI_Barrier(WORLD);
}

static void overlap(void) {
    MPI_Request requests[2];
    MPI_Irecv(in, 64, MPI_CHAR, !rank, 0, WORLD, &requests[0]);
    rank ? fixed(2 * MS) : tuned(12 * MS);
    MPI_Isend(out, 64, MPI_CHAR, !rank, 0, WORLD, &requests[1]);
    fixed((rank ? 6 : 2) * MS);
    for (int is_done = 0; !is_done;) MPI_Testall(2, requests, &is_done, MPI_STATUSES_IGNORE);
    fixed(6 * MS);
}

/* Each message is held back until SCALE times 100 µs after it was sent. */
static void slow_network(void) {
    double sent;
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank) {
            fixed(200 * US), sent = wall_seconds();
            MPI_Send(&sent, 1, MPI_DOUBLE, !rank, 0, WORLD);
        } else {
            MPI_Recv(&sent, 1, MPI_DOUBLE, !rank, 0, WORLD, MPI_STATUS_IGNORE);
            while (wall_seconds() < sent + scale * 100 * US) {}
        }
    }
}

static void queue(int tasks) {
    MPI_Status status;
    for (int task = 0; !rank && task < tasks + size - 1; task++) {
        MPI_Recv(in, 1, MPI_CHAR, MPI_ANY_SOURCE, 0, WORLD, &status);
        out[0] = task < tasks, give(status.MPI_SOURCE, 1);
    }
    while (rank && (give(0, 1), get(0, 1), in[0])) tuned((10 + 7 * rank) * MS);
}

int main(int argc, char **argv) {
    read_knob(argv);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Barrier(WORLD);
    const double start = wall_seconds();
    WAY("pipeline") STEPS(40) rank ? (get(0, 8), fixed(13 * MS)) : (tuned(20 * MS), give(1, 8));
    WAY("eager") STEPS(40) exchange(8);
    WAY("rendezvous") STEPS(40) exchange(sizeof out);
    WAY("overlap") STEPS(40) overlap();
    WAY("short_steps") STEPS(12000) rank ? fixed(40 * US) : (tuned(50 * US), fixed(20 * US)), reduce();
    WAY("short_work") STEPS(12000) rank ? fixed_work(40) : (tuned_work(50), fixed_work(20)), reduce();
    WAY("alternating") STEPS(40) uneven(rank == step % 2, 14 * MS), reduce();
    WAY("slow_rank") STEPS(40) fixed((rank ? 12 + 8 * scale : 12) * MS), reduce();
    WAY("latency") STEPS(1500) slow_network();
    WAY("queue") queue(30);
    MPI_Barrier(WORLD);
    if (!rank) printf("%f\n", wall_seconds() - start);
    MPI_Finalize();
}
