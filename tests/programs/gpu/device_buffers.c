/* Gives MPI buffers that the host cannot read, as a device's are. A library in front of MPI, such as
   a CUDA-aware one has inside it, is all that may touch them: here, nothing does. */
#include <mpi.h>
#include <stddef.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    MPI_Request request;
    MPI_Datatype nothing;
    char *in = mmap(NULL, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *out = in + 4096;
    MPI_Init(&argc, &argv);
    MPI_Type_contiguous(0, MPI_INT, &nothing);
    MPI_Type_commit(&nothing);
    MPI_Send(out, 100, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
    MPI_Recv(in, 100, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Isend(out, 100, nothing, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Recv(in, 100, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Bcast(out, 100, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 100, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Alltoall(out, 100, nothing, in, 100, nothing, MPI_COMM_WORLD);
    MPI_Finalize();
}
