/* Calls whose arguments aarch64 passes its own way. The library stands in for MPI and NCCL. */
#include "../check.h"
#include <dlfcn.h>
#include <setjmp.h>

typedef struct { char bytes[128]; } Id;
#define TWELVE long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l
int MPI_Sendrecv(TWELVE), hipExtLaunchKernel(TWELVE), ncclCommInitRank(void **, int, Id, int);

#ifdef LIBRARY
static int show(TWELVE) {
    printf("%ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld %ld\n", a, b, c, d, e, f, g, h, i, j, k, l);
    return 0;
}
int PMPI_Init(void) { return 0; }
int MPI_Sendrecv(TWELVE) { return show(a, b, c, d, e, f, g, h, i, j, k, l); }
int hipExtLaunchKernel(TWELVE) { return show(a, b, c, d, e, f, g, h, i, j, k, 12); }
int ncclCommInitRank(void **made, int size, Id id, int rank) {
    printf("%d %d %d %d\n", size, id.bytes[0], id.bytes[127], rank);
    return *made = made, 0;
}
#else
static jmp_buf back;
OWN_FRAME void jumps(void) { longjmp(back, 1); }
OWN_FRAME void lands(void) {
    if (!setjmp(back)) jumps();
    tick();
}

int main(int argc, char **argv) {
    void *team;
    int (*found)(TWELVE) = dlsym(dlopen(argv[1], RTLD_LAZY), "hipExtLaunchKernel");
    MPI_Sendrecv(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    hipExtLaunchKernel(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0);
    found(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 0);
    ncclCommInitRank(&team, 4, (Id){{1, [127] = 2}}, 3);
    printf("%g %g %g %g %g %g %g %g %g %d %g\n", 1., 2., 3., 4., 5., 6., 7., 8., 9., 10, 11.);
    lands();
    fflush(stdout);
    execle("/bin/sh", "sh", "-c", "echo $WHOSE $*", "sh", "1", "2", "3", "4", "5", "6", NULL,
           (char *[]){"WHOSE=given", NULL});
    return 1;
}
#endif
