/* With LIBRARY, an MPI of one rank whose handles are like no other's. Otherwise, its program. */
#include <stdio.h>
#include <string.h>

int MPI_Init(int *count, char ***arguments);
int MPI_Send(const void *buffer, int count, int type, int to, int tag, int comm);
int MPI_Recv(void *buffer, int count, int type, int from, int tag, int comm, void *status);
int MPI_Finalize(void);

#ifdef LIBRARY
static char mailbox[16];

int MPI_Init(int *count, char ***arguments) { return 0; }
int MPI_Finalize(void) { return 0; }

int MPI_Send(const void *buffer, int count, int type, int to, int tag, int comm) {
    memcpy(mailbox, buffer, count * type);
    return 0;
}

int MPI_Recv(void *buffer, int count, int type, int from, int tag, int comm, void *status) {
    memcpy(buffer, mailbox, count * type);
    return 0;
}
#else
int main(void) {
    int sum = 0, in;
    MPI_Init(NULL, NULL);
    for (int i = 1; i <= 4; i++) {
        MPI_Send(&i, 1, sizeof i, 0, 0, 91);
        MPI_Recv(&in, 1, sizeof in, 0, 0, 91, (void *)3);
        sum += in;
    }
    printf("%d\n", sum);
    return MPI_Finalize();
}
#endif
