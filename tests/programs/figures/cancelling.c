/* Cancels the first of two sends to itself, 100 times, and receives the other. Prints how many were cancelled. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    char buffer[1000] = {0}, in[1000];
    int count = 0, was_cancelled;
    MPI_Request first, second;
    MPI_Status status;
    MPI_Init(&argc, &argv);
    for (int i = 0; i < 100; i++) {
        MPI_Issend(buffer, 1000, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &first);
        MPI_Issend(buffer, 1 + i, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &second);
        MPI_Cancel(&first), MPI_Wait(&first, &status), MPI_Test_cancelled(&status, &was_cancelled);
        MPI_Recv(in, 1000, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &status), MPI_Wait(&second, &status);
        count += was_cancelled;
    }
    printf("%d\n", count);
    MPI_Finalize();
}
