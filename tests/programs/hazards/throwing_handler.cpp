// An MPI error handler throws, through the library and through rexec's wrapper.
#include "../check.h"
#include <mpi.h>

static void raise_error(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    MPI_Errhandler handler;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_create_errhandler(raise_error, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    try {
        MPI_Send(nullptr, 0, MPI_INT, 99, 0, MPI_COMM_WORLD);
    } catch (int) {
        puts("caught");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
