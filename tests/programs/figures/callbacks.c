/* callbacks WAY, on two ranks: MPI calls in unusual places, and calls that fail. */
#define OMPI_OMIT_MPI1_COMPAT_DECLS 0
#include "../check.h"
#include <mpi.h>
#include <setjmp.h>

#define WORLD MPI_COMM_WORLD
#define WAY(name) if (!strcmp(argv[1], name))

static int rank;
static char buffer[1000];
static jmp_buf landing;

static void pass(int bytes, MPI_Comm comm) {
    if (rank == 0) MPI_Send(buffer, bytes, MPI_CHAR, 1, 0, comm);
    else MPI_Recv(buffer, sizeof buffer, MPI_CHAR, 0, 0, comm, MPI_STATUS_IGNORE);
}

static int on_delete(MPI_Comm comm, int key, void *value, void *extra) {
    if (rank == 0) pass(8, WORLD);
    /* The compiler makes this a jump. */
    return MPI_Barrier(comm);
}

static int on_finalize(MPI_Comm comm, int key, void *value, void *extra) {
    int word = 0;
    if (rank == 0) usleep(500000);
    return MPI_Allreduce(MPI_IN_PLACE, &word, 1, MPI_INT, MPI_SUM, WORLD);
}

static void combine(void *in, void *out, int *count, MPI_Datatype *type) { int size; MPI_Type_size(*type, &size); }
static void jump_back(MPI_Comm *comm, int *code, ...) { longjmp(landing, 1); }

OWN_FRAME static void meet_deeper(void) {
    volatile char room[256] = {0};
    for (int i = room[0]; i < 1000; i++) MPI_Barrier(WORLD);
}

static void attach(MPI_Comm comm, MPI_Comm_delete_attr_function *callback) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, callback, &key, NULL), MPI_Comm_set_attr(comm, key, NULL);
}

int main(int argc, char **argv) {
    MPI_Comm comm = WORLD;
    MPI_Init(&argc, &argv), MPI_Comm_rank(WORLD, &rank);
    WAY("delete") {
        MPI_Comm_dup(WORLD, &comm), attach(comm, on_delete), MPI_Comm_free(&comm);
        if (rank == 1) pass(8, WORLD);
        for (int i = 1; i <= 3; i++) usleep(rank == 0 ? 200000 : 0), pass(100 * i, WORLD);
    }
    WAY("finalize") attach(MPI_COMM_SELF, on_finalize);
    WAY("operation") {
        MPI_Op op;
        MPI_Op_create(combine, 1, &op);
        for (int i = 0; i < 50000; i++) MPI_Reduce_local(buffer, buffer + 8, 1, MPI_INT, op);
    }
    WAY("jump") {
        MPI_Errhandler handler;
        MPI_Comm_create_errhandler(jump_back, &handler), MPI_Comm_set_errhandler(WORLD, handler);
        if (!setjmp(landing)) MPI_Send(buffer, 1, MPI_CHAR, 999, 0, WORLD);
        meet_deeper();
        for (int i = 0; i < 10; i++) MPI_Barrier(WORLD);
    }
    WAY("refusals") {
        MPI_Datatype uncommitted;
        MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
        MPI_Type_contiguous(10, MPI_INT, &uncommitted);
        CHECK(MPI_Comm_free(&comm) != MPI_SUCCESS);
        CHECK(rank == 1 || MPI_Send(buffer, 1, uncommitted, 1, 0, WORLD) != MPI_SUCCESS);
        CHECK(rank == 1 || MPI_Bcast(buffer, 1, MPI_CHAR, 99, WORLD) != MPI_SUCCESS);
        pass(4, WORLD), MPI_Barrier(WORLD), MPI_Type_free(&uncommitted);
    }
    WAY("removed") {
        MPI_Aint extent;
        MPI_Type_extent(MPI_INT, &extent), MPI_Type_lb(MPI_INT, &extent), MPI_Address(buffer, &extent);
    }
    WAY("rank_1") if (rank == 1) MPI_Bcast(buffer, 1, MPI_CHAR, 0, MPI_COMM_SELF);
    WAY("exit") exit(3);
    WAY("abort") MPI_Abort(WORLD, 0);
    MPI_Finalize();
}
